#pragma once

#include <memory>

#include "server/ingest/recorder.h"
#include "server/metrics.h"
#include "server/options.h"
#include "server/reporter.h"
#include "server/scheduler.h"
#include "server/store/store.h"

namespace optatlas {

// The running server without its network: the store, and the threads that write to it and
// diagnose its runs.
class Core {
 public:
  static absl::StatusOr<std::unique_ptr<Core>> Start(const ServerOptions& options);
  ~Core() { Stop(); }

  // Commits what has arrived, and ends every stream.
  void Stop();

  const ServerOptions& options() const { return options_; }
  Metrics& metrics() { return metrics_; }
  Store& store() { return *store_; }
  Recorder& recorder() { return recorder_; }
  Reporter& reporter() { return reporter_; }

  // Diagnoses `run` with the default options, and makes that its standing.
  absl::Status Refresh(RunKey run);

 private:
  Core(ServerOptions options, std::unique_ptr<Store> store);

  const ServerOptions options_;
  Metrics metrics_;
  std::unique_ptr<Store> store_;
  Scheduler scheduler_;
  Recorder recorder_;
  Reporter reporter_;
};

}  // namespace optatlas
