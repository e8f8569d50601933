#include <map>
#include <memory>

#include "absl/strings/str_cat.h"
#include "client/cli/advice_flags.h"
#include "client/cli/commands.h"
#include "client/cli/run_file.h"
#include "client/cli/server_flags.h"
#include "common/home.h"
#include "common/parallel.h"
#include "lib/advise/portfolio.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/forecast/plan.h"
#include "lib/report/portfolio_text.h"
#include "lib/report/report.h"
#include "lib/report/run_state.h"
#include "lib/trace/settings.h"

namespace optatlas {
namespace {

struct Arguments {
  std::vector<std::string> files;
  std::vector<std::string> finished;
  std::vector<std::string> stopped;
  std::vector<std::string> runs;
  ClientOptions client;
  ReadOptions read;
  v1::ReportOptions report;
  AdviceFlags advice;
  v1::PortfolioOptions options;
  bool maximize = false;
  bool independent = false;
  bool no_moves = false;
  bool json = false;
};

// Makes the forecast and the moves look ahead to `length`, in examples if the run counts them.
void PlanFor(double length, RunView& run) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  if (!blocks.empty() && blocks.back().examples > 0) {
    const Block& last = blocks.back();
    const auto step = static_cast<double>(last.last_step);
    length = step + (length - last.examples) /
                        (last.max_batch > 0 ? last.max_batch : last.examples / step);
  }
  if (length >= 1) run.settings.set_planned_steps(WholeSteps(length));
}

absl::StatusOr<v1::Contender> LoadContender(const std::string& path, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto reader, TraceReader::Open(path, arguments.read));
  RunState state;
  RETURN_IF_ERROR(ReadAll(*reader, [&](const Point& point) { state.Add(point); }));
  state.Update(reader->settings());
  state.Update(arguments.report.settings());
  RETURN_IF_ERROR(ValidateSettings(state.settings()));
  RunView run = state.View();
  run.name = RunNameOf(path);
  if (arguments.options.has_length()) PlanFor(arguments.options.length(), run);
  if (arguments.no_moves || state.last() == nullptr) return MakeContender(run, {});
  const absl::StatusOr<v1::Report> report = MakeReport(run, arguments.report);
  if (!report.ok()) {
    return absl::Status(report.status().code(),
                        absl::StrCat(path, ": ", report.status().message()));
  }
  return MakeContender(run, *report);
}

absl::StatusOr<v1::Portfolio> PlanForFiles(Arguments& arguments) {
  // Whoever says which runs have ended says that the others have not.
  arguments.options.set_live(!arguments.finished.empty() || !arguments.stopped.empty());
  // A pruner's trials log nothing but their objective.
  arguments.read.needs_loss = arguments.read.objective.empty();
  std::vector<std::string> paths;
  for (const auto* list : {&arguments.files, &arguments.finished, &arguments.stopped}) {
    paths.insert(paths.end(), list->begin(), list->end());
  }
  std::vector<v1::Contender> contenders(paths.size());
  RETURN_IF_ERROR(InParallel(paths.size(), [&](size_t i) -> absl::Status {
    ASSIGN_OR_RETURN(contenders[i], LoadContender(paths[i], arguments));
    const bool ended = i >= arguments.files.size();
    if (ended) contenders[i].set_ended(true);
    contenders[i].set_complete(ended && i < paths.size() - arguments.stopped.size());
    return absl::OkStatus();
  }));
  // Runs whose names clash go by their paths.
  std::map<std::string, int> uses;
  for (const v1::Contender& contender : contenders) ++uses[contender.name()];
  for (size_t i = 0; i < contenders.size(); ++i) {
    if (uses[contenders[i].name()] > 1) contenders[i].set_name(paths[i]);
  }
  return PlanPortfolio(contenders, arguments.options);
}

absl::StatusOr<v1::Portfolio> PlanOnServer(Arguments& arguments) {
  const v1::AdviceOptions& advice = arguments.report.advice();
  if (arguments.report.settings().ByteSizeLong() + advice.ByteSizeLong() > 0 ||
      !arguments.read.loss.empty() || !arguments.read.objective.empty()) {
    return UsageError(
        "columns, costs and other settings are flags only for files; a run on the server has its "
        "own");
  }
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.client));
  v1::PortfolioRequest request;
  request.mutable_runs()->Add(arguments.runs.begin(), arguments.runs.end());
  const bool named = !arguments.runs.empty() || !arguments.client.group.empty();
  request.set_group(named ? arguments.client.group : Environment("OPTATLAS_GROUP"));
  *request.mutable_options() = arguments.options;
  request.mutable_options()->set_live(true);
  return client.PlanPortfolio(request);
}

absl::Status Run(Arguments& arguments) {
  RETURN_IF_ERROR(arguments.advice.Apply(arguments.report));
  if (arguments.maximize) arguments.options.set_maximize(true);
  arguments.options.set_independent(arguments.independent);
  const bool files =
      !(arguments.files.empty() && arguments.finished.empty() && arguments.stopped.empty());
  if (files && !arguments.runs.empty()) return UsageError("give either files or --run NAME");
  ASSIGN_OR_RETURN(const v1::Portfolio portfolio,
                   files ? PlanForFiles(arguments) : PlanOnServer(arguments));
  Print(arguments.json ? ToJson(portfolio) : PortfolioText(portfolio));
  return absl::OkStatus();
}

}  // namespace

void AddPortfolioCommand(Command& root) {
  Command command =
      root.Subcommand("portfolio", "Say which runs of a sweep to stop, and which moves to fund");
  auto arguments = std::make_shared<Arguments>();
  v1::PortfolioOptions& options = arguments->options;
  command.Texts("FILE", arguments->files,
                "The runs' log files or folders; with none, the server's running runs");
  command.Texts("--run", arguments->runs, "A run on the server; repeatable");
  AddServerFlags(command, arguments->client);
  command.Real(
      "--budget", [&](double x) { options.set_budget(x); },
      "What the funded moves may cost in all");
  command.Real(
      "--length", [&](double x) { options.set_length(x); },
      "Every run's planned length: in examples if all log a batch size, and otherwise in steps");
  command.Flag("--maximize", arguments->maximize, "A larger objective is better");
  command.Real(
      "--stop-below", [&](double x) { options.set_stop_below(x); },
      "Stop one of n runs when its chance of winning is below this / n (0.25)");
  command.Flag("--independent", arguments->independent, "The runs are no sweep: stop none");
  command.Flag("--json", arguments->json, "Print the portfolio as JSON");
  command.Texts("--finished", arguments->finished,
                "The file of a run whose last value is final; repeatable");
  command.Texts("--stopped", arguments->stopped,
                "The file of a run that was stopped early; repeatable");
  command.Flag("--no-moves", arguments->no_moves,
               "For files: only judge the sweep, which is quicker");
  AddReadFlags(command, arguments->read);
  AddSettingsFlags(command, *arguments->report.mutable_settings());
  arguments->advice.AddTo(command);
  command.OnRun([arguments] { return Run(*arguments); });
}

}  // namespace optatlas
