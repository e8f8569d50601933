#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/compare.pb.h"

namespace optatlas {

absl::StatusOr<v1::Comparison> CompareRuns(std::span<const RunView> runs,
                                           const v1::CompareOptions& options);

}  // namespace optatlas
