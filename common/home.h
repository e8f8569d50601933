// Where a user's servers and clients find each other.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace optatlas {

inline constexpr char kDefaultAddress[] = "127.0.0.1:7427";
inline constexpr char kDefaultHttpAddress[] = "127.0.0.1:7428";

// The variable's value, or empty.
std::string Environment(const char* name);

// OPTATLAS_DIR, or "optatlas" in the user's state folder. Holds the token, the certificate, the
// journals and, by default, the server's data.
Path HomeFolder();

Path CertificatePath();

// `token` without the space around it, if it can go in a header. An error names `place`.
absl::StatusOr<std::string> CheckToken(absl::string_view token, absl::string_view place);

// OPTATLAS_TOKEN, or what the token file holds.
absl::StatusOr<std::string> FindToken();

// As FindToken, but writes a new token file if there is none.
absl::StatusOr<std::string> FindOrCreateToken();

// The token that may read but not write. It does not reveal `token`.
std::string ReadOnlyToken(absl::string_view token);

struct Address {
  std::string host;  // An IPv6 address has no brackets here.
  int port = 0;

  static absl::StatusOr<Address> Parse(absl::string_view host_and_port);
  std::string ToString() const;
  bool IsLoopback() const;
};

std::string HostName();

}  // namespace optatlas
