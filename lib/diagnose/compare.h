#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/compare.pb.h"

namespace optatlas {

// Sets two or more runs side by side at equal effort. Fails if a run has no points, or does not log
// what the axis needs.
absl::StatusOr<v1::Comparison> CompareRuns(std::span<const RunView> runs,
                                           const v1::CompareOptions& options);

// A number of steps, examples or seconds.
std::string PositionText(double position);

}  // namespace optatlas
