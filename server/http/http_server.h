#pragma once

#include <memory>

#include "server/access.h"
#include "server/core.h"

namespace optatlas {

// Serves /metrics and /healthz until it is destroyed.
class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Core& core, const Listener& listener);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
};

}  // namespace optatlas
