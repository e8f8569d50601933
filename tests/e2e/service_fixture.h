// The real programs, on loopback, in a folder of the test's own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/cpp/run.h"
#include "common/program/server_process.h"
#include "gmock/gmock.h"
#include "tests/service_support/traffic.h"
#include "tests/support/status.h"

namespace optatlas {

struct Finished {
  int code = 0;
  std::string output;
  std::string errors;
};

class ServiceTest : public testing::Test {
 protected:
  static Path Program(const char* name) { return Path(OPTATLAS_BIN_DIR) / name; }

  // On the same address as before, if there was one.
  void StartServer(std::vector<std::string> flags = {});
  // Returns its exit code.
  int StopServer(int signal);

  // `arguments` begin with the name of one of the two programs.
  std::unique_ptr<Process> Spawn(std::vector<std::string> arguments, const std::string& output,
                                 const Path& input = "/dev/null");
  Finished Execute(const std::vector<std::string>& arguments, const Path& input = "/dev/null");
  // Runs `optatlas`, which must succeed, and returns what it printed.
  std::string Optatlas(std::vector<std::string> arguments);

  Client Connect() const;
  RunOptions Options(const std::string& name) const;
  std::vector<Point> Trace(const std::string& run) const;
  std::vector<v1::Notice> Audited(const std::string& run, v1::NoticeKind kind) const;
  std::vector<Path> Journals() const;

  // Writes `points` as CSV under the test's folder.
  std::string WriteCsv(const std::string& name, const std::vector<Point>& points) const;
  Path In(const std::string& name) const { return home_.path() / name; }

  ScratchFolder home_ = Must(ScratchFolder::Create());
  ServerProcess server_;
  std::vector<std::string> environment_;  // For the programs, besides the folder and the address.
};

}  // namespace optatlas
