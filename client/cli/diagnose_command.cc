#include <memory>

#include "client/cli/advice_flags.h"
#include "client/cli/commands.h"
#include "client/cli/run_file.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/report/report.h"
#include "lib/report/report_text.h"

namespace optatlas {
namespace {

struct Arguments {
  std::string file;
  ReadOptions read;
  v1::ReportOptions options;
  AdviceFlags advice;
  std::vector<std::string> siblings;
  std::vector<std::string> pilots;
  bool json = false;
};

absl::StatusOr<Relatives> LoadRelatives(const Arguments& arguments) {
  Relatives relatives;
  for (const std::string& path : arguments.siblings) {
    ASSIGN_OR_RETURN(relatives.siblings.emplace_back(), LoadRunFile(path, arguments.read));
  }
  for (const std::string& pilot : arguments.pilots) {
    const size_t equals = pilot.find('=');
    if (equals == std::string::npos) return UsageError("--pilot needs MOVE=FILE");
    ASSIGN_OR_RETURN(RunView run, LoadRunFile(pilot.substr(equals + 1), arguments.read));
    run.settings.mutable_pilot()->set_move(pilot.substr(0, equals));
    relatives.pilots.push_back(std::move(run));
  }
  return relatives;
}

absl::Status Run(Arguments& arguments) {
  RETURN_IF_ERROR(arguments.advice.Apply(arguments.options));
  ASSIGN_OR_RETURN(RunView run, LoadRunFile(arguments.file, arguments.read));
  ASSIGN_OR_RETURN(const Relatives relatives, LoadRelatives(arguments));
  ASSIGN_OR_RETURN(const v1::Report report,
                   MakeReport(std::move(run), arguments.options, relatives));
  Print(arguments.json ? ToJson(report) : ReportText(report));
  return absl::OkStatus();
}

}  // namespace

void AddDiagnoseCommand(Command& root) {
  Command command = root.Subcommand("diagnose", "Say what limits a run, and what to do");
  auto arguments = std::make_shared<Arguments>();
  v1::ReportOptions& options = arguments->options;
  command.Text("FILE", arguments->file, "A log file, a folder, or - for standard input");
  AddReadFlags(command, arguments->read);
  AddSettingsFlags(command, *options.mutable_settings());
  command.Real(
      "--target", [&](double loss) { options.set_target(loss); }, "A loss to reach");
  command.Flag("--json", arguments->json, "Print the whole report as JSON");
  arguments->advice.AddTo(command);
  command.Texts("--sibling", arguments->siblings, "Another run of the same model; repeatable");
  command.Texts("--pilot", arguments->pilots, "MOVE=FILE, a short trial of a move; repeatable");
  command.OnRun([arguments] { return Run(*arguments); });
}

}  // namespace optatlas
