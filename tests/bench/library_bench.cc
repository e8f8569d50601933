#include <array>
#include <cstdio>
#include <ctime>
#include <memory>
#include <mutex>
#include <vector>

#include "client/cpp/run.h"
#include "common/program/server_process.h"
#include "lib/base/branchless.h"
#include "lib/base/status.h"
#include "lib/report/report.h"
#include "lib/report/run_state.h"
#include "lib/stats/random.h"
#include "lib/stats/summary.h"
#include "tests/bench/bench.h"

namespace optatlas {
namespace {

// Passes on a noisy descent in slices that stay in the cache, as batches from a stream do.
void ForEachSlice(int64_t points, absl::FunctionRef<void(const std::vector<Point>&)> take) {
  constexpr size_t kSlice = 1000;
  Random random(points);
  std::vector<Point> slice;
  for (int64_t step = 1; step <= points; ++step) {
    const double progress = static_cast<double>(step) / static_cast<double>(points);
    slice.push_back(
        Point(step, {{v1::COLUMN_LOSS, 2 + 8 * std::pow(step, -0.3) + 0.05 * random.Normal()},
                     {v1::COLUMN_LR, 3e-4 * (1.1 + std::cos(3 * progress))},
                     {v1::COLUMN_BATCH_SIZE, 256},
                     {v1::COLUMN_GRAD_NORM, std::exp(0.1 * random.Normal())},
                     {v1::COLUMN_UPDATE_NORM, 0.01 * std::exp(0.1 * random.Normal())}}));
    if (slice.size() < kSlice && step < points) continue;
    take(slice);
    slice.clear();
  }
}

absl::StatusOr<double> LogSeconds() {
  constexpr int kCalls = 100'000;
  ASSIGN_OR_RETURN(const ScratchFolder home, ScratchFolder::Create());
  ASSIGN_OR_RETURN(const ServerProcess server,
                   ServerProcess::Start(ProgramFolder() / "optatlas-server", home.path()));
  ASSIGN_OR_RETURN(
      const auto run,
      Run::Start({.name = "log", .client = {server.address, server.token}, .home = home.path()}));
  std::vector<double> seconds;
  for (int64_t step = 0; seconds.size() < 9;) {
    seconds.push_back(CpuSeconds([&] {
      for (int i = 0; i < kCalls; ++i) {
        run->Log(++step, {{v1::COLUMN_LOSS, 1.0 / (i + 1)},
                          {v1::COLUMN_LR, 0.1},
                          {v1::COLUMN_GRAD_NORM, 1},
                          {v1::COLUMN_UPDATE_NORM, 2},
                          {v1::COLUMN_PARAM_NORM, 3}});
      }
    }));
    RETURN_IF_ERROR(run->Flush());
  }
  return Median(seconds) / kCalls;
}

// The least that logging from several threads can do.
double BareLogSeconds() {
  constexpr int kCalls = 1'000'000;
  std::mutex mutex;
  std::vector<std::array<double, 7>> queue(1000);
  const double seconds = CpuSeconds([&] {
    for (int i = 0; i < kCalls; ++i) {
      timespec now{};
      clock_gettime(CLOCK_REALTIME_COARSE, &now);
      const std::lock_guard lock(mutex);
      queue[i % 1000].fill(static_cast<double>(now.tv_nsec));
    }
  });
  return seconds / kCalls;
}

}  // namespace

double CpuSeconds(absl::FunctionRef<void()> work) {
  timespec start{}, end{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  work();
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
  return static_cast<double>(end.tv_sec - start.tv_sec) +
         1e-9 * static_cast<double>(end.tv_nsec - start.tv_nsec);
}

absl::Status BenchLibrary(int64_t points) {
  RunState state;
  Monitor monitor, loss_monitor;
  double detecting = 0, detecting_in_loss = 0, summing = 0, adding = 0;
  volatile double sum = 0;
  ForEachSlice(points, [&](const std::vector<Point>& slice) {
    detecting += CpuSeconds([&] {
      for (const Point& point : slice) monitor.Observe(point);
    });
    std::vector<Point> losses = slice;
    for (Point& point : losses) point.Keep(Bit(v1::COLUMN_LOSS));
    detecting_in_loss += CpuSeconds([&] {
      for (const Point& point : losses) loss_monitor.Observe(point);
    });
    // The least that a detector can do: one cumulative sum about a running mean.
    summing += CpuSeconds([&] {
      double mean = slice[0].loss(), excess = 0;
      for (const Point& point : slice) {
        mean += 0.01 * (point.loss() - mean);
        excess = PositivePart(excess + (point.loss() - mean - 0.01));
      }
      sum = excess;
    });
    adding += CpuSeconds([&] {
      for (const Point& point : slice) state.Add(point);
    });
  });
  v1::ReportOptions options;
  options.mutable_settings()->set_optimizer("adam");
  options.mutable_settings()->set_planned_steps(2 * points);
  absl::Status status;
  std::vector<double> reports(21);
  for (double& seconds : reports) {
    seconds = CpuSeconds([&] { status.Update(MakeReport(state.View(), options).status()); });
  }
  ASSIGN_OR_RETURN(const double logging, LogSeconds());
  const auto count = static_cast<double>(points);
  std::printf("drift_ns %g\nloss_drift_ns %g\nadd_ns %g\nreport_ms %g\nlog_ns %g\n",
              1e9 * detecting / count, 1e9 * detecting_in_loss / count, 1e9 * adding / count,
              1e3 * Median(reports), 1e9 * logging);
  std::printf("bare_sum_ns %g\nbare_log_ns %g\n", 1e9 * summing / count, 1e9 * BareLogSeconds());
  return status;
}

}  // namespace optatlas
