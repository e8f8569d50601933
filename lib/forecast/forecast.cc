#include "lib/forecast/forecast.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

constexpr int64_t kPoints = 20;
// Between knots, the plan is followed in legs of at most this share of the horizon.
constexpr double kLongestLeg = 1.0 / 64;

std::vector<int64_t> EvenSteps(const Plan& plan) {
  const int64_t count = std::clamp<int64_t>(plan.horizon, 1, kPoints);
  std::vector<int64_t> steps;
  for (int64_t i = 1; i <= count; ++i) {
    steps.push_back(plan.now + plan.horizon / count * i + plan.horizon % count * i / count);
  }
  return steps;
}

void ListSources(const LossModel& model, v1::Forecast& forecast) {
  forecast.add_sources(v1::SOURCE_TRACE);
  if (model.from_ceiling()) {
    forecast.add_sources(v1::SOURCE_CEILING);
    forecast.add_assumptions("The binding ceiling keeps its present rate.");
    return;
  }
  const v1::ForecastSource floor = model.floor().source;
  if (floor != v1::SOURCE_UNSPECIFIED) forecast.add_sources(floor);
  if (model.siblings_used() > 0) {
    forecast.add_sources(v1::SOURCE_SIBLINGS);
    forecast.add_assumptions(absl::StrCat(
        model.siblings_used(), model.siblings_used() == 1 ? " sibling shares" : " siblings share",
        " this run's model and data."));
  } else if (floor == v1::SOURCE_PRIOR) {
    forecast.add_assumptions(absl::StrCat(
        "A full decay gains about ", Percent(model.odds() / (1 + model.odds())),
        " of the loss, as in public runs, unless this run's own decay shows otherwise."));
    if (model.traits().batch_grad_variance > 0 && model.traits().method == Method::kUnknown) {
      forecast.add_assumptions("Give --optimizer to use the logged gradient variance instead.");
    }
  } else if (floor == v1::SOURCE_LOSS_SCATTER) {
    forecast.add_assumptions(
        "The gradient noise is inferred from the scatter of the loss; log grad_variance to measure "
        "it.");
  }
}

}  // namespace

std::vector<Position> Follow(const LossModel& model, const Plan& plan,
                             std::span<const double> steps) {
  const std::vector<double>& knots = plan.curve.steps;
  std::vector<Position> positions;
  Position position = model.now();
  double done = 0;
  for (const double goal : steps) {
    while (done < goal) {
      const auto knot = std::upper_bound(knots.begin(), knots.end(), done);
      const double next =
          std::min({goal, knot == knots.end() ? goal : *knot, done + kLongestLeg * steps.back()});
      position = model.dynamics().Train(position, next - done, plan.curve.At((done + next) / 2));
      done = next;
    }
    positions.push_back(goal < 0 ? model.PositionAt(static_cast<double>(plan.now) + goal)
                                 : position);
  }
  return positions;
}

v1::Forecast ForecastFrom(const LossModel& model, const Plan& plan, const v1::Schedule& rows) {
  const std::vector<int64_t> steps =
      rows.steps().empty() ? EvenSteps(plan)
                           : std::vector<int64_t>(rows.steps().begin(), rows.steps().end());
  std::vector<double> ahead(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) ahead[i] = static_cast<double>(steps[i] - plan.now);
  const std::vector<Position> positions = Follow(model, plan, ahead);

  v1::Forecast forecast;
  for (size_t i = 0; i < steps.size(); ++i) {
    const v1::Estimate loss = model.Loss(positions[i]);
    v1::ForecastPoint& point = *forecast.add_points();
    point.set_step(steps[i]);
    point.set_loss(loss.value());
    point.set_low(loss.low());
    point.set_high(loss.high());
    if (plan.has_lr && ahead[i] >= 0) point.set_lr(plan.curve.At(ahead[i]));
  }
  forecast.set_horizon(plan.horizon);
  forecast.set_horizon_assumed(!plan.end_known);
  for (const std::string& assumption : plan.assumptions) forecast.add_assumptions(assumption);
  ListSources(model, forecast);
  if (!plan.finished)
    forecast.add_assumptions("The data do not change, and training stays stable.");
  return forecast;
}

absl::StatusOr<v1::Forecast> ForecastLoss(const RunView& run, const v1::ReportOptions& options,
                                          std::span<const RunView> siblings) {
  if (run.snapshot->blocks().empty()) return v1::Forecast();
  ASSIGN_OR_RETURN(const Plan plan, PlanAhead(run, options));
  ModelEvidence evidence;
  evidence.siblings = siblings;
  const std::optional<LossModel> model = LossModel::Fit(run, plan, evidence);
  return model ? ForecastFrom(*model, plan, options.advice().schedule()) : v1::Forecast();
}

}  // namespace optatlas
