#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/file_upload.h"
#include "client/cli/interrupt.h"
#include "client/cli/run_file.h"
#include "client/cli/server_flags.h"
#include "client/cpp/journal.h"
#include "client/cpp/journal_upload.h"
#include "common/home.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/trace/settings.h"

namespace optatlas {
namespace {

// With every column present, more rows would not fit in a message.
constexpr int kMaxBatchPoints = 16'384;
// A server that was never there is reported soon; one that went away is probably restarting.
constexpr absl::Duration kWaitForFirstAnswer = absl::Seconds(2);
constexpr absl::Duration kWaitForReturn = absl::Minutes(10);
constexpr absl::Duration kWaitAfterInterrupt = absl::Seconds(3);

struct Arguments {
  std::vector<std::string> files;
  ClientOptions server;
  FileUploadOptions upload;
  int64_t batch = upload.batch_points;
  bool maximize = false;
  bool json = false;
  mutable std::atomic<bool> server_seen = false;  // By any file's upload.
};

// Tells the user how one file's upload goes.
class Narrator {
 public:
  Narrator(std::string path, std::string name, const Arguments& arguments)
      : path_(std::move(path)),
        name_(std::move(name)),
        json_(arguments.json),
        follow_(arguments.upload.follow),
        server_seen_(arguments.server_seen) {}

  UploadOptions Options() {
    return {.keep_trying = std::bind_front(&Narrator::KeepTrying, this),
            .on_response = std::bind_front(&Narrator::Note, this)};
  }
  void set_total(uint64_t total) {
    total_ = total;
    server_seen_ = true;
  }

  void Finish(const absl::Status& status) {
    if (progress_shown_ && terminal_) std::fputs("\r\033[K", stderr);
    if (!status.ok() || json_) return;
    const auto added = static_cast<int64_t>(acknowledged_ - first_);
    Print(added == 0 ? absl::StrCat("Run \"", name_, "\" already has all of ", path_, ".\n")
                     : absl::StrCat("Sent ", Count(added), first_ > 0 ? " more" : "",
                                    added == 1 ? " record" : " records", " of ", path_,
                                    " to run \"", name_, "\".\n"));
  }

 private:
  bool KeepTrying(const absl::Status& failure, bool /*ever_answered*/, absl::Duration silence) {
    if (StopSignalled() || (!follow_ && absl::IsUnauthenticated(failure))) return false;
    if (!follow_ && silence > (server_seen_ ? kWaitForReturn : kWaitForFirstAnswer)) return false;
    if (silence > kWaitForFirstAnswer && !std::exchange(trouble_told_, true)) {
      Tell(absl::StrCat(failure.message(), "; still trying"));
    }
    return true;
  }

  void Note(const v1::StreamResponse& response) {
    trouble_told_ = false;
    server_seen_ = true;
    if (json_) {
      Print(ToJson(response, JsonLayout::kOneLine));
      std::fflush(stdout);
      return;
    }
    if (response.has_opened()) {
      const v1::Opened& opened = response.opened();
      if (opened.name() != name_ && opened.offset() == 0) {
        Tell(absl::StrCat("\"", name_, "\" is another run, so ", path_, " is run \"", opened.name(),
                          "\""));
      }
      if (opened.superseded() && opened.run_id() != run_id_) {
        Tell("the run has a newer attempt, so these points are stored but not analysed");
      }
      first_ = opened.run_id() == run_id_ ? std::min(first_, opened.offset()) : opened.offset();
      acknowledged_ = opened.offset();
      name_ = opened.name();
      run_id_ = opened.run_id();
    } else if (response.has_ack()) {
      acknowledged_ = response.ack().offset();
      if (const std::string& why = response.ack().rejection(); !why.empty()) {
        Tell(absl::StrCat("the server rejected a record of ", path_, ": ", why));
      }
      ShowProgress();
    }
  }

  void ShowProgress() {
    const absl::Time now = absl::Now();
    if (follow_ || total_ == 0 || now < next_progress_) return;
    next_progress_ = now + (terminal_ ? absl::Milliseconds(200) : absl::Seconds(5));
    progress_shown_ = true;
    const std::string line = Printable(absl::StrCat(
        name_, ": ", Percent(static_cast<double>(acknowledged_) / static_cast<double>(total_)),
        " of ", Count(static_cast<int64_t>(total_)), " points"));
    std::fprintf(stderr, terminal_ ? "\r%s\033[K" : "%s\n", line.c_str());
  }

  const std::string path_;
  std::string name_;
  const bool json_;
  const bool follow_;
  std::atomic<bool>& server_seen_;
  const bool terminal_ = isatty(STDERR_FILENO) == 1;
  std::string run_id_;
  uint64_t total_ = 0;
  uint64_t first_ = 0;
  uint64_t acknowledged_ = 0;
  absl::Time next_progress_ = absl::Now() + absl::Seconds(1);
  bool progress_shown_ = false;
  bool trouble_told_ = false;
};

absl::Status SendJournal(const Client& client, const std::string& path, const Arguments& arguments,
                         const std::stop_token& stop) {
  v1::RunSettings flags = arguments.upload.settings;
  flags.clear_group();  // The environment may have set it.
  if (!arguments.upload.name.empty() || arguments.upload.continue_named ||
      flags.ByteSizeLong() > 0) {
    return UsageError(path +
                      " is a journal, which has its own name and settings; drop those flags");
  }
  ASSIGN_OR_RETURN(const JournalReader journal, JournalReader::Open(path));
  Narrator narrator(path, journal.open().name(), arguments);
  // A copy that the user keeps elsewhere is not ours to remove.
  std::error_code ignored;
  const bool tidy = equivalent(absolute(Path(path), ignored).parent_path(),
                               JournalFolder(HomeFolder(), client.address()), ignored);
  absl::Status status =
      UploadJournal(client, path, {narrator.Options(), arguments.upload.follow, tidy}, stop);
  narrator.Finish(status);
  return status;
}

absl::Status SendOne(const Client& client, const std::string& path, const Arguments& arguments,
                     const std::stop_token& stop) {
  if (IsJournal(path)) return SendJournal(client, path, arguments, stop);
  FileUploadOptions options = arguments.upload;
  if (options.name.empty()) options.name = RunNameOf(path);
  Narrator narrator(path, options.name, arguments);
  options.upload = narrator.Options();
  options.on_counted = std::bind_front(&Narrator::set_total, &narrator);
  absl::Status status = UploadFile(client, path, options, stop);
  narrator.Finish(status);
  return status;
}

absl::Status Complete(Arguments& arguments) {
  if (arguments.files.empty()) return UsageError("give at least one FILE");
  if (arguments.batch < 1 || arguments.batch > kMaxBatchPoints) {
    return UsageError(absl::StrCat("--batch must be from 1 to ", kMaxBatchPoints));
  }
  arguments.upload.batch_points = static_cast<int>(arguments.batch);
  v1::RunSettings& settings = arguments.upload.settings;
  std::string& group = arguments.server.group;
  if (group.empty()) group = Environment("OPTATLAS_GROUP");
  if (!group.empty()) settings.set_group(group);
  if (arguments.maximize) settings.set_maximize_objective(true);
  if (settings.has_pilot() &&
      (settings.pilot().parent().empty() || settings.pilot().move().empty())) {
    return UsageError("a pilot needs both --parent and --move");
  }
  const absl::Status valid = ValidateSettings(settings);
  return valid.ok() ? valid : UsageError(valid.message());
}

absl::Status Run(Arguments& arguments) {
  RETURN_IF_ERROR(Complete(arguments));
  const bool follow = arguments.upload.follow;
  std::optional<Interrupt> interrupt;
  if (follow) interrupt.emplace(kWaitAfterInterrupt);
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));

  // Followed files never end, so they go side by side.
  std::vector<std::future<absl::Status>> uploads;
  uploads.reserve(arguments.files.size());
  for (const std::string& path : arguments.files) {
    uploads.push_back(std::async(follow ? std::launch::async : std::launch::deferred, SendOne,
                                 std::cref(client), std::cref(path), std::cref(arguments),
                                 follow ? interrupt->token() : std::stop_token()));
  }
  int failures = 0;
  for (auto& upload : uploads) {
    absl::Status status = upload.get();
    if (status.ok()) continue;
    // One bad file does not stop the others, but no server does.
    const bool no_server = absl::IsUnavailable(status) || absl::IsUnauthenticated(status);
    if (uploads.size() == 1 || (no_server && !follow)) return status;
    Tell(status.message());
    ++failures;
  }
  if (failures == 0) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(failures, " of ", uploads.size(), " files were not sent"));
}

}  // namespace

void AddSendCommand(Command& root) {
  Command command = root.Subcommand("send", "Send log files or journals to the server");
  auto arguments = std::make_shared<Arguments>();
  FileUploadOptions& upload = arguments->upload;
  v1::RunSettings& settings = upload.settings;
  command.Texts("FILE", arguments->files, "Log files, folders, journals, or - for standard input");
  command.Text("--run", upload.name, "The run's name; by default the file's, or its folder's");
  command.Flag("--continue", upload.continue_named, "Add to the run of that name, as a resume");
  command.Flag("--follow", upload.follow, "Keep sending as the file grows, until interrupted");
  command.Integer(
      "--batch", [&batch = arguments->batch](int64_t points) { batch = points; },
      "Points in a message");
  command.Flag("--json", arguments->json, "Print each response of the server as a line of JSON");
  AddServerFlags(command, arguments->server);
  AddReadFlags(command, upload.read);
  AddSettingsFlags(command, settings);
  command.Flag("--maximize", arguments->maximize, "A larger objective is better");
  command.Text(
      "--model", [&](const std::string& x) { settings.set_model(x); },
      "Runs of one group, model and data are siblings");
  command.Text(
      "--data", [&](const std::string& x) { settings.set_data(x); }, "The data set");
  command.Text(
      "--parent", [&](const std::string& x) { settings.mutable_pilot()->set_parent(x); },
      "For a pilot, the run that it branched from");
  command.Text(
      "--move", [&](const std::string& x) { settings.mutable_pilot()->set_move(x); },
      "For a pilot, the move that it tries");
  command.OnRun([arguments] { return Run(*arguments); });
}

}  // namespace optatlas
