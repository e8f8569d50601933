#include "lib/forecast/plan.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "lib/forecast/decay.h"
#include "lib/forecast/traits.h"

namespace optatlas {
namespace {

// With no end in sight, the run is taken to go on for this share of what it has logged.
constexpr double kAssumedHorizon = 0.5;
// A run this close to its end, as a share of its length, is finished.
constexpr double kLastShare = 0.005;
constexpr int kDecayKnots = 64;

// The part of `whole` that lies ahead, times `scale`, starting from the rate `lr`.
LrCurve Ahead(const LrCurve& whole, double lr, double scale) {
  LrCurve ahead;
  ahead.Add(0, std::isnan(lr) ? whole.At(0) : lr);
  for (size_t i = 0; i < whole.steps.size(); ++i) {
    if (whole.steps[i] > 0) ahead.Add(whole.steps[i], scale * whole.lr[i]);
  }
  return ahead;
}

bool IsWarmingUp(std::span<const Block> blocks) {
  const Block recent = Merge(LastShare(blocks, 0.25));
  const size_t count = blocks.size();
  return count >= 3 && blocks[count - 1].lr >= recent.max_lr &&
         blocks[count - 1].lr > blocks[count - 2].lr && blocks[count - 2].lr > blocks[count - 3].lr;
}

void ChooseHorizon(const RunView& run, const v1::ReportOptions& options, bool declared,
                   const std::optional<Decay>& decay, Plan& plan) {
  const int64_t room = std::numeric_limits<int64_t>::max() - plan.now;
  const auto now = static_cast<double>(plan.now);
  plan.end_known = true;
  if (options.advice().has_horizon()) {
    plan.horizon = std::min(options.advice().horizon(), room);
    plan.finished = plan.horizon == 0;
    return;
  }
  if (run.settings.has_planned_steps()) {
    plan.horizon = run.settings.planned_steps() - plan.now;
  } else if (declared) {
    plan.horizon = *run.settings.schedule().steps().rbegin() - plan.now;
  } else if (decay && decay->end) {
    plan.horizon = WholeSteps(*decay->end - now, room);
    plan.assumptions.push_back(
        absl::StrCat("The run ends with its decay, near step ", Count(plan.end()), "."));
  } else {
    const auto logged = static_cast<double>(plan.now - run.snapshot->blocks().front().first_step);
    plan.horizon = WholeSteps(std::max(kAssumedHorizon * logged, 1.0), room);
    plan.end_known = false;
    plan.assumptions.push_back(absl::StrCat("No end is planned, so step ", Count(plan.end()),
                                            " is assumed; give --planned-steps or --horizon."));
  }
  // The last point comes up to a stride before the last step.
  const double stride = now / static_cast<double>(run.snapshot->points());
  const double slack = std::clamp(stride, kLastShare * now, 10 * kLastShare * now);
  plan.finished = options.finished() || plan.horizon <= 0 ||
                  (plan.end_known && static_cast<double>(plan.horizon) <= slack);
  if (plan.finished) {
    plan.horizon = 0;
    plan.end_known = true;
    plan.assumptions.clear();
  }
}

void InferCurve(double lr, const std::optional<Decay>& decay, Plan& plan) {
  plan.curve.Add(0, plan.has_lr ? lr : 1);
  if (plan.finished) return;
  if (!decay) {
    plan.assumptions.push_back(
        plan.has_lr ? absl::StrCat("The learning rate stays at ", Number(lr, 3),
                                   plan.warming_up ? ", though it is still rising." : ".")
                    : "No learning rate is logged, so it is taken to be constant.");
    return;
  }
  for (int i = 1; i <= kDecayKnots; ++i) {
    const double ahead = static_cast<double>(plan.horizon) * i / kDecayKnots;
    plan.curve.Add(ahead, std::fmin(decay->lr(static_cast<double>(plan.now) + ahead), lr));
  }
  plan.assumptions.push_back(absl::StrCat("The learning rate keeps to its ", decay->name,
                                          " decay, down to ", Number(plan.curve.lr.back(), 2),
                                          "."));
}

}  // namespace

void LrCurve::Add(double step, double rate) {
  steps.push_back(step);
  lr.push_back(rate);
}

double LrCurve::At(double step) const {
  const size_t next = std::upper_bound(steps.begin(), steps.end(), step) - steps.begin();
  if (next == 0) return lr.front();
  if (next == steps.size()) return lr.back();
  return std::lerp(lr[next - 1], lr[next],
                   (step - steps[next - 1]) / (steps[next] - steps[next - 1]));
}

LrCurve CurveOf(const v1::Schedule& schedule, int64_t now) {
  LrCurve curve;
  for (int i = 0; i < schedule.steps_size(); ++i) {
    curve.Add(static_cast<double>(schedule.steps(i) - now), schedule.lr(i));
  }
  return curve;
}

int64_t WholeSteps(double steps, int64_t most) {
  if (!(steps > 0)) return 0;
  return steps >= static_cast<double>(most) ? most : std::min<int64_t>(std::llround(steps), most);
}

absl::StatusOr<Plan> PlanAhead(const RunView& run, const v1::ReportOptions& options) {
  const v1::AdviceOptions& advice = options.advice();
  if (advice.has_horizon() && advice.horizon() <= 0) {
    return absl::InvalidArgumentError("the horizon must be at least 1 step");
  }
  const std::span<const Block> blocks = run.snapshot->blocks();
  const double lr = blocks.back().lr;
  Plan plan;
  plan.now = run.snapshot->last()->step;
  plan.warming_up = IsWarmingUp(blocks);
  plan.has_lr = true;

  if (!advice.schedule().steps().empty()) {
    plan.horizon = *advice.schedule().steps().rbegin() - plan.now;
    if (plan.horizon <= 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the schedule must go beyond the run's last step, which is ", Count(plan.now)));
    }
    plan.curve = Ahead(CurveOf(advice.schedule(), plan.now), lr, 1);
    plan.end_known = true;
    return plan;
  }

  // A cooldown replaces the declared schedule.
  const bool declared = !run.settings.schedule().steps().empty() && !WasApplied(run, "lr_cooldown");
  const std::optional<Decay> decay = declared ? std::nullopt : RecogniseDecay(blocks);
  ChooseHorizon(run, options, declared, decay, plan);
  if (declared) {
    // Any other move has scaled it.
    const LrCurve whole = CurveOf(run.settings.schedule(), plan.now);
    const double scale = lr / whole.At(0);
    plan.curve = Ahead(whole, lr, Usable(scale) && scale > 0 && !plan.warming_up ? scale : 1);
  } else {
    plan.has_lr = !std::isnan(lr);
    InferCurve(lr, decay, plan);
  }
  return plan;
}

}  // namespace optatlas
