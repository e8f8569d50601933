// The measurements that need C++. Each prints "name value" lines for bench.py.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace optatlas {

// Of this thread.
double CpuSeconds(absl::FunctionRef<void()> work);

// The detectors for each point, a report on `points` points, and Run::Log, all in CPU time.
absl::Status BenchLibrary(int64_t points);

// Takes streams on a free port, and does nothing with them. Its address is where a server's is.
absl::Status ServeIdly();

// Durable commits of an indexed blob for each of 100 runs, each the size of `batch` steps.
absl::Status BenchSqlite(const std::string& path, int64_t batch);

struct LoadOptions {
  // float32 values, five for each step of each stream, stream after stream. They are used again
  // from the start when they run out.
  std::string values_file;
  std::string prefix = "run";
  int64_t runs = 1;
  int64_t ranks = 1;
  int64_t steps = 1;
  int64_t batch = 1;  // Steps a message; 0 to keep the pace that the server asks for.
  double rate = 0;    // Steps a second on each stream; 0 for as many as the server takes.
  // Meanwhile, time queries, and how long a bad point takes to become an event.
  bool probe = false;
};

// Streams to the server that the environment names, over a connection for each stream.
absl::Status GenerateLoad(const LoadOptions& options);

}  // namespace optatlas
