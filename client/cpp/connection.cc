#include "client/cpp/connection.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/crypto.h"
#include "common/home.h"
#include "common/rpc.h"
#include "common/sleep.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

void Default(std::string& value, const std::string& fallback) {
  if (value.empty()) value = fallback;
}

}  // namespace

grpc::ChannelArguments ChannelArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // A site's web proxy is not the way to its own machines, and must not see the token.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The server waits ten seconds for a rank; gRPC would back off to two minutes.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);  // How long connecting may take.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A fixed window. Estimating one would answer every acknowledgement with a ping.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20);
  return arguments;
}

absl::StatusOr<std::shared_ptr<const Connection>> Connection::Make(ClientOptions options) {
  Default(options.server, Environment("OPTATLAS_SERVER"));
  Default(options.server, kDefaultAddress);
  Default(options.ca_file, Environment("OPTATLAS_CA"));
  Default(options.group, Environment("OPTATLAS_GROUP"));
  if (std::error_code ignored; exists(CertificatePath(), ignored)) {
    Default(options.ca_file, CertificatePath());
  }
  absl::string_view server = options.server;
  const bool asks_for_tls = absl::ConsumePrefix(&server, "tls://");
  ASSIGN_OR_RETURN(const Address address, Address::Parse(server));

  auto connection = std::make_shared<Connection>();
  connection->address_ = address.ToString();
  connection->tls_ = asks_for_tls || !address.IsLoopback();
  grpc::SslCredentialsOptions trust;
  if (connection->tls_ && !options.ca_file.empty()) {
    ASSIGN_OR_RETURN(trust.pem_root_certs, ReadFile(options.ca_file));
  }
  connection->channel_ = grpc::CreateCustomChannel(
      "dns:///" + connection->address_,
      connection->tls_ ? grpc::SslCredentials(trust) : grpc::InsecureChannelCredentials(),
      ChannelArguments());
  connection->stub_ = v1::Optatlas::NewStub(connection->channel_);
  connection->options_ = std::move(options);
  return connection;
}

std::shared_ptr<const Connection> Connection::InGroup(const std::string& group) const {
  auto connection = std::make_shared<Connection>(*this);
  connection->options_.group = group;
  return connection;
}

std::unique_ptr<grpc::ClientContext> Connection::NewContext() const {
  auto context = std::make_unique<grpc::ClientContext>();
  const absl::StatusOr<std::string> token =
      options_.token.empty() ? FindToken() : CheckToken(options_.token, "the options");
  if (token.ok()) context->AddMetadata("authorization", "Bearer " + *token);
  // A digest, because a group's name may hold characters that a header cannot.
  context->AddMetadata(kGroupMetadata, absl::BytesToHexString(Sha256(options_.group).substr(0, 8)));
  return context;
}

absl::Status Connection::Explain(const grpc::Status& status) const {
  const std::string& message = status.error_message();
  std::string explained;
  if (status.error_code() == grpc::UNAUTHENTICATED) {
    const absl::Status missing = options_.token.empty() ? FindToken().status() : absl::OkStatus();
    explained =
        absl::StrCat("the server at ", address_,
                     missing.ok() ? " refused the token"
                                  : absl::StrCat(" needs a token (", missing.message(), ")"),
                     "; set OPTATLAS_TOKEN to what `optatlas-server token` prints there");
  } else if (status.error_code() == grpc::DEADLINE_EXCEEDED) {
    explained = absl::StrCat("the server at ", address_, " did not answer in time; see its log");
  } else if (status.error_code() != grpc::UNAVAILABLE || absl::StartsWith(message, "the ")) {
    return FromGrpc(status);  // The server's own words.
  } else if (absl::StrContains(message, "andshake") && tls_) {
    explained =
        absl::StrCat("cannot make a TLS connection to ", address_,
                     "; set OPTATLAS_CA to its certificate, and use a host name that is in it");
  } else if (absl::StrContains(message, "Socket closed") && !tls_) {
    explained = absl::StrCat("the server at ", address_,
                             " closed the connection; if it uses TLS, write tls://", address_);
  } else {
    explained =
        absl::StrCat("no server answers at ", address_,
                     "; start optatlas-server, or name another with --server or OPTATLAS_SERVER");
  }
  return {FromGrpc(status).code(), explained};
}

// gRPC advances a new connection only while somebody waits on it, or else every five seconds.
bool Connection::PauseBeforeRetry(absl::Duration pause, const std::stop_token& stop) const {
  constexpr int kSlices = 5;
  constexpr std::chrono::milliseconds kSlice(100);
  SleepFor(pause, stop);
  for (int slice = 0; slice < kSlices && !stop.stop_requested(); ++slice) {
    if (channel_->WaitForConnected(std::chrono::system_clock::now() + kSlice)) break;
  }
  return !stop.stop_requested();
}

bool IsPassing(const absl::Status& status) {
  // A proxy or a dying server gives the last three.
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsResourceExhausted(status) || absl::IsCancelled(status) ||
         absl::IsInternal(status) || absl::IsUnknown(status);
}

}  // namespace optatlas
