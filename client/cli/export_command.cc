#include <memory>

#include "client/cli/commands.h"
#include "client/cli/csv_export.h"
#include "client/cli/run_file.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

struct Arguments {
  std::string file;
  ReadOptions read;
  bool all_attempts = false;
};

absl::Status Run(const Arguments& arguments) {
  CsvExport csv(arguments.all_attempts);
  ASSIGN_OR_RETURN(const auto reader, TraceReader::Open(arguments.file, arguments.read));
  RETURN_IF_ERROR(ReadAll(*reader, [&](const Point& point) { csv.Add(point); }));
  return csv.WriteTo(stdout);
}

}  // namespace

void AddExportCommand(Command& root) {
  Command command = root.Subcommand("export", "Print a run as CSV, as optatlas understands it");
  auto arguments = std::make_shared<Arguments>();
  command.Text("FILE", arguments->file, "A log file, a folder, or - for standard input");
  AddReadFlags(command, arguments->read);
  command.Flag("--all-attempts", arguments->all_attempts, "Keep points that a resume superseded");
  command.OnRun([arguments] { return Run(*arguments); });
}

}  // namespace optatlas
