#include "server/queries.h"

#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/limits.h"
#include "common/parallel.h"
#include "lib/advise/portfolio.h"
#include "lib/base/status.h"
#include "lib/diagnose/compare.h"
#include "lib/trace/batch.h"
#include "server/store/audit_log.h"

namespace optatlas::queries {
namespace {

constexpr int kRowsPerBatch = 8192;

struct Page {
  int64_t after = 0;
  int size = kMaxPageSize;

  template <typename Request>
  static absl::StatusOr<Page> Of(const Request& request) {
    Page page;
    if (request.page_size() > 0) page.size = std::min(request.page_size(), kMaxPageSize);
    const std::string& token = request.page_token();
    if (token.empty() || (absl::SimpleAtoi(token, &page.after) && page.after >= 0)) return page;
    return absl::InvalidArgumentError("page_token is not one that this server gave");
  }
};

absl::Status AtMost(size_t count, size_t limit, absl::string_view what) {
  if (count <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("one request takes at most ", limit, " ", what));
}

absl::StatusOr<StoredRun> FindRun(Core& core, absl::string_view name) {
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  return RunTable(*reader).Find(name);
}

// Empty for an empty name. The records of a deleted run can still be listed by its id.
absl::StatusOr<std::string> AuditedRunId(Database& database, const std::string& name) {
  if (name.empty()) return name;
  const absl::StatusOr<StoredRun> run = RunTable(database).Find(name);
  if (run.ok()) return run->id;
  ASSIGN_OR_RETURN(const RunKey key, RunTable(database).KeyOfId(name));
  if (key != 0) return name;
  return run.status();
}

// Gathers the merged points, or one rank's own, into batches.
class TraceSender final : public EntrySink, private SealedSink {
 public:
  TraceSender(const v1::ReadTraceRequest& request, absl::FunctionRef<bool(const v1::Batch&)> send)
      : request_(request), send_(send) {}

  void Add(const Origin& origin, const Point& point) override {
    newest_attempt_ = std::max(newest_attempt_, origin.attempt);
    const bool unmerged =
        origin.attempt < newest_attempt_ ? request_.all_attempts() : request_.has_rank();
    if (unmerged && origin.rank == request_.rank()) Add(point);
    if (!request_.has_rank()) sealer_.Add(origin, point, *this);
  }
  void Add(const storage::Span& entry) override {
    if (entry.has_seal_through()) sealer_.SealThrough(entry.seal_through(), *this);
  }

  // False once the caller has gone.
  bool Flush() { return listening_ = listening_ && (batch_.size() == 0 || send_(batch_.Take())); }

 private:
  void Add(const Point& point) override {
    if (listening_) batch_.Add(point);
    if (batch_.size() == kRowsPerBatch) Flush();
  }

  const v1::ReadTraceRequest& request_;
  uint64_t newest_attempt_ = 0;
  absl::FunctionRef<bool(const v1::Batch&)> send_;
  Sealer sealer_;
  BatchBuilder batch_;
  bool listening_ = true;
};

}  // namespace

absl::StatusOr<v1::DiagnoseResponse> Diagnose(Core& core, const v1::DiagnoseRequest& request) {
  RETURN_IF_ERROR(AtMost(request.options().ByteSizeLong(), kMaxOptionsBytes, "bytes of options"));
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(const StoredRun run, FindRun(core, request.run()));
  ASSIGN_OR_RETURN(Diagnosis diagnosis, core.reporter().Diagnose(run.key, request));
  core.metrics().Observe(Metrics::Timer::kQueryDiagnosis, absl::Now() - start);
  v1::DiagnoseResponse response;
  RETURN_IF_ERROR(core.recorder().Do([&](Ingest& ingest, absl::Time now) -> absl::Status {
    ASSIGN_OR_RETURN(const uint64_t id, ingest.NoteServed(diagnosis, now));
    response.set_audit_id(id);
    return absl::OkStatus();
  }));
  response.mutable_report()->Swap(diagnosis.record.mutable_report());
  return response;
}

absl::StatusOr<v1::RecommendResponse> Recommend(Core& core, const v1::DiagnoseRequest& request) {
  ASSIGN_OR_RETURN(const v1::DiagnoseResponse diagnosed, Diagnose(core, request));
  v1::RecommendResponse response;
  response.set_summary(diagnosed.report().summary());
  *response.mutable_recommendation() = diagnosed.report().recommendation();
  *response.mutable_moves() = diagnosed.report().moves();
  response.set_audit_id(diagnosed.audit_id());
  return response;
}

absl::StatusOr<v1::Comparison> Compare(Core& core, const v1::CompareRequest& request) {
  RETURN_IF_ERROR(AtMost(request.runs_size(), kMaxComparedRuns, "runs to compare"));
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  std::vector<StoredRun> runs;
  for (const std::string& name : request.runs()) {
    ASSIGN_OR_RETURN(runs.emplace_back(), RunTable(*reader).Find(name));
  }
  ASSIGN_OR_RETURN(std::vector<PinnedRun> pinned, core.reporter().Pin(*reader, runs));
  std::vector<RunView> views;
  views.reserve(pinned.size());
  for (PinnedRun& run : pinned) views.push_back(std::move(run.view));
  return CompareRuns(views, request.options());
}

absl::StatusOr<v1::Portfolio> Portfolio(Core& core, const v1::PortfolioRequest& request) {
  RETURN_IF_ERROR(AtMost(request.runs_size(), kMaxPortfolioRuns, "runs in a portfolio"));
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  RunTable table(*reader);
  std::vector<StoredRun> runs;
  if (!request.group().empty() || request.runs().empty()) {
    RunFilter filter{.group = request.group()};
    if (request.group().empty()) filter.status = v1::RUN_RUNNING;
    ASSIGN_OR_RETURN(runs, table.List(filter, 0, kMaxPortfolioRuns + 1));
  }
  for (const std::string& name : request.runs()) {
    ASSIGN_OR_RETURN(runs.emplace_back(), table.Find(name));
  }
  RETURN_IF_ERROR(AtMost(runs.size(), kMaxPortfolioRuns, "runs in a portfolio"));

  std::set<RunKey> seen;
  std::erase_if(runs, [&](const StoredRun& run) {
    return run.head.activity().points() == 0 || !seen.insert(run.key).second;
  });
  std::vector<v1::Contender> contenders;
  std::vector<size_t> stale;
  for (const StoredRun& run : runs) {
    ASSIGN_OR_RETURN(std::optional<v1::Contender> contender, table.Contender(run.key));
    // A result from before half of the run's points says little about it.
    if (!contender || run.standing.position() < run.position() / 2) {
      stale.push_back(contenders.size());
    }
    contenders.push_back(std::move(contender).value_or(v1::Contender()));
  }
  RETURN_IF_ERROR(InParallel(stale.size(), [&](size_t i) -> absl::Status {
    ASSIGN_OR_RETURN(Diagnosis diagnosis, core.reporter().Diagnose(runs[stale[i]].key));
    contenders[stale[i]] = std::move(diagnosis.contender);
    return absl::OkStatus();
  }));
  for (size_t i = 0; i < runs.size(); ++i) {
    // That a file has ended says nothing about its run.
    if (runs[i].head.from_file()) continue;
    const v1::RunStatus status = runs[i].status();
    contenders[i].set_complete(status == v1::RUN_FINISHED);
    contenders[i].set_ended(contenders[i].ended() || status == v1::RUN_FINISHED ||
                            status == v1::RUN_FAILED || status == v1::RUN_PRUNED);
  }
  if (contenders.empty()) {
    return absl::NotFoundError("no such run has any points; `optatlas runs` lists them");
  }
  return PlanPortfolio(contenders, request.options());
}

absl::StatusOr<v1::ListRunsResponse> ListRuns(Core& core, const v1::ListRunsRequest& request) {
  ASSIGN_OR_RETURN(const Page page, Page::Of(request));
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  ASSIGN_OR_RETURN(auto runs, RunTable(*reader).List({request.group(), request.name()}, page.after,
                                                     page.size + 1));
  v1::ListRunsResponse response;
  if (std::ssize(runs) > page.size) {
    runs.pop_back();
    response.set_next_page_token(absl::StrCat(runs.back().key));
  }
  for (const StoredRun& run : runs) *response.add_runs() = run.ToProto();
  return response;
}

absl::StatusOr<v1::Run> GetRun(Core& core, const v1::RunRequest& request) {
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  ASSIGN_OR_RETURN(const StoredRun stored, RunTable(*reader).Find(request.run()));
  ASSIGN_OR_RETURN(const auto writers, RunTable(*reader).Writers(stored.key));
  v1::Run run = stored.ToProto();
  run.mutable_writers()->Add(writers.begin(), writers.end());
  return run;
}

absl::StatusOr<v1::DeleteRunResponse> DeleteRun(Core& core, const v1::RunRequest& request) {
  ASSIGN_OR_RETURN(const StoredRun run, FindRun(core, request.run()));
  v1::DeleteRunResponse response;
  RETURN_IF_ERROR(core.recorder().Do([&](Ingest& ingest, absl::Time now) -> absl::Status {
    ASSIGN_OR_RETURN(const uint64_t id, ingest.Delete(run.key, "on request", now));
    response.set_audit_id(id);
    return absl::OkStatus();
  }));
  return response;
}

absl::Status ReadTrace(Core& core, const v1::ReadTraceRequest& request,
                       absl::FunctionRef<bool(const v1::Batch&)> send) {
  constexpr uint64_t kEntriesBetweenChecks = 1 << 18;
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  ASSIGN_OR_RETURN(const StoredRun run, RunTable(*reader).Find(request.run()));
  TraceSender sender(request, send);
  for (uint64_t first = 0; first < run.position(); first += kEntriesBetweenChecks) {
    RETURN_IF_ERROR(ScanLog(*reader, run.key, first,
                            std::min(first + kEntriesBetweenChecks, run.position()), sender));
    if (!sender.Flush()) return absl::CancelledError();
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::ListAuditRecordsResponse> ListAuditRecords(
    Core& core, const v1::ListAuditRecordsRequest& request) {
  ASSIGN_OR_RETURN(const Page page, Page::Of(request));
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  ASSIGN_OR_RETURN(const std::string run_id, AuditedRunId(*reader, request.run()));
  ASSIGN_OR_RETURN(auto records, AuditLog(*reader).List(
                                     {run_id, static_cast<uint64_t>(page.after), page.size + 1}));
  v1::ListAuditRecordsResponse response;
  if (std::ssize(records) > page.size) {
    records.pop_back();
    response.set_next_page_token(absl::StrCat(records.back().notice().id()));
  }
  for (v1::AuditRecord& record : records) *response.add_records() = std::move(record);
  return response;
}

absl::StatusOr<v1::AuditRecord> GetAuditRecord(Core& core, const v1::AuditRecordRequest& request) {
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  return AuditLog(*reader).Get(request.id());
}

absl::StatusOr<v1::Replay> ReplayAuditRecord(Core& core, const v1::AuditRecordRequest& request) {
  return core.reporter().Replay(request.id());
}

absl::StatusOr<v1::Verification> VerifyAudit(Core& core, const v1::VerifyAuditRequest& request) {
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  return AuditLog(*reader).Verify(request.expected_head());
}

absl::StatusOr<Watcher> Watcher::Start(Core& core, const v1::WatchRequest& request) {
  ASSIGN_OR_RETURN(const Store::Reader reader, core.store().Read());
  ASSIGN_OR_RETURN(std::string run_id, AuditedRunId(*reader, request.run()));
  ASSIGN_OR_RETURN(const uint64_t last, AuditLog(*reader).LastId());
  // A number beyond the last is from another database, or from before a restore.
  return Watcher(core, std::move(run_id),
                 request.has_after_notice() ? std::min(request.after_notice(), last) : last);
}

absl::StatusOr<std::vector<v1::Notice>> Watcher::Next(absl::Duration timeout) {
  std::vector<v1::Notice> notices;
  ASSIGN_OR_RETURN(const uint64_t last, core_.recorder().AwaitAudit(after_, timeout));
  if (last <= after_) return notices;
  ASSIGN_OR_RETURN(const Store::Reader reader, core_.store().Read());
  ASSIGN_OR_RETURN(const auto records, AuditLog(*reader).List({run_id_, after_, kMaxPageSize,
                                                               /*only_news=*/true}));
  if (records.size() < kMaxPageSize) after_ = last;
  for (const v1::AuditRecord& record : records) {
    notices.push_back(record.notice());
    after_ = std::max(after_, record.notice().id());
  }
  return notices;
}

}  // namespace optatlas::queries
