#include "common/program/server_process.h"

#include <cstdlib>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/home.h"
#include "lib/base/status.h"

namespace optatlas {

absl::StatusOr<ScratchFolder> ScratchFolder::Create() {
  std::error_code ignored;
  std::string path = std::filesystem::temp_directory_path(ignored) / "optatlas-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return absl::ErrnoToStatus(errno, "cannot create " + path);
  return ScratchFolder(path);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  if (!path_.empty()) remove_all(path_, ignored);
}

absl::StatusOr<ServerProcess> ServerProcess::Start(const Path& program, const Path& home,
                                                   const std::vector<std::string>& flags) {
  std::vector<std::string> arguments = flags;
  arguments.insert(arguments.begin(), program);
  for (const char* flag : {"--listen", "--http"}) {
    if (!absl::c_linear_search(flags, flag))
      arguments.insert(arguments.end(), {flag, "127.0.0.1:0"});
  }
  const Path addresses = home / "data/addresses", log = home / "server.log";
  std::error_code ignored;
  remove(addresses, ignored);

  ServerProcess server;
  ASSIGN_OR_RETURN(
      server.process,
      Process::Start(
          arguments,
          {.environment = {"OPTATLAS_DIR=" + home.string(), "OPTATLAS_TOKEN="}, .errors = log}));
  while (!exists(addresses, ignored)) {
    if (!server.process->Running()) {
      const std::string said(absl::StripAsciiWhitespace(ReadFile(log).value_or("")));
      return absl::UnavailableError(said.substr(said.rfind('\n') + 1));
    }
    absl::SleepFor(absl::Milliseconds(5));
  }
  ASSIGN_OR_RETURN(const std::string lines, ReadFile(addresses));
  const std::pair<std::string, std::string> both = absl::StrSplit(lines, '\n');
  std::tie(server.address, server.http_address) = both;
  ASSIGN_OR_RETURN(const std::string token, ReadFile(home / "token"));
  ASSIGN_OR_RETURN(server.token, CheckToken(token, home.string()));
  return server;
}

}  // namespace optatlas
