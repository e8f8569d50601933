#include <fstream>
#include <map>
#include <memory>

#include "absl/strings/escaping.h"
#include "client/cli/advice_flags.h"
#include "client/cli/commands.h"
#include "client/cli/run_file.h"
#include "client/cli/server_flags.h"
#include "common/validate.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/report/curve.h"
#include "lib/report/report.h"
#include "lib/report/report_html.h"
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
  std::string html;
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

absl::Status WritePage(const std::string& path, v1::RunPage content) {
  v1::Page page;
  page.mutable_run()->Swap(&content);
  // Not WriteFile: this is meant to be passed around, and may be a pipe.
  std::ofstream file(path);
  file << PageHtml(page) << std::flush;
  return file ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot write " + path);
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
  ASSIGN_OR_RETURN(v1::Report report, MakeReport(run, request.options(), relatives));
  if (arguments.html.empty()) return report;

  v1::RunPage page = MakeRunPage(report, CurveOf(run.snapshot->blocks()));
  v1::Run& named = *page.mutable_run();
  named.set_name(RunNameOf(arguments.file));
  if (!ValidateText(named).ok()) named.set_name(absl::CHexEscape(named.name()));
  RETURN_IF_ERROR(WritePage(arguments.html, std::move(page)));
  return report;
}

absl::StatusOr<v1::RunPage> FetchPage(const Client& client, const std::string& name,
                                      const v1::Report& report) {
  v1::ReadTraceRequest request;
  request.set_run(name);
  CurveBuilder curve(report.trace().first_step(), report.trace().last_step());
  RETURN_IF_ERROR(client.ReadTrace(request, [&](const Point& point) { curve.Add(point); }));
  v1::RunPage page = MakeRunPage(report, curve.Curve());
  ASSIGN_OR_RETURN(*page.mutable_run(), client.GetRun(name));
  page.mutable_run()->clear_writers();
  ASSIGN_OR_RETURN(const auto audit, client.ListAuditRecords(name));
  for (int i = std::max(audit.records_size() - kPageAuditRecords, 0); i < audit.records_size();
       ++i) {
    *page.add_audit() = audit.records(i).notice();
  }
  return page;
}

absl::StatusOr<v1::Report> DiagnoseRun(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));
  ASSIGN_OR_RETURN(const v1::DiagnoseResponse response, client.Diagnose(arguments.request));
  if (!arguments.html.empty()) {
    ASSIGN_OR_RETURN(v1::RunPage page,
                     FetchPage(client, arguments.request.run(), response.report()));
    RETURN_IF_ERROR(WritePage(arguments.html, std::move(page)));
  }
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
  command.Text("--html", arguments->html, "Also write the run's page to this file");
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
