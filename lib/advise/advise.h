#pragma once

#include "absl/status/statusor.h"
#include "lib/forecast/calibration.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// Fills in the forecast, moves, recommendation and guidance of `report`, which already has its
// ceiling, progress, events and probes. Fails only if `options` ask for something impossible.
absl::Status Advise(const RunView& run, const Relatives& relatives,
                    const v1::ReportOptions& options, v1::Report& report,
                    const Calibration& calibration = {});

}  // namespace optatlas
