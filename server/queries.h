// The calls of the Optatlas service other than Stream, without gRPC. service.proto describes them.
// All are thread-safe.
#pragma once

#include "absl/functional/function_ref.h"
#include "optatlas/v1/service.pb.h"
#include "server/core.h"

namespace optatlas::queries {

absl::StatusOr<v1::DiagnoseResponse> Diagnose(Core& core, const v1::DiagnoseRequest& request);
absl::StatusOr<v1::RecommendResponse> Recommend(Core& core, const v1::DiagnoseRequest& request);
absl::StatusOr<v1::Comparison> Compare(Core& core, const v1::CompareRequest& request);
absl::StatusOr<v1::Portfolio> Portfolio(Core& core, const v1::PortfolioRequest& request);

absl::StatusOr<v1::ListRunsResponse> ListRuns(Core& core, const v1::ListRunsRequest& request);
absl::StatusOr<v1::Run> GetRun(Core& core, const v1::RunRequest& request);
absl::StatusOr<v1::DeleteRunResponse> DeleteRun(Core& core, const v1::RunRequest& request);
// Stops early if `send` returns false.
absl::Status ReadTrace(Core& core, const v1::ReadTraceRequest& request,
                       absl::FunctionRef<bool(const v1::Batch&)> send);

absl::StatusOr<v1::ListAuditRecordsResponse> ListAuditRecords(
    Core& core, const v1::ListAuditRecordsRequest& request);
absl::StatusOr<v1::AuditRecord> GetAuditRecord(Core& core, const v1::AuditRecordRequest& request);
absl::StatusOr<v1::Replay> ReplayAuditRecord(Core& core, const v1::AuditRecordRequest& request);
absl::StatusOr<v1::Verification> VerifyAudit(Core& core, const v1::VerifyAuditRequest& request);

// Follows the audit log. It reads the database, so a slow watcher holds up nothing and misses
// nothing.
class Watcher {
 public:
  static absl::StatusOr<Watcher> Start(Core& core, const v1::WatchRequest& request);

  uint64_t after() const { return after_; }

  // Empty if nothing has happened within `timeout`.
  absl::StatusOr<std::vector<v1::Notice>> Next(absl::Duration timeout);

 private:
  Watcher(Core& core, std::string run_id, uint64_t after)
      : core_(core), run_id_(std::move(run_id)), after_(after) {}

  Core& core_;
  std::string run_id_;
  uint64_t after_;
};

}  // namespace optatlas::queries
