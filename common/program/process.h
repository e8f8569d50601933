// Other programs, and signals to this one.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace optatlas {

// A running program. It is killed when this object goes, or the thread that started it.
class Process {
 public:
  struct Options {
    std::vector<std::string> environment;  // "NAME=value", over this process's own.
    // Files for its standard streams. Without them it shares this process's output.
    Path input = "/dev/null";
    Path output;
    Path errors;
  };

  // The first argument is the program's path.
  static absl::StatusOr<std::unique_ptr<Process>> Start(const std::vector<std::string>& arguments,
                                                        const Options& options);
  ~Process();

  pid_t pid() const { return pid_; }
  void Signal(int signal);
  bool Running();

  // The exit code, or 128 plus the signal that ended it.
  int Wait();

 private:
  explicit Process(pid_t pid) : pid_(pid) {}
  void Reap(int flags);

  pid_t pid_;
  int exit_code_ = -1;
};

// The folder of this program's own file.
Path ProgramFolder();

// Holds back SIGINT and SIGTERM, for WaitForStopSignal. Call it before there are threads.
void HoldStopSignals();
void WaitForStopSignal();
// Whether one has been held back.
bool StopSignalled();

}  // namespace optatlas
