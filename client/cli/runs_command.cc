#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/server_flags.h"
#include "client/cli/server_text.h"
#include "lib/base/json.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

struct Arguments {
  ClientOptions server;
  std::string run;
  bool json = false;
};

absl::Status List(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));
  v1::ListRunsRequest request;
  request.set_group(arguments.server.group);
  ASSIGN_OR_RETURN(const v1::ListRunsResponse listed, client.ListRuns(request));
  Print(arguments.json ? ToJson(listed) : RunsText(listed, absl::Now()));
  return absl::OkStatus();
}

absl::Status Show(const Arguments& arguments) {
  if (arguments.run.empty()) return UsageError("name the run to show");
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));
  ASSIGN_OR_RETURN(const v1::Run run, client.GetRun(arguments.run));
  Print(ToJson(run));
  return absl::OkStatus();
}

absl::Status Delete(const Arguments& arguments) {
  if (arguments.run.empty()) return UsageError("name the run to delete");
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));
  ASSIGN_OR_RETURN(const v1::DeleteRunResponse deleted, client.DeleteRun(arguments.run));
  Print(absl::StrCat("Deleted run \"", arguments.run, "\"; audit record ", deleted.audit_id(),
                     " says so.\n"));
  return absl::OkStatus();
}

}  // namespace

void AddRunsCommand(Command& root) {
  Command runs = root.Subcommand("runs", "List the server's runs, or show or delete one");
  auto arguments = std::make_shared<Arguments>();
  runs.Flag("--json", arguments->json, "Print JSON");
  AddServerFlags(runs, arguments->server);
  runs.OnRun([arguments] { return List(*arguments); });

  const auto add = [&](const char* name, const char* help,
                       absl::Status (*action)(const Arguments&)) {
    Command command = runs.Subcommand(name, help);
    command.Text("NAME", arguments->run, "The run's name or id");
    AddServerFlags(command, arguments->server);
    command.OnRun([arguments, action] { return action(*arguments); });
  };
  add("show", "Print a run's state, settings and writers as JSON", Show);
  add("delete", "Erase a run's points and the bodies of its audit records", Delete);
}

}  // namespace optatlas
