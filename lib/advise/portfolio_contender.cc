#include <algorithm>
#include <cmath>

#include "lib/advise/portfolio.h"

namespace optatlas {
namespace {

// Of each curve. The latest weigh most in a projection, and these resolve them well enough.
constexpr size_t kCurvePoints = 48;

// Examples seen by `step`: linear between blocks, and at the last batch size beyond them. NaN if
// the run does not count them.
double ExamplesAt(std::span<const Block> blocks, double step) {
  if (blocks.empty()) return kNaN;
  const auto end_of = [](const Block& block) { return static_cast<double>(block.last_step); };
  auto next = std::ranges::lower_bound(blocks, step, {}, end_of);
  if (next == blocks.end()) --next;
  const bool first = next == blocks.begin() || std::isnan((next - 1)->examples);
  const double steps = end_of(*next) - (first ? 0 : end_of(*(next - 1)));
  const double examples = next->examples - (first ? 0 : (next - 1)->examples);
  return next->examples + (steps > 0 ? (step - end_of(*next)) * examples / steps : 0);
}

void AddPoint(std::span<const Block> blocks, double step, double value, v1::MetricCurve& curve) {
  curve.add_steps(step);
  curve.add_values(value);
  if (!blocks.empty() && blocks.back().examples > 0) curve.add_examples(ExamplesAt(blocks, step));
}

v1::MetricCurve EvaluationCurve(const Snapshot& snapshot, v1::Column column) {
  const auto value =
      column == v1::COLUMN_OBJECTIVE ? &Evaluation::objective : &Evaluation::eval_loss;
  std::vector<Evaluation> logged;
  std::ranges::copy_if(snapshot.evaluations(), std::back_inserter(logged),
                       [&](const Evaluation& one) { return !std::isnan(one.*value); });
  v1::MetricCurve curve;
  curve.set_column(column);
  // Every so many are taken, up to the last. Means would hide how noisy the final one will be.
  const size_t stride = logged.size() / kCurvePoints + 1;
  for (size_t i = (logged.size() + stride - 1) % stride; i < logged.size(); i += stride) {
    AddPoint(snapshot.blocks(), static_cast<double>(logged[i].step), logged[i].*value, curve);
  }
  return curve;
}

v1::MetricCurve LossCurve(std::span<const Block> blocks) {
  v1::MetricCurve curve;
  curve.set_column(v1::COLUMN_LOSS);
  for (const Block& block : Regroup(blocks, kCurvePoints)) {
    AddPoint(blocks, block.step, block.loss, curve);
  }
  return curve;
}

void AddPlan(const RunView& run, const v1::Report& report, v1::Contender& contender) {
  const v1::RunSettings& settings = report.has_trace() ? report.trace().settings() : run.settings;
  const v1::Forecast& forecast = report.forecast();
  if (!forecast.points().empty() && !forecast.horizon_assumed() && forecast.horizon() > 0) {
    const v1::ForecastPoint& end = *forecast.points().rbegin();
    contender.set_planned_steps(static_cast<double>(end.step()));
    contender.mutable_final_loss()->set_value(end.loss());
    contender.mutable_final_loss()->set_low(end.low());
    contender.mutable_final_loss()->set_high(end.high());
  } else if (settings.has_planned_steps()) {
    contender.set_planned_steps(static_cast<double>(settings.planned_steps()));
  } else if (!settings.schedule().steps().empty()) {
    contender.set_planned_steps(static_cast<double>(*settings.schedule().steps().rbegin()));
  }
  if (contender.has_examples() && contender.has_planned_steps()) {
    contender.set_planned_examples(ExamplesAt(run.snapshot->blocks(), contender.planned_steps()));
  }
}

}  // namespace

v1::Contender MakeContender(const RunView& run, const v1::Report& report) {
  const Snapshot& snapshot = *run.snapshot;
  v1::Contender contender;
  contender.set_name(run.name);
  contender.set_group(run.settings.group());
  if (run.settings.has_maximize_objective()) {
    contender.set_maximize(run.settings.maximize_objective());
  }
  for (const v1::Column column : {v1::COLUMN_OBJECTIVE, v1::COLUMN_EVAL_LOSS}) {
    if (snapshot.Has(column)) *contender.add_curves() = EvaluationCurve(snapshot, column);
  }
  if (!snapshot.blocks().empty()) *contender.add_curves() = LossCurve(snapshot.blocks());

  int64_t step = snapshot.last() != nullptr ? snapshot.last()->step : 0;
  if (!snapshot.evaluations().empty()) step = std::max(step, snapshot.evaluations().back().step);
  contender.set_steps(static_cast<double>(step));
  if (const double seen = ExamplesAt(snapshot.blocks(), contender.steps()); seen > 0) {
    contender.set_examples(seen);
  }
  AddPlan(run, report, contender);

  contender.set_ended(report.guidance().for_next_run());
  contender.set_diverged(std::ranges::any_of(run.drift.events(), [](const v1::Event& event) {
    return event.kind() == v1::EVENT_NON_FINITE && event.outcome() == v1::OUTCOME_NOT_RECOVERING;
  }));
  contender.set_cost_unit(report.guidance().cost_unit());
  contender.set_score(report.guidance().score());
  contender.set_rollback(report.rollback().text());
  if (contender.ended() || report.has_rollback()) return contender;
  for (const v1::RankedMove& move : report.moves()) {
    const bool pays = move.eligible() && move.has_roi() && move.gain().value() > 0;
    if (pays || move.has_veto()) *contender.add_moves() = move;
  }
  return contender;
}

}  // namespace optatlas
