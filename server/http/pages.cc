#include "server/http/pages.h"

#include "absl/time/clock.h"
#include "lib/base/status.h"
#include "lib/report/curve.h"
#include "lib/report/report_html.h"
#include "lib/trace/batch.h"
#include "server/queries.h"
#include "server/store/audit_log.h"
#include "server/triage.h"

namespace optatlas::pages {
namespace {

constexpr size_t kListedRuns = 1000;

}  // namespace

absl::StatusOr<v1::Page> List(Core& core, const std::string& group, absl::Duration seen_within) {
  const absl::Time now = absl::Now();
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  Triage triage(kListedRuns, now);
  RETURN_IF_ERROR(triage.Consider(
      *reader, {.group = group, .seen_since = std::max(now - seen_within, absl::UnixEpoch())},
      [](const StoredRun&) { return true; }));
  v1::Page page;
  v1::RunListPage& list = *page.mutable_list();
  list.set_unlisted(triage.left_out());
  for (const StoredRun& run : triage.kept()) {
    v1::ListedRun& listed = *list.add_runs();
    *listed.mutable_run() = run.ToProto();
    listed.set_trouble(TroubleOf(run, now));
  }
  return page;
}

absl::StatusOr<v1::Page> Run(Core& core, const std::string& run) {
  StoredRun stored;
  v1::Curve curve;
  std::vector<v1::AuditRecord> records;
  {  // Diagnose takes a reader of its own.
    ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
    ASSIGN_OR_RETURN(stored, RunTable(*reader).Find(run));
    ASSIGN_OR_RETURN(const auto pinned, core.reporter().Pin(*reader, {&stored, 1}));
    curve = CurveOf(pinned[0].view.snapshot->blocks());
    ASSIGN_OR_RETURN(records, AuditLog(*reader).Latest(stored.id, kPageAuditRecords));
  }
  v1::Page page;
  v1::RunPage& content = *page.mutable_run();
  if (const absl::StatusOr<Diagnosis> diagnosis = core.reporter().Diagnose(stored.key);
      diagnosis.ok()) {
    content = MakeRunPage(diagnosis->record.report(), std::move(curve));
  } else {
    content.set_problem(std::string(diagnosis.status().message()));
  }
  stored.settings.clear_schedule();
  *content.mutable_run() = stored.ToProto();
  for (const v1::AuditRecord& record : records) *content.add_audit() = record.notice();
  return page;
}

absl::StatusOr<v1::Page> Curve(Core& core, const std::string& run, int64_t first, int64_t last) {
  v1::ReadTraceRequest request;
  request.set_run(run);
  CurveBuilder builder(first, last);
  RETURN_IF_ERROR(queries::ReadTrace(core, request, [&](const v1::Batch& batch) {
    return ForEachPoint(batch, [&](const Point& point) { builder.Add(point); }).ok();
  }));
  v1::Page page;
  *page.mutable_curve() = builder.Curve();
  return page;
}

}  // namespace optatlas::pages
