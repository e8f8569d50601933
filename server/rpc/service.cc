#include "server/rpc/service.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "common/rpc.h"
#include "lib/base/status.h"
#include "server/queries.h"

namespace optatlas {

grpc::Status Service::Admit(std::atomic<int>& running, int limit,
                            absl::FunctionRef<absl::Status()> call) {
  const absl::Cleanup leave = [&] {
    --running;
    core_.metrics().Set(Metrics::Gauge::kWatchers, watchers_);
  };
  if (++running > limit) {
    core_.metrics().Count(Metrics::Rejection::kLimit);
    return ToGrpc(absl::ResourceExhaustedError(
        absl::StrCat("the server is answering its limit of ", limit, " such calls; try again")));
  }
  core_.metrics().Set(Metrics::Gauge::kWatchers, watchers_);
  return ToGrpc(call());
}

template <typename Request, typename Response>
grpc::Status Service::Answer(absl::StatusOr<Response> (*query)(Core&, const Request&),
                             const Request* request, Response* response) {
  return Admit(queries_, kMaxQueries, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(*response, query(core_, *request));
    return absl::OkStatus();
  });
}

grpc::Status Service::Diagnose(Context*, const v1::DiagnoseRequest* in, v1::DiagnoseResponse* out) {
  return Answer(queries::Diagnose, in, out);
}

grpc::Status Service::Recommend(Context*, const v1::DiagnoseRequest* in,
                                v1::RecommendResponse* out) {
  return Answer(queries::Recommend, in, out);
}

grpc::Status Service::Compare(Context*, const v1::CompareRequest* in, v1::Comparison* out) {
  return Answer(queries::Compare, in, out);
}

grpc::Status Service::PlanPortfolio(Context*, const v1::PortfolioRequest* in, v1::Portfolio* out) {
  return Answer(queries::Portfolio, in, out);
}

grpc::Status Service::ListRuns(Context*, const v1::ListRunsRequest* in, v1::ListRunsResponse* out) {
  return Answer(queries::ListRuns, in, out);
}

grpc::Status Service::GetRun(Context*, const v1::RunRequest* in, v1::Run* out) {
  return Answer(queries::GetRun, in, out);
}

grpc::Status Service::DeleteRun(Context*, const v1::RunRequest* in, v1::DeleteRunResponse* out) {
  return Answer(queries::DeleteRun, in, out);
}

grpc::Status Service::ListAuditRecords(Context*, const v1::ListAuditRecordsRequest* in,
                                       v1::ListAuditRecordsResponse* out) {
  return Answer(queries::ListAuditRecords, in, out);
}

grpc::Status Service::GetAuditRecord(Context*, const v1::AuditRecordRequest* in,
                                     v1::AuditRecord* out) {
  return Answer(queries::GetAuditRecord, in, out);
}

grpc::Status Service::ReplayAuditRecord(Context*, const v1::AuditRecordRequest* in,
                                        v1::Replay* out) {
  return Answer(queries::ReplayAuditRecord, in, out);
}

grpc::Status Service::VerifyAudit(Context*, const v1::VerifyAuditRequest* in,
                                  v1::Verification* out) {
  return Answer(queries::VerifyAudit, in, out);
}

grpc::Status Service::ReadTrace(Context*, const v1::ReadTraceRequest* in,
                                grpc::ServerWriter<v1::Batch>* out) {
  // Its caller sets the pace, as a watcher does, so it must not use up the room for queries.
  return Admit(watchers_, kMaxWatchers, [&] {
    return queries::ReadTrace(core_, *in,
                              [&](const v1::Batch& batch) { return out->Write(batch); });
  });
}

grpc::Status Service::Watch(Context* context, const v1::WatchRequest* in,
                            grpc::ServerWriter<v1::Notice>* out) {
  return Admit(watchers_, kMaxWatchers, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(queries::Watcher watcher, queries::Watcher::Start(core_, *in));
    context->AddInitialMetadata(kAfterNoticeMetadata, absl::StrCat(watcher.after()));
    out->SendInitialMetadata();
    while (!context->IsCancelled()) {
      ASSIGN_OR_RETURN(const auto notices, watcher.Next(absl::Seconds(1)));
      for (const v1::Notice& notice : notices) out->Write(notice);
    }
    return absl::CancelledError();
  });
}

}  // namespace optatlas
