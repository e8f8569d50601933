#include "lib/advise/information.h"

#include <algorithm>
#include <cmath>

#include "lib/stats/summary.h"

namespace optatlas {
namespace {

// A pilot is this share of the steps ahead.
constexpr double kPilotShare = 0.1;

// What a pilot might show is sorted into this many equally likely outcomes.
constexpr size_t kOutcomes = 5;

// The expected value of sample information: the mean, over what the pilot might show, of the best
// expected gain given that, minus the best expected gain now.
double ValueOfPilot(const Appraiser& appraiser, const Course& course, const Move& move,
                    std::span<const Appraisal> appraisals) {
  const Situation& situation = appraiser.situation();
  const Draws contrasts = appraiser.simulator().Contrasts(course, move);
  const Draws errors = NormalDraws(situation.options.seed(), "pilot", 0);
  const double steps = course.leg_steps * static_cast<double>(course.lr.size());
  const double error = PilotError(situation, appraiser.response(), steps / 2, Median(contrasts));
  if (!Usable(error)) return 0;
  std::vector<std::pair<double, size_t>> shown;
  shown.reserve(kDraws);
  for (size_t d = 0; d < kDraws; ++d) shown.emplace_back(contrasts[d] + error * errors[d], d);
  std::sort(shown.begin(), shown.end());

  double best_now = 0;
  std::array<double, kOutcomes> best_after{};
  for (const Appraisal& choice : appraisals) {
    const bool trusted = appraiser.Trusted(choice.move);
    if (!choice.open || choice.gains.empty() || !(trusted || choice.move.name == move.name))
      continue;
    // Held within their interval, so that one divergent draw does not set the value.
    const v1::Estimate& interval = choice.ranked.gain();
    std::array<double, kOutcomes> after{};
    for (size_t i = 0; i < kDraws; ++i) {
      after[i * kOutcomes / kDraws] +=
          std::clamp(choice.gains[shown[i].second], interval.low(), interval.high()) * kOutcomes /
          kDraws;
    }
    for (size_t k = 0; k < kOutcomes; ++k) best_after[k] = std::max(best_after[k], after[k]);
    if (trusted) best_now = std::max(best_now, Mean(after));
  }
  return std::max(Mean(best_after) - best_now, 0.0);
}

}  // namespace

void ValuePilots(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
                 v1::Guidance& guidance) {
  const Situation& situation = appraiser.situation();
  if (situation.plan.finished || appraisals.empty()) return;

  const Course course = CourseAhead(situation, 4, kPilotShare);
  const double forgone = std::max(appraiser.simulator().GainOfMoreSteps(kPilotShare), 0.0);

  // Picking the best of several means over a few draws finds some value in any signal.
  const v1::Estimate& leader = appraisals.front().ranked.gain();
  const double sampling_error = 0.02 * (leader.high() - leader.low());

  std::vector<v1::PilotValue> pilots;
  for (const Appraisal& appraisal : appraisals) {
    const Move& move = appraisal.move;
    // What pays only at the end is piloted by lr_down, which shows the same noise at once.
    if (!appraisal.open || appraiser.Piloted(move) || move.needs_end || move.name == "lr_set" ||
        appraiser.budget().VetoOf(move, nullptr, kPilotShare)) {
      continue;
    }
    v1::PilotValue& pilot = pilots.emplace_back();
    pilot.set_move(move.name);
    pilot.set_steps(std::max<int64_t>(situation.StepAt(kPilotShare) - situation.plan.now, 1));
    pilot.set_cost(appraiser.budget().PilotCost(move, kPilotShare));
    pilot.set_forgone(forgone);
    if (!move.modelled) continue;
    pilot.set_value(ValueOfPilot(appraiser, course, move, appraisals));
    pilot.set_worthwhile(pilot.value() > forgone + sampling_error);
  }
  std::stable_sort(pilots.begin(), pilots.end(), [](const auto& a, const auto& b) {
    return std::pair(a.worthwhile(), a.value()) > std::pair(b.worthwhile(), b.value());
  });
  if (!pilots.empty() && pilots.front().worthwhile())
    guidance.set_pilot_to_run(pilots.front().move());
  for (v1::PilotValue& pilot : pilots) *guidance.add_pilots() = std::move(pilot);
}

}  // namespace optatlas
