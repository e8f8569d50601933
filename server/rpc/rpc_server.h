#pragma once

#include <memory>

#include "server/access.h"
#include "server/core.h"

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace optatlas {

// Message sizes, windows and pings.
void SetTransport(grpc::ServerBuilder& builder);

// Serves the API over gRPC, with health checks and reflection, until it is destroyed.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(Core& core, const Listener& listener);
  virtual ~RpcServer() = default;

  virtual int port() const = 0;
};

}  // namespace optatlas
