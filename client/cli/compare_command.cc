#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/cli/commands.h"
#include "client/cli/run_file.h"
#include "client/cli/server_flags.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/diagnose/compare.h"
#include "lib/report/compare_text.h"

namespace optatlas {
namespace {

struct Arguments {
  std::vector<std::string> files;
  ReadOptions read;
  std::vector<std::string> runs;
  ClientOptions server;
  std::string axis = "steps";
  v1::CompareOptions options;
  bool json = false;
};

absl::StatusOr<v1::Comparison> CompareFiles(const Arguments& arguments) {
  std::vector<RunView> runs;
  for (const std::string& path : arguments.files) {
    ASSIGN_OR_RETURN(RunView run, LoadRunFile(path, arguments.read));
    const auto same_name = [&](const std::string& other) { return RunNameOf(other) == run.name; };
    if (std::count_if(arguments.files.begin(), arguments.files.end(), same_name) > 1) {
      run.name = path;
    }
    runs.push_back(std::move(run));
  }
  return CompareRuns(runs, arguments.options);
}

absl::StatusOr<v1::Comparison> CompareOnServer(const Arguments& arguments) {
  v1::CompareRequest request;
  request.mutable_runs()->Add(arguments.runs.begin(), arguments.runs.end());
  *request.mutable_options() = arguments.options;
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));
  return client.Compare(request);
}

absl::Status Run(Arguments& arguments) {
  v1::CompareAxis axis = v1::AXIS_STEPS;
  if (!v1::CompareAxis_Parse("AXIS_" + absl::AsciiStrToUpper(arguments.axis), &axis)) {
    return UsageError("--by needs steps, examples or seconds");
  }
  arguments.options.set_axis(axis);
  if (arguments.files.empty() == arguments.runs.empty() ||
      arguments.files.size() + arguments.runs.size() < 2) {
    return UsageError("give either two or more FILEs, or --run NAME two or more times");
  }
  ASSIGN_OR_RETURN(const v1::Comparison comparison,
                   arguments.files.empty() ? CompareOnServer(arguments) : CompareFiles(arguments));
  Print(arguments.json ? ToJson(comparison) : ComparisonText(comparison));
  return absl::OkStatus();
}

}  // namespace

void AddCompareCommand(Command& root) {
  Command command = root.Subcommand("compare", "Set runs side by side at equal effort");
  auto arguments = std::make_shared<Arguments>();
  v1::CompareOptions& options = arguments->options;
  command.Texts("FILE", arguments->files, "Two or more log files or folders");
  command.Texts("--run", arguments->runs, "A run on the server, instead of a file; repeatable");
  AddServerFlags(command, arguments->server);
  AddReadFlags(command, arguments->read);
  command.Text("--by", arguments->axis, "steps (the default), examples or seconds");
  command.Real(
      "--target", [&](double loss) { options.set_target(loss); },
      "A loss to reach; by default the lowest that every run has reached");
  command.Flag("--json", arguments->json, "Print the comparison as JSON");
  command.OnRun([arguments] { return Run(*arguments); });
}

}  // namespace optatlas
