#pragma once

#include "absl/status/statusor.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// Answers every question about `run`. The same arguments always give the same report.
// FailedPrecondition if the run has no training point; InvalidArgument for bad options.
absl::StatusOr<v1::Report> MakeReport(RunView run, const v1::ReportOptions& options = {},
                                      const Relatives& relatives = {});

}  // namespace optatlas
