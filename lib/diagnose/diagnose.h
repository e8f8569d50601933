#pragma once

#include "lib/trace/run_view.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// Fills in the ceiling and the progress of `report`. The run has at least one training point.
void Diagnose(const RunView& run, const v1::ReportOptions& options, v1::Report& report);

}  // namespace optatlas
