#include <sys/resource.h>

#include <csignal>

#include "client/cpp/connection.h"
#include "common/limits.h"
#include "grpc/health/v1/health.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/impl/codegen/client_unary_call.h"
#include "optatlas/v1/atlas_service.grpc.pb.h"
#include "tests/e2e/service_fixture.h"

namespace optatlas {
namespace {

using ::testing::HasSubstr;
using AccessTest = ServiceTest;

// Calls a method with an empty request and no token.
grpc::StatusCode CallBare(const std::string& address, const char* method,
                          google::protobuf::Message& response) {
  const auto channel = grpc::CreateChannel(address, grpc::InsecureChannelCredentials());
  grpc::ClientContext context;
  v1::RunRequest empty;
  return grpc::internal::BlockingUnaryCall(channel.get(),
                                           {method, grpc::internal::RpcMethod::NORMAL_RPC},
                                           &context, empty, &response)
      .error_code();
}

TEST_F(AccessTest, OnlyHealthChecksNeedNoToken) {
  StartServer();
  grpc::health::v1::HealthCheckResponse response;
  EXPECT_EQ(CallBare(server_.address, "/grpc.health.v1.Health/Check", response), grpc::OK);
  for (const char* method : {"/optatlas.v1.Optatlas/ListRuns", "/optatlas.v1.Optatlas/Stream",
                             "/optatlas.v1.Optatlas/Watch", "/optatlas.v1.Atlas/GetLedger",
                             "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}) {
    EXPECT_EQ(CallBare(server_.address, method, response), grpc::UNAUTHENTICATED) << method;
  }
  const absl::Status wrong = Must(Client::Connect({server_.address, "wrong"})).ListRuns().status();
  EXPECT_TRUE(absl::IsUnauthenticated(wrong));
  EXPECT_THAT(std::string(wrong.message()), HasSubstr("OPTATLAS_TOKEN"));
}

TEST_F(AccessTest, TheReadOnlyTokenCannotWriteOrDelete) {
  StartServer();
  const std::string file = WriteCsv("run.csv", SamplePoints(1, 50));
  Optatlas({"send", file});
  environment_ = {"OPTATLAS_TOKEN=" + Execute({"optatlas-server", "token", "--read-only"}).output};
  EXPECT_EQ(Optatlas({"diagnose", "--run", "run"}), Optatlas({"diagnose", file}));
  EXPECT_THAT(Execute({"optatlas", "send", file, "--run", "new"}).errors, HasSubstr("read-only"));
  EXPECT_THAT(Execute({"optatlas", "runs", "delete", "run"}).errors, HasSubstr("read-only"));
  EXPECT_EQ(Must(Connect().ListRuns()).runs_size(), 1);
}

TEST_F(AccessTest, TheTokenIsInNoFileButItsOwn) {
  StartServer();
  const auto run = Must(optatlas::Run::Start(Options("run")));
  run->Log(1, {{v1::COLUMN_LOSS, 1}});
  Must(run->Diagnose());
  for (const auto& entry : std::filesystem::recursive_directory_iterator(home_.path())) {
    if (!entry.is_regular_file() || entry.path() == In("token")) continue;
    EXPECT_EQ(ReadFile(entry.path()).value_or("").find(server_.token), std::string::npos)
        << entry.path();
  }
  EXPECT_EQ(status(In("token")).permissions() & ~std::filesystem::perms::owner_all,
            std::filesystem::perms::none);
}

TEST_F(AccessTest, AnAddressBeyondLoopbackNeedsACertificate) {
  for (const char* flag : {"--listen", "--http"}) {
    const Finished refused = Execute({"optatlas-server", flag, "0.0.0.0:0"});
    EXPECT_EQ(refused.code, 1);
    EXPECT_THAT(refused.errors, HasSubstr("optatlas-server certificate"));
  }
}

TEST_F(AccessTest, ServesTlsWithTheCertificateThatItMade) {
  ASSERT_EQ(Execute({"optatlas-server", "certificate", "atlas.example"}).code, 0);
  StartServer({"--certificate", In("certificate.pem"), "--key", In("key.pem")});
  ASSERT_TRUE(server_.address.starts_with("tls://"));
  const std::string file = WriteCsv("run.csv", SamplePoints(1, 50));
  Optatlas({"send", file});
  EXPECT_EQ(Optatlas({"export", "--run", "run"}), Optatlas({"export", file}));
  EXPECT_THAT(Execute({"optatlas", "runs", "--server", server_.address.substr(6)}).errors,
              HasSubstr("tls://"));

  remove(In("key.pem"));
  ASSERT_EQ(Execute({"optatlas-server", "certificate"}).code, 0);
  EXPECT_THAT(Execute({"optatlas", "runs"}).errors, HasSubstr("OPTATLAS_CA"));
}

TEST_F(AccessTest, ASecondServerOnTheSameFolderOrPortRefusesToStart) {
  StartServer();
  const std::string free = "127.0.0.1:0", http = server_.http_address.substr(7),
                    other = In("other");
  for (const auto& [data, listen, web] : {std::tuple(In("data").string(), free, free),
                                          {other, server_.address, free},
                                          {other, free, http}}) {
    const Finished second =
        Execute({"optatlas-server", "--data", data, "--listen", listen, "--http", web});
    EXPECT_EQ(second.code, 1);
    EXPECT_THAT(second.errors, HasSubstr("another server"));
  }
}

TEST_F(AccessTest, AFullDiskTurnsHealthRedUntilSpaceReturns) {
  StartServer();
  const auto serving = [&] {
    grpc::health::v1::HealthCheckResponse response;
    CallBare(server_.address, "/grpc.health.v1.Health/Check", response);
    return response.status() == grpc::health::v1::HealthCheckResponse::SERVING;
  };
  const auto limit_files = [&](rlim_t bytes) {
    const rlimit limit{bytes, RLIM_INFINITY};
    ASSERT_EQ(prlimit(server_.process->pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  };
  EXPECT_TRUE(serving());
  limit_files(300'000);
  const std::vector<Point> points = SamplePoints(1, 50'000);
  const auto sender = Spawn({"optatlas", "send", WriteCsv("run.csv", points)}, "sender");
  EXPECT_TRUE(Eventually([&] { return !serving(); }));
  EXPECT_TRUE(sender->Running());

  limit_files(RLIM_INFINITY);
  EXPECT_EQ(sender->Wait(), 0);
  EXPECT_TRUE(serving());
  EXPECT_EQ(Trace("run"), points);
}

TEST_F(AccessTest, TheAtlasAnswersOverGrpc) {
  StartServer();
  const auto atlas =
      v1::Atlas::NewStub(grpc::CreateChannel(server_.address, grpc::InsecureChannelCredentials()));
  v1::Ledger ledger;
  ASSERT_TRUE(atlas->GetLedger(Connect().connection().NewContext().get(), {}, &ledger).ok());
  EXPECT_EQ(ledger.variants_size(), 48);
}

TEST_F(AccessTest, RefusesRequestsBeyondTheLimits) {
  StartServer();
  v1::DiagnoseRequest huge;
  huge.set_run(std::string(kMaxRequestBytes + 1, 'x'));
  EXPECT_TRUE(absl::IsResourceExhausted(Connect().Diagnose(huge).status()));
  v1::CompareRequest many;
  for (int i = 0; i <= kMaxComparedRuns; ++i) many.add_runs("run");
  EXPECT_TRUE(absl::IsInvalidArgument(Connect().Compare(many).status()));
}

TEST_F(AccessTest, ReadersThatNeverReadStallNeitherIngestNorAShutdown) {
  StartServer();
  Optatlas({"send", WriteCsv("long.csv", SamplePoints(1, 200'000))});
  const Client client = Connect();
  const Connection& connection = client.connection();
  const auto reading = connection.NewContext(), watching = connection.NewContext();
  v1::ReadTraceRequest request;
  request.set_run("long");
  const auto reader = connection.stub().ReadTrace(reading.get(), request);
  const auto watcher = connection.stub().Watch(watching.get(), {});
  watcher->WaitForInitialMetadata();

  Optatlas({"send", WriteCsv("next.csv", SamplePoints(2, 5000))});
  EXPECT_EQ(Trace("next").size(), 5000);
  EXPECT_EQ(StopServer(SIGTERM), 0);
}

}  // namespace
}  // namespace optatlas
