// What gRPC and SQLite cost with no optatlas around them.
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "common/files.h"
#include "common/home.h"
#include "grpcpp/grpcpp.h"
#include "lib/base/status.h"
#include "optatlas/v1/service.grpc.pb.h"
#include "server/rpc/rpc_server.h"
#include "server/store/database.h"
#include "tests/bench/bench.h"

namespace optatlas {
namespace {

// Answers Open, and drops all else until Close.
class IdleStream final : public grpc::ServerBidiReactor<v1::StreamRequest, v1::StreamResponse> {
 public:
  IdleStream() { StartRead(&request_); }

 private:
  void OnReadDone(bool ok) override {
    if (!ok || request_.has_close()) return Finish(grpc::Status::OK);
    if (!request_.has_open()) return StartRead(&request_);
    response_.mutable_opened();
    StartWrite(&response_);
  }
  void OnWriteDone(bool) override { StartRead(&request_); }
  void OnDone() override { delete this; }

  v1::StreamRequest request_;
  v1::StreamResponse response_;
};

class IdleService final : public v1::Optatlas::CallbackService {
  grpc::ServerBidiReactor<v1::StreamRequest, v1::StreamResponse>* Stream(
      grpc::CallbackServerContext*) override {
    return new IdleStream();
  }
};

}  // namespace

absl::Status ServeIdly() {
  IdleService service;
  int port = 0;
  grpc::ServerBuilder builder;
  SetTransport(builder);
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  const auto server = builder.RegisterService(&service).BuildAndStart();
  RETURN_IF_ERROR(MakeFolder(HomeFolder() / "data"));
  RETURN_IF_ERROR(
      WriteFile(HomeFolder() / "data/addresses", absl::StrCat("127.0.0.1:", port, " none")));
  server->Wait();
  return absl::OkStatus();
}

absl::Status BenchSqlite(const std::string& path, int64_t batch) {
  constexpr int64_t kRuns = 100, kCommits = 200, kBytesPerStep = 5 * sizeof(double);
  RETURN_IF_ERROR(WriteFile(path, ""));
  ASSIGN_OR_RETURN(const auto database, Database::Open(path, Database::Access::kWrite));
  RETURN_IF_ERROR(database->RunScript(R"sql(
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE chunks (run INTEGER, position INTEGER, chunk BLOB);
    CREATE UNIQUE INDEX by_position ON chunks (run, position))sql"));
  const std::string bytes(batch * kBytesPerStep, 'x');
  const double seconds = CpuSeconds([&] {
    for (int64_t commit = 0; commit < kCommits; ++commit) {
      database->Run("BEGIN").IgnoreError();
      for (int64_t run = 0; run < kRuns; ++run) {
        database->Run("INSERT INTO chunks VALUES (?, ?, ?)", {run, commit, Blob{bytes}})
            .IgnoreError();
      }
      database->Run("COMMIT").IgnoreError();
    }
  });
  std::printf("steps_per_second %g\n", static_cast<double>(kRuns * kCommits * batch) / seconds);
  return database->TakeFailure();
}

}  // namespace optatlas
