#include <map>
#include <memory>

#include "client/cli/advice_flags.h"
#include "client/cli/commands.h"
#include "client/cli/run_file.h"
#include "client/cli/server_flags.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/report/report.h"
#include "lib/report/report_text.h"
#include "lib/trace/settings.h"

namespace optatlas {
namespace {

struct Arguments {
  std::string file;
  ReadOptions read;
  ClientOptions server;
  v1::DiagnoseRequest request;  // For a file, its siblings and pilots are files too.
  AdviceFlags advice;
  std::vector<std::string> siblings;
  std::vector<std::string> pilots;
  bool finished = false;
  bool json = false;
};

absl::Status CompleteRequest(Arguments& arguments) {
  v1::DiagnoseRequest& request = arguments.request;
  RETURN_IF_ERROR(RequireFileOrRun(arguments.file, request.run()));
  RETURN_IF_ERROR(arguments.advice.Apply(*request.mutable_options()));
  if (const absl::Status valid = ValidateSettings(request.options().settings()); !valid.ok()) {
    return UsageError(valid.message());
  }
  request.mutable_options()->set_finished(arguments.finished);
  request.mutable_siblings()->Add(arguments.siblings.begin(), arguments.siblings.end());
  for (const std::string& pilot : arguments.pilots) {
    const size_t equals = pilot.find('=');
    if (equals == 0 || equals == std::string::npos ||
        !request.mutable_pilots()
             ->insert({pilot.substr(0, equals), pilot.substr(equals + 1)})
             .second) {
      return UsageError("--pilot needs MOVE=FILE, once for each move");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Report> DiagnoseFile(const Arguments& arguments) {
  const v1::DiagnoseRequest& request = arguments.request;
  ASSIGN_OR_RETURN(RunView run, LoadRunFile(arguments.file, arguments.read));
  Relatives relatives;
  for (const std::string& path : request.siblings()) {
    ASSIGN_OR_RETURN(relatives.siblings.emplace_back(), LoadRunFile(path, arguments.read));
  }
  // In the order in which the server takes them.
  for (const auto& [move, path] :
       std::map<std::string, std::string>(request.pilots().begin(), request.pilots().end())) {
    ASSIGN_OR_RETURN(relatives.pilots.emplace_back(), LoadRunFile(path, arguments.read));
    relatives.pilots.back().settings.mutable_pilot()->set_move(move);
  }
  return MakeReport(std::move(run), request.options(), relatives);
}

absl::StatusOr<v1::Report> DiagnoseRun(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));
  ASSIGN_OR_RETURN(const v1::DiagnoseResponse response, client.Diagnose(arguments.request));
  return response.report();
}

absl::Status Run(Arguments& arguments) {
  RETURN_IF_ERROR(CompleteRequest(arguments));
  ASSIGN_OR_RETURN(const v1::Report report,
                   arguments.file.empty() ? DiagnoseRun(arguments) : DiagnoseFile(arguments));
  Print(arguments.json ? ToJson(report) : ReportText(report));
  return absl::OkStatus();
}

}  // namespace

void AddDiagnoseCommand(Command& root) {
  Command command = root.Subcommand("diagnose", "Say what limits a run, and what to do");
  auto arguments = std::make_shared<Arguments>();
  v1::ReportOptions& options = *arguments->request.mutable_options();
  command.Text("FILE", arguments->file, "A log file, a folder, or - for standard input");
  command.Text("--run", *arguments->request.mutable_run(),
               "A run on the server, instead of a file");
  command.Flag("--json", arguments->json, "Print the whole report as JSON");
  AddServerFlags(command, arguments->server);
  AddReadFlags(command, arguments->read);
  AddSettingsFlags(command, *options.mutable_settings());
  command.Real(
      "--target", [&](double loss) { options.set_target(loss); }, "A loss to reach");
  command.Flag("--finished", arguments->finished, "The run is over: advise on the next one");
  arguments->advice.AddTo(command);
  command.Texts("--sibling", arguments->siblings,
                "Another run of the same model: a file or, with --run, a name; repeatable");
  command.Texts("--pilot", arguments->pilots,
                "MOVE=FILE or, with --run, MOVE=NAME: a short trial of a move; repeatable");
  command.OnRun([arguments] { return Run(*arguments); });
}

}  // namespace optatlas
