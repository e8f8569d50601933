#include <algorithm>
#include <memory>

#include "client/cli/commands.h"
#include "client/cli/csv_export.h"
#include "client/cli/run_file.h"
#include "client/cli/server_flags.h"
#include "common/limits.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

struct Arguments {
  std::string file;
  ReadOptions read;
  ClientOptions server;
  v1::ReadTraceRequest request;
  bool all_attempts = false;
};

absl::Status Run(const Arguments& arguments) {
  RETURN_IF_ERROR(RequireFileOrRun(arguments.file, arguments.request.run()));
  CsvExport csv(arguments.all_attempts);
  const auto add = [&](const Point& point) { csv.Add(point); };
  if (arguments.file.empty()) {
    ASSIGN_OR_RETURN(const Client client, Client::Connect(arguments.server));
    v1::ReadTraceRequest request = arguments.request;
    request.set_all_attempts(arguments.all_attempts);
    RETURN_IF_ERROR(client.ReadTrace(request, add));
  } else {
    RETURN_IF_ERROR(ReadPoints(arguments.file, arguments.read, add));
  }
  return csv.WriteTo(stdout);
}

}  // namespace

void AddExportCommand(Command& root) {
  Command command = root.Subcommand("export", "Print a run as CSV, as optatlas understands it");
  auto arguments = std::make_shared<Arguments>();
  command.Text("FILE", arguments->file, "A log file, a folder, or - for standard input");
  v1::ReadTraceRequest& request = arguments->request;
  command.Text("--run", *request.mutable_run(), "A run on the server, instead of a file");
  command.Integer(
      "--rank",
      [&](int64_t rank) {
        request.set_rank(static_cast<int32_t>(std::clamp<int64_t>(rank, -1, kMaxRanks)));
      },
      "With --run, one rank's own points instead of the merged ones");
  AddServerFlags(command, arguments->server);
  AddReadFlags(command, arguments->read);
  command.Flag("--all-attempts", arguments->all_attempts, "Keep points that a resume superseded");
  command.OnRun([arguments] { return Run(*arguments); });
}

}  // namespace optatlas
