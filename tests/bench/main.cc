#include "common/program/command.h"
#include "tests/bench/bench.h"

int main(int argc, char** argv) {
  int64_t points = 10'000;
  std::string database;
  optatlas::LoadOptions load;
  return optatlas::Command::Main(
      argc, argv, "optatlas-bench", "Run by ./dev bench.", [&](optatlas::Command& root) {
        optatlas::Command library = root.Subcommand("library", "Time the library in process");
        library.Integer(
            "--points", [&](int64_t x) { points = x; }, "The run's length");
        library.OnRun([&] { return optatlas::BenchLibrary(points); });

        root.Subcommand("idle-server", "Take streams and do nothing").OnRun(optatlas::ServeIdly);

        optatlas::Command sqlite = root.Subcommand("sqlite", "Time SQLite alone");
        sqlite.Text("FILE", database, "A new database");
        sqlite.Integer(
            "--batch", [&](int64_t x) { load.batch = x; }, "Steps in a blob");
        sqlite.OnRun([&] { return optatlas::BenchSqlite(database, load.batch); });

        optatlas::Command command = root.Subcommand("load", "Stream to a server");
        command.Text("VALUES", load.values_file, "A file of float32 values");
        command.Text("--prefix", load.prefix, "Begins each run's name");
        for (const auto& [flag, value] : {std::pair("--runs", &load.runs),
                                          {"--ranks", &load.ranks},
                                          {"--steps", &load.steps},
                                          {"--batch", &load.batch}}) {
          command.Integer(
              flag, [value = value](int64_t x) { *value = x; }, "");
        }
        command.Real(
            "--rate", [&](double x) { load.rate = x; }, "Steps a second on each stream");
        command.Flag("--probe", load.probe, "Also time events and queries");
        command.OnRun([&] { return optatlas::GenerateLoad(load); });
      });
}
