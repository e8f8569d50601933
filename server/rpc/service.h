#pragma once

#include <atomic>

#include "optatlas/v1/service.grpc.pb.h"
#include "server/core.h"
#include "server/rpc/stream_reactor.h"

namespace optatlas {

// Streams use the callback API, which holds no thread for each. Queries use the synchronous one,
// which answers at once after a quiet spell. Tokens are checked before a call gets here.
class Service final : public v1::Optatlas::WithCallbackMethod_Stream<v1::Optatlas::Service> {
 public:
  explicit Service(Core& core) : core_(core), streams_(core) {}

  using Context = grpc::ServerContext;
  using Status = grpc::Status;

  StreamHub::Reactor* Stream(grpc::CallbackServerContext*) override { return streams_.Accept(); }

  Status Diagnose(Context*, const v1::DiagnoseRequest* in, v1::DiagnoseResponse* out) override;
  Status Recommend(Context*, const v1::DiagnoseRequest* in, v1::RecommendResponse* out) override;
  Status Compare(Context*, const v1::CompareRequest* in, v1::Comparison* out) override;
  Status PlanPortfolio(Context*, const v1::PortfolioRequest* in, v1::Portfolio* out) override;
  Status ListRuns(Context*, const v1::ListRunsRequest* in, v1::ListRunsResponse* out) override;
  Status GetRun(Context*, const v1::RunRequest* in, v1::Run* out) override;
  Status DeleteRun(Context*, const v1::RunRequest* in, v1::DeleteRunResponse* out) override;
  Status ReadTrace(Context*, const v1::ReadTraceRequest* in,
                   grpc::ServerWriter<v1::Batch>* out) override;
  Status Watch(Context* context, const v1::WatchRequest* in,
               grpc::ServerWriter<v1::Notice>* out) override;
  Status ListAuditRecords(Context*, const v1::ListAuditRecordsRequest* in,
                          v1::ListAuditRecordsResponse* out) override;
  Status GetAuditRecord(Context*, const v1::AuditRecordRequest* in, v1::AuditRecord* out) override;
  Status ReplayAuditRecord(Context*, const v1::AuditRecordRequest* in, v1::Replay* out) override;
  Status VerifyAudit(Context*, const v1::VerifyAuditRequest* in, v1::Verification* out) override;

 private:
  // Runs `call` unless `limit` others of its kind are running.
  Status Admit(std::atomic<int>& running, int limit, absl::FunctionRef<absl::Status()> call);

  template <typename Request, typename Response>
  Status Answer(absl::StatusOr<Response> (*query)(Core&, const Request&), const Request* request,
                Response* response);

  Core& core_;
  StreamHub streams_;
  std::atomic<int> queries_ = 0;
  std::atomic<int> watchers_ = 0;
};

}  // namespace optatlas
