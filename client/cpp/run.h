#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/cpp/client.h"

namespace optatlas {

struct RunOptions {
  std::string name;
  // Give an earlier run's id, saved with its checkpoint, to continue it. Ranks must share one.
  // Empty: a new run.
  std::string id;
  // Continue the latest run of this name instead, if there is one.
  bool continue_named = false;
  int rank = 0;
  int ranks = 1;  // How many report.
  // Tells this start of the job from others; see Open in stream.proto.
  std::string launch;
  v1::RunSettings settings;

  ClientOptions client;
  // Where journals are kept. Empty: OPTATLAS_DIR, or the user's state folder.
  std::string home;
  // For points that have not reached the journal yet. At 50 bytes each, over a million.
  size_t queue_bytes = size_t{64} << 20;
  // When the queue is full, Log waits rather than drop the point. For solvers that outrun the disk.
  bool blocking = false;
  // Told once of each kind of trouble, on any thread. By default it prints to standard error.
  std::function<void(const std::string&)> warn;
};

// Logs one process's part of a run. Records go to a journal on disk, and from there to the server,
// on threads of their own: a slow, dead or missing server costs the trainer nothing. Thread-safe,
// but of no use in a forked child.
//
//   auto run = Run::Start({.name = "my-run"});
//   for (...) (*run)->Log(step, {{v1::COLUMN_LOSS, loss}, {v1::COLUMN_LR, lr}});
//   (*run)->Finish();
class Run {
 public:
  // Fails for bad options or a journal that cannot be created, never over the server.
  static absl::StatusOr<std::unique_ptr<Run>> Start(RunOptions options);
  // Finishes the run, as failed if an exception is unwinding the stack.
  virtual ~Run() = default;

  // Adds the wall time if the point has none. Does no I/O.
  virtual void Log(Point point) = 0;
  void Log(int64_t step, std::initializer_list<std::pair<v1::Column, double>> values) {
    Log(Point(step, values));
  }

  virtual void MarkCheckpoint(int64_t step, const std::string& path) = 0;
  virtual void WithdrawCheckpoint(int64_t step, const std::string& path) = 0;
  // `move` takes effect after `step`. Give the directive's id if it followed one.
  virtual void MarkMove(int64_t step, const std::string& move, uint64_t directive_id = 0) = 0;
  virtual void Update(const v1::RunSettings& settings) = 0;

  // The events and advice that have come since the last call; at most the latest thousand.
  virtual std::vector<v1::Notice> TakeNotices() = 0;
  // A move to apply now, which is one of settings.armed_moves. Each is given once, and only to rank
  // 0, which must pass it on to the others. Answer it with MarkMove.
  virtual std::optional<v1::Notice> TakeDirective() = 0;

  // Waits until the server has committed everything logged so far.
  virtual absl::Status Flush(absl::Duration timeout = absl::Seconds(30)) = 0;
  // Flushes, and asks the server for a report.
  virtual absl::StatusOr<v1::Report> Diagnose(const v1::ReportOptions& options = {}) = 0;

  // Ends the run; later records are ignored. On an error, what the server lacks stays in the
  // journal, and the next run on this machine delivers it.
  virtual absl::Status Finish(v1::RunStatus status = v1::RUN_FINISHED,
                              absl::Duration timeout = absl::Seconds(5)) = 0;

  // Those that were asked for, until the server has answered with its own.
  virtual std::string id() const = 0;
  virtual std::string name() const = 0;
  // Points that found the queue full.
  virtual uint64_t dropped() const = 0;
};

}  // namespace optatlas
