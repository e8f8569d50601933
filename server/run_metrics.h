// The series that describe runs. They are read from the database at each scrape, so they outlast a
// restart and leave nothing behind in memory. docs/monitoring.md lists them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/options.h"
#include "server/store/database.h"

namespace prometheus {
struct MetricFamily;
}

namespace optatlas {

absl::Status AddRunMetrics(Database& database, const ExportOptions& options, absl::Time now,
                           std::vector<prometheus::MetricFamily>& families);

}  // namespace optatlas
