#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/limits.h"
#include "common/program/command.h"
#include "common/program/process.h"
#include "lib/base/build_id.h"
#include "lib/base/status.h"
#include "server/core.h"
#include "server/http/http_server.h"
#include "server/log.h"
#include "server/rpc/rpc_server.h"

namespace optatlas {
namespace {

// Each stream is a socket, and the usual soft limit is 1,024.
void AllowManySockets() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

absl::Status Validate(const ServerOptions& options) {
  if (!(options.diagnosis_cpu >= 0.001 && options.diagnosis_cpu <= 64)) {
    return UsageError("--diagnosis-cpu must be from 0.001 to 64");
  }
  if (std::min({options.stall_after, options.rank_wait, options.retention}) <=
          absl::ZeroDuration() ||
      options.refresh < absl::ZeroDuration()) {
    return UsageError("durations must be positive");
  }
  if (options.exported.max_runs > kMaxRuns) {
    return UsageError(absl::StrCat("--max-exported-runs must be from 0 to ", kMaxRuns));
  }
  const std::string& url = options.exported.pages_url;
  if (!url.empty() && !absl::StartsWith(url, "http://") && !absl::StartsWith(url, "https://")) {
    return UsageError("--public-url must begin with http:// or https://");
  }
  return absl::OkStatus();
}

// Browsers keep what follows "#" to themselves, so the token is in no proxy's log.
void PrintLink(absl::string_view pages_url, absl::string_view token) {
  Print(absl::StrCat(pages_url, "/#token=", ReadOnlyToken(token), "\n"));
  std::fflush(stdout);
}

absl::Status Serve(ServerOptions options) {
  RETURN_IF_ERROR(Validate(options));
  ASSIGN_OR_RETURN(Listener rpc, Listener::For(options.listen, options));
  ASSIGN_OR_RETURN(Listener http, Listener::For(options.http, options));
  ASSIGN_OR_RETURN(options.token, FindOrCreateToken());
  HoldStopSignals();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit is a full disk like any other.
  AllowManySockets();

  ASSIGN_OR_RETURN(const auto core, Core::Start(options));
  ASSIGN_OR_RETURN(const auto rpc_server, RpcServer::Start(*core, rpc));
  // Streams end before the listeners close, so that they get their last acknowledgements.
  const absl::Cleanup drain = [&] { core->Stop(); };
  ASSIGN_OR_RETURN(const auto http_server, HttpServer::Start(*core, http));
  rpc.address.port = rpc_server->port();
  http.address.port = http_server->port();
  const std::string rpc_address = (rpc.tls() ? "tls://" : "") + rpc.address.ToString();
  const std::string http_address = (http.tls() ? "https://" : "http://") + http.address.ToString();
  absl::Status noted = WriteFile(options.data / "pages-url", http_server->pages_url() + "\n");
  noted.Update(
      WriteFile(options.data / "addresses", absl::StrCat(rpc_address, "\n", http_address, "\n")));
  if (!noted.ok()) LogWarning(noted.message());
  LogInfo(absl::StrCat("optatlas-server ", BuildId(), " serves gRPC on ", rpc_address, " and ",
                       http_address, " from ", options.data.string()));
  // Only to a person: any other output may be somebody's log.
  if (isatty(STDOUT_FILENO) != 0) {
    Print("The run pages: ");
    PrintLink(http_server->pages_url(), options.token);
  } else {
    LogInfo("`optatlas-server link` prints a link that opens the run pages");
  }
  WaitForStopSignal();
  LogInfo("stopping");
  return absl::OkStatus();
}

void AddServingFlags(Command& root, ServerOptions& o) {
  root.Text("--listen", o.listen, absl::StrCat("HOST:PORT for gRPC; ", kDefaultAddress));
  root.Text("--http", o.http, absl::StrCat("HOST:PORT for HTTP; ", kDefaultHttpAddress));
  root.Text(
      "--certificate", [&](const std::string& path) { o.certificate = path; },
      "A PEM certificate for TLS");
  root.Text(
      "--key", [&](const std::string& path) { o.key = path; }, "Its private key");
  root.Text(
      "--public-url",
      [&](const std::string& url) {
        o.exported.pages_url = std::string(absl::StripSuffix(url, "/"));
      },
      "Where browsers reach the pages, if not at --http");
  root.Texts("--allow-host", o.allowed_hosts, "Another name that the pages answer to; repeatable");
  root.Integer(
      "--max-exported-runs", [&](int64_t runs) { o.exported.max_runs = runs; },
      "The most runs that have series in /metrics; 500");
  root.Real(
      "--diagnosis-cpu", [&](double cores) { o.diagnosis_cpu = cores; },
      "Cores for background diagnosis; 0.1");
  root.Real(
      "--refresh-seconds", [&](double x) { o.refresh = absl::Seconds(x); },
      "Diagnose a run that has grown at least this often; 60");
  root.Real(
      "--stall-seconds", [&](double x) { o.stall_after = absl::Seconds(x); },
      "The least silence that marks a run stalled; 600");
  root.Real(
      "--rank-wait-seconds", [&](double x) { o.rank_wait = absl::Seconds(x); },
      "How long a step waits for a slow rank; 10");
  root.Real(
      "--retention-days", [&](double x) { o.retention = absl::Hours(24 * x); },
      "Delete runs this long after they were last seen; never");
}

struct Arguments {
  ServerOptions options;
  std::string file;
  std::vector<std::string> hosts;
  bool read_only = false;
};

void Define(Command& root, Arguments& a) {
  const auto add_data_flag = [&](Command& command) {
    command.Text(
        "--data", [&](const std::string& path) { a.options.data = path; },
        "The data folder; " + a.options.data.string());
  };
  const auto add_file_command = [&](const char* name, const char* help, Command::Action action) {
    Command command = root.Subcommand(name, help);
    add_data_flag(command);
    command.Text("FILE", a.file, "The backup");
    command.OnRun([&a, action = std::move(action)] {
      return a.file.empty() ? UsageError("name the backup's file") : action();
    });
  };
  add_data_flag(root);
  AddServingFlags(root, a.options);
  root.OnRun([&] { return Serve(a.options); });

  add_file_command("backup", "Copy the database to a new file, even while it is served",
                   [&] { return Store::Backup(a.options.data, a.file); });
  add_file_command("restore", "Check a backup, and put it in a data folder that has no database",
                   [&] { return Store::Restore(a.file, a.options.data); });

  Command certificate = root.Subcommand("certificate", "Create a key and a certificate for TLS");
  certificate.Texts("HOST", a.hosts, "Names and addresses that clients use, besides this host's");
  certificate.OnRun([&] {
    RETURN_IF_ERROR(CreateCertificate(a.hosts));
    Print(absl::StrCat(
        "Wrote ", CertificatePath().string(),
        ". Clients that do not share this folder need a copy, named by OPTATLAS_CA.\n"));
    return absl::OkStatus();
  });

  Command link = root.Subcommand("link", "Print a link that opens the run pages, read-only");
  add_data_flag(link);
  link.OnRun([&]() -> absl::Status {
    const absl::StatusOr<std::string> url = ReadFile(a.options.data / "pages-url");
    if (absl::IsNotFound(url.status())) {
      return absl::NotFoundError(absl::StrCat("no server has run on ", a.options.data.string(),
                                              "; start one, or give --data"));
    }
    RETURN_IF_ERROR(url.status());
    ASSIGN_OR_RETURN(const std::string token, FindToken());
    PrintLink(absl::StripAsciiWhitespace(*url), token);
    return absl::OkStatus();
  });

  Command token = root.Subcommand("token", "Print the token, creating it if there is none");
  token.Flag("--read-only", a.read_only, "Print the token that cannot write or delete");
  token.OnRun([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const std::string secret, FindOrCreateToken());
    Print((a.read_only ? ReadOnlyToken(secret) : secret) + "\n");
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace optatlas

int main(int argc, char** argv) {
  optatlas::Arguments arguments;
  return optatlas::Command::Main(argc, argv, "optatlas-server",
                                 "Takes training traces, and serves diagnoses and advice.",
                                 [&](optatlas::Command& root) { Define(root, arguments); });
}
