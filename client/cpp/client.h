#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/trace/point.h"
#include "optatlas/v1/service.pb.h"

namespace optatlas {

class Connection;

// Whatever is left empty comes from the environment.
struct ClientOptions {
  // HOST:PORT; else OPTATLAS_SERVER; else this machine's server. TLS is used for any host but
  // loopback, and for loopback too when this begins with "tls://".
  std::string server;
  // Else OPTATLAS_TOKEN; else the token that a server wrote for this user.
  std::string token;
  // The certificate to trust; else OPTATLAS_CA; else the one that a server wrote for this user;
  // else the system's.
  std::string ca_file;
  // Behind a proxy, chooses the shard; else OPTATLAS_GROUP.
  std::string group;
};

// Queries a server; service.proto describes the calls. Thread-safe, and cheap to copy. An error
// is one line that names the cause and the fix.
class Client {
 public:
  // Fails only for a bad address or certificate file: the server is first tried by a call.
  static absl::StatusOr<Client> Connect(const ClientOptions& options = {});

  // The same server, for calls about runs of `group`.
  Client InGroup(const std::string& group) const;

  absl::StatusOr<v1::DiagnoseResponse> Diagnose(const v1::DiagnoseRequest& request) const;
  absl::StatusOr<v1::RecommendResponse> Recommend(const v1::DiagnoseRequest& request) const;
  absl::StatusOr<v1::Comparison> Compare(const v1::CompareRequest& request) const;
  absl::StatusOr<v1::Portfolio> PlanPortfolio(const v1::PortfolioRequest& request) const;

  // Every page, in one response.
  absl::StatusOr<v1::ListRunsResponse> ListRuns(v1::ListRunsRequest request = {}) const;
  absl::StatusOr<v1::Run> GetRun(const std::string& run) const;
  absl::StatusOr<v1::DeleteRunResponse> DeleteRun(const std::string& run) const;
  absl::Status ReadTrace(const v1::ReadTraceRequest& request,
                         absl::FunctionRef<void(const Point&)> take) const;

  // Passes on each notice once, until `stop` is requested. It outlasts restarts of the server, and
  // tells `trouble` of each.
  absl::Status Watch(v1::WatchRequest request, absl::FunctionRef<void(const v1::Notice&)> take,
                     absl::FunctionRef<void(const absl::Status&)> trouble,
                     const std::stop_token& stop) const;

  // Every page, in one response. An empty `run` means all.
  absl::StatusOr<v1::ListAuditRecordsResponse> ListAuditRecords(const std::string& run = "") const;
  absl::StatusOr<v1::AuditRecord> GetAuditRecord(uint64_t id) const;
  absl::StatusOr<v1::Replay> ReplayAuditRecord(uint64_t id) const;
  absl::StatusOr<v1::Verification> VerifyAudit(const std::string& expected_head = "") const;

  // HOST:PORT.
  const std::string& address() const;
  const Connection& connection() const { return *connection_; }

 private:
  explicit Client(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<const Connection> connection_;
};

}  // namespace optatlas
