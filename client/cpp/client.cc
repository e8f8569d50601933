#include "client/cpp/client.h"

#include <chrono>

#include "absl/strings/numbers.h"
#include "client/cpp/connection.h"
#include "common/rpc.h"
#include "common/validate.h"
#include "lib/base/status.h"
#include "lib/trace/batch.h"

namespace optatlas {
namespace {

using Stub = v1::Optatlas::Stub;

constexpr std::chrono::seconds kDeadline(60);
// For calls that read whole logs.
constexpr std::chrono::seconds kLongDeadline(3600);

template <typename Request, typename Response>
absl::StatusOr<Response> Call(const Connection& connection,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request, std::chrono::seconds deadline = kDeadline) {
  RETURN_IF_ERROR(ValidateText(request));
  const auto context = connection.NewContext();
  context->set_deadline(std::chrono::system_clock::now() + deadline);
  Response response;
  RETURN_IF_ERROR(
      connection.Explain((connection.stub().*method)(context.get(), request, &response)));
  return response;
}

template <typename Method, typename Request>
auto CallForAllPages(const Connection& connection, Method method, Request request) {
  auto all = Call(connection, method, request);
  while (all.ok() && !all->next_page_token().empty()) {
    request.set_page_token(all->next_page_token());
    all->clear_next_page_token();
    auto page = Call(connection, method, request);
    if (!page.ok()) return page;
    all->MergeFrom(*page);
  }
  return all;
}

v1::RunRequest RunRequest(const std::string& run) {
  v1::RunRequest request;
  request.set_run(run);
  return request;
}

v1::AuditRecordRequest RecordRequest(uint64_t id) {
  v1::AuditRecordRequest request;
  request.set_id(id);
  return request;
}

}  // namespace

absl::StatusOr<Client> Client::Connect(const ClientOptions& options) {
  ASSIGN_OR_RETURN(auto connection, Connection::Make(options));
  return Client(std::move(connection));
}

Client Client::InGroup(const std::string& group) const {
  return Client(connection_->InGroup(group));
}

const std::string& Client::address() const { return connection_->address(); }

absl::StatusOr<v1::DiagnoseResponse> Client::Diagnose(const v1::DiagnoseRequest& request) const {
  return Call(*connection_, &Stub::Diagnose, request);
}

absl::StatusOr<v1::RecommendResponse> Client::Recommend(const v1::DiagnoseRequest& request) const {
  return Call(*connection_, &Stub::Recommend, request);
}

absl::StatusOr<v1::Comparison> Client::Compare(const v1::CompareRequest& request) const {
  return Call(*connection_, &Stub::Compare, request);
}

absl::StatusOr<v1::Portfolio> Client::PlanPortfolio(const v1::PortfolioRequest& request) const {
  return Call(*connection_, &Stub::PlanPortfolio, request, kLongDeadline);
}

absl::StatusOr<v1::ListRunsResponse> Client::ListRuns(v1::ListRunsRequest request) const {
  return CallForAllPages(*connection_, &Stub::ListRuns, std::move(request));
}

absl::StatusOr<v1::Run> Client::GetRun(const std::string& run) const {
  return Call(*connection_, &Stub::GetRun, RunRequest(run));
}

absl::StatusOr<v1::DeleteRunResponse> Client::DeleteRun(const std::string& run) const {
  return Call(*connection_, &Stub::DeleteRun, RunRequest(run));
}

absl::Status Client::ReadTrace(const v1::ReadTraceRequest& request,
                               absl::FunctionRef<void(const Point&)> take) const {
  RETURN_IF_ERROR(ValidateText(request));
  const auto context = connection_->NewContext();
  const auto stream = connection_->stub().ReadTrace(context.get(), request);
  absl::Status status;
  for (v1::Batch batch; stream->Read(&batch);) status.Update(ForEachPoint(batch, take));
  status.Update(connection_->Explain(stream->Finish()));
  return status;
}

absl::Status Client::Watch(v1::WatchRequest request,
                           absl::FunctionRef<void(const v1::Notice&)> take,
                           absl::FunctionRef<void(const absl::Status&)> trouble,
                           const std::stop_token& stop) const {
  RETURN_IF_ERROR(ValidateText(request));
  bool ever_answered = false;
  do {
    const auto context = connection_->NewContext();
    const std::stop_callback cancel(stop, [&] { context->TryCancel(); });
    const auto stream = connection_->stub().Watch(context.get(), request);
    stream->WaitForInitialMetadata();
    const auto& metadata = context->GetServerInitialMetadata();
    const auto start = metadata.find(kAfterNoticeMetadata);
    uint64_t after = 0;
    const bool answered = start != metadata.end() &&
                          absl::SimpleAtoi({start->second.data(), start->second.size()}, &after);
    if (answered) request.set_after_notice(after);
    ever_answered |= answered;
    for (v1::Notice notice; stream->Read(&notice);) {
      request.set_after_notice(notice.id());
      take(notice);
    }
    absl::Status status = connection_->Explain(stream->Finish());
    if (stop.stop_requested()) break;
    if (!ever_answered || !IsPassing(status)) return status;
    if (answered) trouble(status);
  } while (connection_->PauseBeforeRetry(absl::Milliseconds(250), stop));
  return absl::OkStatus();
}

absl::StatusOr<v1::ListAuditRecordsResponse> Client::ListAuditRecords(
    const std::string& run) const {
  v1::ListAuditRecordsRequest request;
  request.set_run(run);
  return CallForAllPages(*connection_, &Stub::ListAuditRecords, request);
}

absl::StatusOr<v1::AuditRecord> Client::GetAuditRecord(uint64_t id) const {
  return Call(*connection_, &Stub::GetAuditRecord, RecordRequest(id));
}

absl::StatusOr<v1::Replay> Client::ReplayAuditRecord(uint64_t id) const {
  return Call(*connection_, &Stub::ReplayAuditRecord, RecordRequest(id), kLongDeadline);
}

absl::StatusOr<v1::Verification> Client::VerifyAudit(const std::string& expected_head) const {
  v1::VerifyAuditRequest request;
  request.set_expected_head(expected_head);
  return Call(*connection_, &Stub::VerifyAudit, request, kLongDeadline);
}

}  // namespace optatlas
