#include <cstdio>
#include <memory>

#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/interrupt.h"
#include "client/cli/server_flags.h"
#include "client/cli/server_text.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

// A notifier that hangs must not silence the notices after it.
constexpr absl::Duration kLongestCommand = absl::Seconds(60);

struct Arguments {
  ClientOptions server;
  v1::WatchRequest request;
  std::string command;
  bool all = false;
  bool json = false;
};

// Whether someone should be told, rather than only be able to look it up.
bool IsTrouble(const v1::Notice& notice) {
  switch (notice.kind()) {
    case v1::NOTICE_EVENT_RAISED:
    case v1::NOTICE_DIRECTIVE:
      return true;
    case v1::NOTICE_EVENT_UPDATED:
      return notice.event().outcome() == v1::OUTCOME_NOT_RECOVERING;
    case v1::NOTICE_MOVE_JUDGED:
      return notice.outcome().harmful();
    case v1::NOTICE_STATUS_CHANGED:
      return notice.status() == v1::RUN_STALLED || notice.status() == v1::RUN_FAILED;
    default:
      return false;
  }
}

// The notice goes in variables, so that no text in it is ever read as part of the command.
absl::Status Notify(const std::string& command, const v1::Notice& notice,
                    const std::stop_token& stop) {
  const Process::Options options{
      .environment = {"OPTATLAS_RUN=" + notice.run_name(),
                      "OPTATLAS_KIND=" + ShortName(v1::NoticeKind_Name(notice.kind())),
                      absl::StrCat("OPTATLAS_STEP=", notice.step()),
                      "OPTATLAS_TEXT=" + Printable(notice.text()),
                      "OPTATLAS_NOTICE=" + ToJson(notice, JsonLayout::kOneLine)}};
  ASSIGN_OR_RETURN(const auto process, Process::Start({"/bin/sh", "-c", command}, options));
  const absl::Duration pause = absl::Milliseconds(10);
  for (absl::Duration waited; process->Running(); waited += pause) {
    if (waited > kLongestCommand) return absl::DeadlineExceededError("it took over a minute");
    if (!SleepFor(pause, stop)) return absl::OkStatus();
  }
  const int code = process->Wait();
  return code == 0 ? absl::OkStatus() : absl::AbortedError(absl::StrCat("it exited with ", code));
}

absl::Status Run(const Arguments& arguments) {
  const Interrupt interrupt;
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));
  const auto take = [&](const v1::Notice& notice) {
    Print(arguments.json ? ToJson(notice, JsonLayout::kOneLine) : NoticeText(notice));
    std::fflush(stdout);
    if (arguments.command.empty() || !(arguments.all || IsTrouble(notice))) return;
    if (const absl::Status run = Notify(arguments.command, notice, interrupt.token()); !run.ok()) {
      Tell(absl::StrCat("the --exec command failed: ", run.message()));
    }
  };
  return client.Watch(
      arguments.request, take,
      [](const absl::Status&) { Tell("lost the server; waiting for it to return"); },
      interrupt.token());
}

}  // namespace

void AddWatchCommand(Command& root) {
  Command command = root.Subcommand("watch", "Print events and advice as they happen");
  auto arguments = std::make_shared<Arguments>();
  v1::WatchRequest& request = arguments->request;
  command.Text("--run", *request.mutable_run(), "Only this run; by default all");
  command.Integer(
      "--after", [&](int64_t id) { request.set_after_notice(std::max<int64_t>(id, 0)); },
      "Begin after this audit record; 0 for the whole history");
  command.Text(
      "--exec", arguments->command,
      "A shell command to run on trouble, with OPTATLAS_RUN, _KIND, _STEP, _TEXT and _NOTICE set");
  command.Flag("--all", arguments->all, "Run the command for every notice");
  command.Flag("--json", arguments->json, "Print each notice as a line of JSON");
  AddServerFlags(command, arguments->server);
  command.OnRun([arguments] { return Run(*arguments); });
}

}  // namespace optatlas
