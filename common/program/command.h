// The command line, behind a small face so that only one file compiles CLI11.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace CLI {
class App;
}

namespace optatlas {

// A command or subcommand under construction. A name without dashes is a positional argument.
// Variables must outlive the parse: keep them in a shared_ptr that the action captures.
class Command {
 public:
  using Action = std::function<absl::Status()>;

  // Parses the arguments for the commands that `define` adds, runs the chosen one, and returns
  // the exit code: 0 done, 1 failed, 2 wrong usage.
  static int Main(int argc, char** argv, const std::string& name, const std::string& description,
                  const std::function<void(Command&)>& define);

  Command Subcommand(const std::string& name, const std::string& help);

  void Flag(const std::string& name, bool& value, const std::string& help);
  void Text(const std::string& name, std::string& value, const std::string& help);
  // An option that may be repeated, or any number of positional arguments.
  void Texts(const std::string& name, std::vector<std::string>& values, const std::string& help);

  // These call `set` only if the option is given.
  void Text(const std::string& name, const std::function<void(const std::string&)>& set,
            const std::string& help);
  void Real(const std::string& name, const std::function<void(double)>& set,
            const std::string& help);
  void Integer(const std::string& name, const std::function<void(int64_t)>& set,
               const std::string& help);

  void OnRun(Action action);

 private:
  Command(CLI::App& app, Action& chosen) : app_(app), chosen_(chosen) {}

  CLI::App& app_;
  Action& chosen_;
};

// An error in how the command was typed, which exits with 2.
absl::Status UsageError(absl::string_view message);

// Exits with 1 and no message, for a command whose output has already said what is wrong.
inline absl::Status QuietFailure() { return absl::UnknownError(""); }

// Writes to standard output. Users' text in it cannot drive the terminal.
void Print(absl::string_view text);

// Writes a line to standard error, likewise.
void Tell(absl::string_view message);

}  // namespace optatlas
