#include "lib/report/report.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "lib/advise/advise.h"
#include "lib/advise/budget.h"
#include "lib/atlas/explain.h"
#include "lib/base/status.h"
#include "lib/diagnose/diagnose.h"
#include "lib/drift/rollback.h"
#include "lib/report/curve.h"
#include "lib/trace/settings.h"

namespace optatlas {
namespace {

// Enough for a terminal or a chart, and small enough to go into every audit record.
constexpr int kCurvePoints = 200;

v1::TraceFacts DescribeTrace(const RunView& run) {
  const Snapshot& snapshot = *run.snapshot;
  const Point& last = *snapshot.last();
  v1::TraceFacts facts;
  facts.set_points(snapshot.points());
  if (!snapshot.blocks().empty()) facts.set_first_step(snapshot.blocks().front().first_step);
  facts.set_last_step(last.step);
  facts.set_last_loss(last.loss());
  if (last.Has(v1::COLUMN_LR)) facts.set_last_lr(last.Get(v1::COLUMN_LR));
  ForEachColumn(snapshot.columns(), [&](v1::Column c) { facts.add_columns(ColumnName(c)); });
  *facts.mutable_settings() = run.settings;
  *facts.mutable_curve() = CurveOf(snapshot.blocks(), kCurvePoints);
  return facts;
}

// No tuning matters while an incident is not recovering.
void RecommendRollback(const v1::Rollback& rollback, v1::Report& report) {
  *report.mutable_rollback() = rollback;
  v1::Recommendation& recommendation = *report.mutable_recommendation();
  recommendation.Clear();
  recommendation.set_move(rollback.budget_spent() ? "stop" : "rollback");
  recommendation.set_text(rollback.text());
  if (rollback.has_lr()) recommendation.set_lr(rollback.lr());
  for (const v1::Event& event : report.events()) {
    if (event.id() == rollback.event_id()) recommendation.set_reason(event.text());
  }
}

std::string Summary(const v1::Report& report) {
  std::string summary =
      absl::StrCat(report.progress().text(), "; ", report.recommendation().text(), ".");
  summary[0] = absl::ascii_toupper(summary[0]);
  return summary;
}

}  // namespace

absl::StatusOr<v1::Report> MakeReport(RunView run, const v1::ReportOptions& options,
                                      const Relatives& relatives) {
  UpdateSettings(run.settings, options.settings());
  RETURN_IF_ERROR(ValidateSettings(run.settings));
  RETURN_IF_ERROR(ValidateSchedule(options.advice().schedule()));
  if (!Usable(options.target())) return absl::InvalidArgumentError("the target must be finite");
  if (run.snapshot->last() == nullptr) {
    return absl::FailedPreconditionError("the run has no training loss yet; log one first");
  }

  v1::Report report;
  *report.mutable_trace() = DescribeTrace(run);
  *report.mutable_events() = run.drift.events();
  *report.mutable_changes() = run.drift.changes();
  Diagnose(run, options, report);
  ProbeGeometry(run, options, report);
  RETURN_IF_ERROR(Advise(run, relatives, options, report));
  ExplainMoves(run, report);
  // A caller who lists the moves to choose from gets one of those.
  if (const auto rollback = ChooseRollback(run)) {
    const auto& moves = options.advice().moves();
    const bool offered = moves.empty() || std::count(moves.begin(), moves.end(), "rollback") > 0;
    if (offered && !VetoByName(run.settings, "rollback")) {
      RecommendRollback(*rollback, report);
    } else {
      *report.mutable_rollback() = *rollback;
    }
  }
  report.set_summary(Summary(report));
  return report;
}

}  // namespace optatlas
