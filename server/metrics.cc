#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <array>

#include "lib/base/build_id.h"
#include "lib/base/status.h"
#include "server/run_metrics.h"

namespace optatlas {

struct Metrics::Series {
  prometheus::Gauge* Gauge(const char* name, const char* help,
                           const prometheus::Labels& labels = {}) {
    return &prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels);
  }
  prometheus::Counter* Counter(const char* name, const char* help,
                               const prometheus::Labels& labels = {}) {
    return &prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels);
  }
  prometheus::Counter* Rejected(const char* reason) {
    return Counter("optatlas_rejections_total", "Records and calls refused.", {{"reason", reason}});
  }
  prometheus::Histogram* Timer(const char* name, const char* help,
                               const prometheus::Labels& labels = {}) {
    const prometheus::Histogram::BucketBoundaries seconds = {0.001, 0.0025, 0.005, 0.01, 0.025,
                                                             0.05,  0.1,    0.25,  1,    5};
    return &prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add(labels,
                                                                                      seconds);
  }
  prometheus::Histogram* Diagnosis(const char* trigger) {
    return Timer("optatlas_diagnosis_duration_seconds", "Time to make a report.",
                 {{"trigger", trigger}});
  }

  prometheus::Registry registry;
  // In the order of their enums.
  const std::array<prometheus::Gauge*, 6> gauges = {
      Gauge("optatlas_streams", "Open streams from writers."),
      Gauge("optatlas_watchers", "Open watch calls."),
      Gauge("optatlas_resident_runs", "Runs held in memory."),
      Gauge("optatlas_ingest_queue_bytes", "Received and not yet taken for a commit."),
      Gauge("optatlas_diagnosis_queue_runs", "Runs waiting for background diagnosis."),
      Gauge("optatlas_healthy", "1 while the database takes writes.")};
  const std::array<prometheus::Histogram*, 4> timers = {
      Timer("optatlas_ingest_duration_seconds", "From a message's arrival to its commit."),
      Timer("optatlas_commit_duration_seconds", "Time to make a group of writes durable."),
      Diagnosis("background"), Diagnosis("query")};
  const std::array<prometheus::Counter*, 5> rejections = {Rejected("bad_record"),
                                                          Rejected("bad_stream"), Rejected("limit"),
                                                          Rejected("token"), Rejected("storage")};
  prometheus::Counter* records = Counter("optatlas_records_total", "Records committed.");
  prometheus::Counter* audit_records =
      Counter("optatlas_audit_records_total", "Audit records committed.");
  prometheus::Gauge* size = Gauge("optatlas_database_size_bytes", "The database and its WAL.");
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {
  series_->Gauge("optatlas_build_info", "1, with the build as a label.", {{"build", BuildId()}})
      ->Set(1);
  series_->Gauge("process_start_time_seconds", "When the server started.")->SetToCurrentTime();
}
Metrics::~Metrics() = default;

void Metrics::Set(Gauge gauge, double value) {
  series_->gauges[static_cast<int>(gauge)]->Set(value);
}

void Metrics::Observe(Timer timer, absl::Duration duration) {
  series_->timers[static_cast<int>(timer)]->Observe(absl::ToDoubleSeconds(duration));
}

void Metrics::Count(Rejection rejection) {
  series_->rejections[static_cast<int>(rejection)]->Increment();
}

void Metrics::CountRecords(uint64_t committed) {
  series_->records->Increment(static_cast<double>(committed));
}

void Metrics::CountAuditRecords(uint64_t committed) {
  series_->audit_records->Increment(static_cast<double>(committed));
}

absl::StatusOr<std::string> Metrics::Scrape(Store& store, absl::Time now,
                                            const ExportOptions& options) {
  series_->size->Set(static_cast<double>(store.SizeOnDisk()));
  std::vector<prometheus::MetricFamily> families = series_->registry.Collect();

  ASSIGN_OR_RETURN(const Store::Reader reader, store.Read());
  RETURN_IF_ERROR(AddRunMetrics(*reader, options, now, families));
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace optatlas
