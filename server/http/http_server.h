#pragma once

#include <memory>
#include <string>

#include "server/access.h"
#include "server/core.h"

namespace optatlas {

// Serves the run pages, /metrics and /healthz until it is destroyed.
class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Core& core, const Listener& listener);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
  // Where browsers reach the pages, with no slash at its end.
  virtual const std::string& pages_url() const = 0;
};

}  // namespace optatlas
