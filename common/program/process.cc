#include "common/program/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/match.h"

namespace optatlas {
namespace {

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

std::vector<char*> Pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size());
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  return pointers;
}

void Redirect(const Path& path, int flags, int fd) {
  if (!path.empty() && dup2(open(path.c_str(), flags | O_CLOEXEC, 0600), fd) < 0) _exit(127);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Process>> Process::Start(const std::vector<std::string>& arguments,
                                                        const Options& options) {
  if (access(arguments[0].c_str(), X_OK) != 0) {
    return absl::ErrnoToStatus(errno, "cannot run " + arguments[0]);
  }
  std::vector<char*> argv = Pointers(arguments), environment = Pointers(options.environment);
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const auto replaces = [&](absl::string_view own) {
      return absl::StartsWith(*inherited, own.substr(0, own.find('=') + 1));
    };
    if (std::none_of(options.environment.begin(), options.environment.end(), replaces)) {
      environment.push_back(*inherited);
    }
  }
  argv.push_back(nullptr);
  environment.push_back(nullptr);
  const sigset_t signals = StopSignals();

  const pid_t pid = fork();
  if (pid < 0) return absl::ErrnoToStatus(errno, "cannot start " + arguments[0]);
  if (pid > 0) return std::unique_ptr<Process>(new Process(pid));
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  Redirect(options.input, O_RDONLY, STDIN_FILENO);
  Redirect(options.output, O_WRONLY | O_CREAT | O_APPEND, STDOUT_FILENO);
  Redirect(options.errors, O_WRONLY | O_CREAT | O_APPEND, STDERR_FILENO);
  execve(argv[0], argv.data(), environment.data());
  _exit(127);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
}

void Process::Signal(int signal) {
  if (Running()) kill(pid_, signal);
}

void Process::Reap(int flags) {
  int status = 0;
  if (exit_code_ >= 0 || TEMP_FAILURE_RETRY(waitpid(pid_, &status, flags)) == 0) return;
  exit_code_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool Process::Running() {
  Reap(WNOHANG);
  return exit_code_ < 0;
}

int Process::Wait() {
  Reap(0);
  return exit_code_;
}

Path ProgramFolder() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
}

void HoldStopSignals() {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void WaitForStopSignal() {
  const sigset_t signals = StopSignals();
  int signal = 0;
  sigwait(&signals, &signal);
}

bool StopSignalled() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

}  // namespace optatlas
