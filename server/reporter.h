#pragma once

#include <span>
#include <vector>

#include "optatlas/v1/service.pb.h"
#include "server/ingest/recorder.h"
#include "server/store/store.h"

namespace optatlas {

// Makes reports from stored runs, on the caller's thread. Thread-safe.
class Reporter {
 public:
  Reporter(Store& store, Recorder& recorder) : store_(store), recorder_(recorder) {}

  // The runs as they are now, from memory or else from their logs.
  absl::StatusOr<std::vector<PinnedRun>> Pin(Database& database, std::span<const StoredRun> runs);

  // Finds the run's siblings and pilots, and records nothing. `request.run` is not used.
  absl::StatusOr<Diagnosis> Diagnose(RunKey run, const v1::DiagnoseRequest& request = {});

  // Recomputes a record from the start of each log that it pins, using no saved state.
  absl::StatusOr<v1::Replay> Replay(uint64_t audit_id);

 private:
  Store& store_;
  Recorder& recorder_;
};

}  // namespace optatlas
