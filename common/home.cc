#include "common/home.h"

#include <arpa/inet.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "common/crypto.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

Path TokenPath() { return HomeFolder() / "token"; }

}  // namespace

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Path HomeFolder() {
  if (Path own = Environment("OPTATLAS_DIR"); !own.empty()) return own;
  if (Path state = Environment("XDG_STATE_HOME"); !state.empty()) return state / "optatlas";
  Path home = Environment("HOME");
  if (const passwd* user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
  return home / ".local/state/optatlas";
}

Path CertificatePath() { return HomeFolder() / "certificate.pem"; }

absl::StatusOr<std::string> CheckToken(absl::string_view token, absl::string_view place) {
  token = absl::StripAsciiWhitespace(token);
  if (token.empty() || !std::all_of(token.begin(), token.end(), absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the token in ", place, " must be one word of ASCII characters"));
  }
  return std::string(token);
}

absl::StatusOr<std::string> FindToken() {
  if (const std::string token = Environment("OPTATLAS_TOKEN"); !token.empty()) {
    return CheckToken(token, "OPTATLAS_TOKEN");
  }
  ASSIGN_OR_RETURN(const std::string token, ReadFile(TokenPath()));
  return CheckToken(token, TokenPath().string());
}

absl::StatusOr<std::string> FindOrCreateToken() {
  if (auto token = FindToken(); !absl::IsNotFound(token.status())) return token;
  RETURN_IF_ERROR(MakeFolder(HomeFolder()));
  RETURN_IF_ERROR(WriteFile(TokenPath(), RandomId() + RandomId() + "\n", IfExists::kKeep));
  return FindToken();
}

std::string ReadOnlyToken(absl::string_view token) {
  return "read-" + absl::BytesToHexString(Sha256(absl::StrCat("optatlas read-only ", token)));
}

absl::StatusOr<Address> Address::Parse(absl::string_view host_and_port) {
  const size_t colon = host_and_port.rfind(':');
  absl::string_view host = host_and_port.substr(0, colon);
  if (host.size() > 2 && host.front() == '[' && host.back() == ']') {
    host = host.substr(1, host.size() - 2);
  }
  Address address{.host = absl::AsciiStrToLower(host)};
  if (colon == absl::string_view::npos || host.empty() || absl::StrContains(host, '/') ||
      !absl::SimpleAtoi(host_and_port.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("\"", host_and_port, "\" is not an address; write HOST:PORT"));
  }
  return address;
}

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

bool Address::IsLoopback() const {
  in_addr ipv4{};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &ipv4) == 1 && ntohl(ipv4.s_addr) >> 24 == 127);
}

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

}  // namespace optatlas
