#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "absl/time/time.h"
#include "client/cpp/client.h"
#include "grpcpp/channel.h"
#include "grpcpp/support/channel_arguments.h"
#include "optatlas/v1/service.grpc.pb.h"

namespace optatlas {

// Of every channel to a server.
grpc::ChannelArguments ChannelArguments();

// A channel to a server, and what each call on it needs. Thread-safe.
class Connection {
 public:
  static absl::StatusOr<std::shared_ptr<const Connection>> Make(ClientOptions options);

  std::shared_ptr<const Connection> InGroup(const std::string& group) const;

  v1::Optatlas::Stub& stub() const { return *stub_; }
  const std::string& address() const { return address_; }

  // The token is looked up each time, since the server may write it after the client has started.
  std::unique_ptr<grpc::ClientContext> NewContext() const;

  // `status` with a message that names the cause and the fix.
  absl::Status Explain(const grpc::Status& status) const;

  // Waits for `pause`, and then briefly for a connection. False if `stop` is requested.
  bool PauseBeforeRetry(absl::Duration pause, const std::stop_token& stop) const;

 private:
  ClientOptions options_;
  std::string address_;
  bool tls_ = false;
  std::shared_ptr<grpc::Channel> channel_;
  std::shared_ptr<v1::Optatlas::Stub> stub_;
};

// Whether the same call may work later.
bool IsPassing(const absl::Status& status);

}  // namespace optatlas
