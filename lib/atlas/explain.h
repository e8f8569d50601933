#pragma once

#include "lib/trace/run_view.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// Fills in what the trajectory shows of the geometry. `report` already has its ceiling.
void ProbeGeometry(const RunView& run, const v1::ReportOptions& options, v1::Report& report);

// Adds the theory behind the moves of `report`, once they are ranked. ProbeGeometry comes first.
void ExplainMoves(const RunView& run, v1::Report& report);

}  // namespace optatlas
