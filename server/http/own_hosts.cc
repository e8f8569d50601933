#include "server/http/own_hosts.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace optatlas {
namespace {

// Of HOST or HOST:PORT. Empty for anything else.
std::string HostOf(absl::string_view authority) {
  const bool has_port = absl::StrContains(authority, ':') && !absl::EndsWith(authority, "]");
  return Address::Parse(absl::StrCat(authority, has_port ? "" : ":0")).value_or(Address()).host;
}

}  // namespace

OwnHosts::OwnHosts(const Listener& listener, const ServerOptions& options)
    : hosts_({listener.address.host}) {
  for (const std::string& host : options.allowed_hosts) hosts_.push_back(HostOf(host));
  const std::vector<std::string> url = absl::StrSplit(options.exported.pages_url, '/');
  if (url.size() > 2) hosts_.push_back(HostOf(url[2]));
  if (!listener.tls()) return;
  const std::unique_ptr<BIO, decltype(&BIO_free)> file(
      BIO_new_file(listener.certificate.c_str(), "r"), BIO_free);
  if (file) certificate_.reset(PEM_read_bio_X509(file.get(), nullptr, nullptr, nullptr), X509_free);
}

bool OwnHosts::Include(absl::string_view host_header) const {
  const std::string host = HostOf(host_header);
  if (host.empty()) return false;
  if (Address{host}.IsLoopback() || absl::c_linear_search(hosts_, host)) return true;
  return certificate_ &&
         (X509_check_host(certificate_.get(), host.data(), host.size(), 0, nullptr) == 1 ||
          X509_check_ip_asc(certificate_.get(), host.c_str(), 0) == 1);
}

}  // namespace optatlas
