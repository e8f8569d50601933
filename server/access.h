#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "common/home.h"
#include "server/options.h"

namespace optatlas {

enum class Access { kNone, kRead, kWrite };

// What a caller's token allows.
class Tokens {
 public:
  explicit Tokens(const std::string& token) : write_(token), read_(ReadOnlyToken(token)) {}

  Access ForToken(absl::string_view token) const;
  // `authorization` is the header's value: "Bearer TOKEN".
  Access ForHeader(absl::string_view authorization) const;

 private:
  std::string write_;
  std::string read_;
};

// Where to listen, and how.
struct Listener {
  Address address;
  // Both empty without TLS.
  Path certificate;
  Path key;

  // Fails for an address beyond loopback if there is no certificate.
  static absl::StatusOr<Listener> For(const std::string& address, const ServerOptions& options);

  bool tls() const { return !certificate.empty(); }
};

// Writes a new key, and a self-signed certificate for this machine and `hosts`, to the home folder.
absl::Status CreateCertificate(const std::vector<std::string>& hosts);

}  // namespace optatlas
