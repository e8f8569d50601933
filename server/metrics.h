#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/options.h"
#include "server/store/store.h"

namespace optatlas {

// What the server exports to Prometheus. Thread-safe.
class Metrics {
 public:
  enum class Gauge {
    kStreams,
    kWatchers,
    kResidentRuns,
    kIngestQueueBytes,
    kDiagnosisQueue,
    kHealthy
  };
  // Ingest runs from a message's arrival to its commit.
  enum class Timer { kIngest, kCommit, kBackgroundDiagnosis, kQueryDiagnosis };
  enum class Rejection { kBadRecord, kBadStream, kLimit, kToken, kStorage };

  Metrics();
  ~Metrics();

  void Set(Gauge gauge, double value);
  void Observe(Timer timer, absl::Duration duration);
  void Count(Rejection rejection);
  void CountRecords(uint64_t committed);
  void CountAuditRecords(uint64_t committed);

  // The text format: the service's own series, and those of the runs in `store`.
  absl::StatusOr<std::string> Scrape(Store& store, absl::Time now,
                                     const ExportOptions& options = {});

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace optatlas
