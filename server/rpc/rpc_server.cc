#include "server/rpc/rpc_server.h"

#include <chrono>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "common/rpc.h"
#include "grpc/health/v1/health.pb.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "lib/base/status.h"
#include "server/rpc/atlas_service.h"
#include "server/rpc/service.h"

namespace optatlas {
namespace {

constexpr int kKeepaliveMs = 60'000;
constexpr int kLeastBetweenClientPingsMs = 10'000;
constexpr auto kGraceForCalls = std::chrono::seconds(2);

// Checks the token of every call to every service, before any handler runs.
class TokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  explicit TokenCheck(Core& core) : tokens_(core.options().token), metrics_(core.metrics()) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext*, OutputMetadata*,
                       OutputMetadata*) override {
    const auto value = [&](const char* key) {
      const auto entry = metadata.find(key);
      return entry == metadata.end()
                 ? absl::string_view()
                 : absl::string_view(entry->second.data(), entry->second.size());
    };
    const absl::string_view method = value(":path");
    if (absl::StartsWith(method, "/grpc.health.v1.Health/")) return grpc::Status::OK;
    const bool writes = method.empty() || method == "/optatlas.v1.Optatlas/Stream" ||
                        method == "/optatlas.v1.Optatlas/DeleteRun";
    const Access access = tokens_.ForHeader(value("authorization"));
    if (access >= (writes ? Access::kWrite : Access::kRead)) return grpc::Status::OK;
    metrics_.Count(Metrics::Rejection::kToken);
    if (access == Access::kRead) return {grpc::PERMISSION_DENIED, "this token is read-only"};
    return {grpc::UNAUTHENTICATED, "the token is wrong or missing"};
  }

 private:
  Tokens tokens_;
  Metrics& metrics_;
};

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const Listener& listener) {
  // Plain text on the wire. Unlike insecure credentials, these run the token check.
  if (!listener.tls()) return grpc::experimental::LocalServerCredentials(LOCAL_TCP);
  grpc::SslServerCredentialsOptions tls;
  auto& pair = tls.pem_key_cert_pairs.emplace_back();
  ASSIGN_OR_RETURN(pair.private_key, ReadFile(listener.key));
  ASSIGN_OR_RETURN(pair.cert_chain, ReadFile(listener.certificate));
  return grpc::SslServerCredentials(tls);
}

class RunningServer final : public RpcServer {
 public:
  explicit RunningServer(Core& core) : core_(core), service_(core) {}

  ~RunningServer() override {
    if (!server_) return;
    core_.recorder().OnHealthChange(nullptr);
    server_->Shutdown(std::chrono::system_clock::now() + kGraceForCalls);
  }

  absl::Status Listen(const Listener& listener) {
    ASSIGN_OR_RETURN(const auto credentials, Credentials(listener));
    credentials->SetAuthMetadataProcessor(std::make_shared<TokenCheck>(core_));
    grpc::EnableDefaultHealthCheckService(true);
    grpc::health::v1::HealthCheckRequest::descriptor();  // Links it in, for reflection.
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(listener.address.ToString(), credentials, &port_);
    SetTransport(builder);
    builder.RegisterService(&service_);
    builder.RegisterService(&atlas_);
    server_ = builder.BuildAndStart();
    if (!server_) {
      return absl::UnavailableError(
          absl::StrCat("cannot listen on ", listener.address.ToString(),
                       "; if another server has the port, stop it or give --listen another",
                       listener.tls() ? ", and check that the key fits the certificate" : ""));
    }
    core_.recorder().OnHealthChange(
        [this](bool healthy) { server_->GetHealthCheckService()->SetServingStatus(healthy); });
    return absl::OkStatus();
  }

  int port() const override { return port_; }

 private:
  Core& core_;
  Service service_;
  AtlasService atlas_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

void SetTransport(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A fixed window. Estimating one takes a ping for nearly every small message.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 256 << 10);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kLeastBetweenClientPingsMs);
}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Core& core, const Listener& listener) {
  auto server = std::make_unique<RunningServer>(core);
  RETURN_IF_ERROR(server->Listen(listener));
  return server;
}

}  // namespace optatlas
