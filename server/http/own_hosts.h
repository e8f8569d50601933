#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/access.h"

struct x509_st;

namespace optatlas {

// The names that are this server's. A site that points its own name at this server's address
// (DNS rebinding) sends that name as the Host header, and is refused.
class OwnHosts {
 public:
  // Loopback, the listener's address, the names in its certificate, the host of the public URL and
  // the allowed hosts.
  OwnHosts(const Listener& listener, const ServerOptions& options);

  // Any port will do, because tunnels and proxies change it.
  bool Include(absl::string_view host_header) const;

 private:
  std::vector<std::string> hosts_;
  std::shared_ptr<x509_st> certificate_;
};

}  // namespace optatlas
