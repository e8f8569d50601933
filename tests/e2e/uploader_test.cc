#include "client/cpp/uploader.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "grpcpp/grpcpp.h"
#include "optatlas/v1/service.grpc.pb.h"
#include "tests/e2e/service_fixture.h"

namespace optatlas {
namespace {

constexpr absl::Duration kPace = absl::Milliseconds(200);

class CrowdedServer final : public v1::Optatlas::Service {
  grpc::Status Stream(
      grpc::ServerContext*,
      grpc::ServerReaderWriter<v1::StreamResponse, v1::StreamRequest>* stream) override {
    v1::StreamResponse response;
    response.mutable_opened();
    stream->Write(response);
    response.mutable_ack()->set_pace_ms(absl::ToInt64Milliseconds(kPace));
    for (int i = 0; i < 2; ++i) stream->Write(response);  // The second shows the first was taken.
    for (v1::StreamRequest request; stream->Read(&request);) continue;
    return grpc::Status::OK;
  }
};

// Once the pace is known, it has a point at every other call.
struct Trickle final : RecordSource {
  absl::StatusOr<std::optional<v1::StreamRequest>> Next() override {
    if (responses < 3 || std::exchange(dry, !dry)) return std::nullopt;
    taken.push_back(absl::Now());
    return BatchRequest(0, SamplePoints(1, 1));
  }
  bool ended() const override { return taken.size() == 3; }
  absl::Status Restart() override { return absl::OkStatus(); }

  std::atomic<int> responses = 0;
  bool dry = false;
  std::vector<absl::Time> taken;
};

TEST(Uploader, KeepsThePaceThatTheServerAsksFor) {
  CrowdedServer service;
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterService(&service)
                          .BuildAndStart();
  const Client client = Must(Client::Connect({absl::StrCat("127.0.0.1:", port), "token"}));
  Trickle source;
  Must(Upload(client, OpenRequest("run").open(), source,
              {.on_response = [&](const v1::StreamResponse&) { ++source.responses; }}));
  ASSERT_EQ(source.taken.size(), 3);
  EXPECT_GE(source.taken[2] - source.taken[0], 1.9 * kPace);
}

}  // namespace
}  // namespace optatlas
