#include <netdb.h>
#include <openssl/pem.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "client/cli/commands.h"
#include "client/cli/server_flags.h"
#include "client/cpp/connection.h"
#include "client/cpp/journal.h"
#include "common/crypto.h"
#include "common/home.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

// What a check found, or why it failed.
using Finding = absl::StatusOr<std::string>;

constexpr std::chrono::seconds kPatience(5);
// About a million points.
constexpr uintmax_t kLeastFreeBytes = 64 << 20;

// Connects without gRPC, so that a fault of the network is told from one of TLS or the server.
Finding CheckAddress(const Address& address) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    return absl::NotFoundError(
        absl::StrCat("cannot look up ", address.host, ": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  int error = 0;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    const int fd = socket(one->ai_family, one->ai_socktype, one->ai_protocol);
    const timeval patience{.tv_sec = kPatience.count()};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    error = connect(fd, one->ai_addr, one->ai_addrlen) == 0 ? 0 : errno;
    close(fd);
    if (error == 0) return address.ToString() + " takes connections";
  }
  return absl::UnavailableError(
      absl::StrCat("cannot connect to ", address.ToString(), ": ",
                   std::strerror(error == EINPROGRESS ? ETIMEDOUT : error),
                   "; start optatlas-server, or name another with --server or OPTATLAS_SERVER"));
}

// Returns the file that is trusted, or empty for the system's certificates.
absl::StatusOr<std::string> TrustedFile() {
  std::string path = Environment("OPTATLAS_CA");
  if (std::error_code ignored; path.empty() && exists(CertificatePath(), ignored)) {
    path = CertificatePath();
  }
  if (path.empty()) return path;
  ASSIGN_OR_RETURN(const std::string pem, ReadFile(path));
  const std::unique_ptr<BIO, int (*)(BIO*)> text(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  const std::unique_ptr<X509, void (*)(X509*)> certificate(
      PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr), X509_free);
  if (!certificate) return absl::InvalidArgumentError(path + " holds no PEM certificate");
  return path;
}

absl::Status AskServer(const ClientOptions& options) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(options));
  const Connection& connection = client.connection();
  const auto context = connection.NewContext();
  context->set_deadline(std::chrono::system_clock::now() + kPatience);
  v1::ListRunsRequest request;
  request.set_page_size(1);
  v1::ListRunsResponse response;
  return connection.Explain(connection.stub().ListRuns(context.get(), request, &response));
}

Finding CheckCertificate(bool tls, const absl::Status& answer) {
  ASSIGN_OR_RETURN(const std::string path, tls ? TrustedFile() : "");
  if (absl::StrContains(answer.message(), "TLS")) return answer;
  if (!tls) return "none is needed on loopback";
  const std::string trusted = path.empty() ? "the system's certificates" : path;
  if (answer.ok() || absl::IsUnauthenticated(answer)) return "the server's agrees with " + trusted;
  return absl::StrCat("would use ", trusted, "; not tried");
}

Finding CheckAccess(const absl::Status& answer) {
  if (absl::IsUnauthenticated(answer)) return answer;
  const absl::StatusOr<std::string> token = FindToken();
  if (!token.ok()) {
    return absl::NotFoundError(absl::StrCat(
        token.status().message(), "; set OPTATLAS_TOKEN to what `optatlas-server token` prints"));
  }
  if (absl::StartsWith(*token, "read-")) {
    return absl::PermissionDeniedError("it is the read-only token, which cannot send points");
  }
  return answer.ok() ? "the server accepts it" : "there is one; not tried";
}

// Whether the journal's trainer is known to be gone. Fails if it is damaged.
absl::StatusOr<bool> IsLeftOver(const Path& path) {
  ASSIGN_OR_RETURN(JournalReader reader, JournalReader::Open(path));
  for (bool more = true; more;) {
    ASSIGN_OR_RETURN(const auto record, reader.Next());
    more = record.has_value();
    if (more && record->has_close()) return true;
  }
  return reader.TrainerIsGone();
}

Finding CheckJournals(const Path& folder) {
  RETURN_IF_ERROR(MakeFolder(folder));
  const Path trial = folder / (RandomId() + ".tmp");
  RETURN_IF_ERROR(WriteFile(trial, "trial"));
  std::error_code error;
  remove(trial, error);
  if (const uintmax_t free = space(folder, error).available; free < kLeastFreeBytes) {
    return absl::ResourceExhaustedError(absl::StrCat(folder.string(), " has only ", free >> 20,
                                                     " MiB free; name another with OPTATLAS_DIR"));
  }
  int64_t open = 0, left = 0;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() != kJournalExtension) continue;
    const absl::StatusOr<bool> over = IsLeftOver(entry->path());
    if (absl::IsNotFound(over.status())) continue;  // It has just been delivered.
    RETURN_IF_ERROR(over.status());
    ++(*over ? left : open);
  }
  std::string text = absl::StrCat(folder.string(), " can be written");
  if (open > 0) absl::StrAppend(&text, "; ", Count(open), " in use");
  if (left > 0) {
    absl::StrAppend(&text, "; ", Count(left), " undelivered, for the next run or `optatlas send ",
                    folder.string(), "/*", kJournalExtension, "`");
  }
  return text;
}

absl::Status Run(ClientOptions options) {
  bool healthy = true;
  const auto show = [&](absl::string_view check, const Finding& finding) {
    healthy &= finding.ok();
    Print(absl::StrFormat("%-12s %-7s %s\n", check, finding.ok() ? "ok" : "FAILED",
                          finding.ok() ? *finding : finding.status().message()));
  };
  if (options.server.empty()) options.server = Environment("OPTATLAS_SERVER");
  if (options.server.empty()) options.server = kDefaultAddress;
  absl::string_view server = options.server;
  const bool asks_for_tls = absl::ConsumePrefix(&server, "tls://");
  const absl::StatusOr<Address> address = Address::Parse(server);
  const Finding reached = address.ok() ? CheckAddress(*address) : address.status();
  show("address", reached);
  if (!address.ok()) return QuietFailure();

  const absl::Status answer = reached.ok() ? AskServer(options) : reached.status();
  const Finding certificate = CheckCertificate(asks_for_tls || !address->IsLoopback(), answer);
  show("certificate", certificate);
  if (reached.ok() && certificate.ok()) {
    show("server", answer.ok() || absl::IsUnauthenticated(answer) ? Finding("it answers") : answer);
  }
  show("token", CheckAccess(answer));
  show("journals", CheckJournals(JournalFolder(HomeFolder(), address->ToString())));
  return healthy ? absl::OkStatus() : QuietFailure();
}

}  // namespace

void AddDoctorCommand(Command& root) {
  Command command = root.Subcommand("doctor", "Check the address, certificate, token and journals");
  auto options = std::make_shared<ClientOptions>();
  AddServerFlags(command, *options);
  command.OnRun([options] { return Run(*options); });
}

}  // namespace optatlas
