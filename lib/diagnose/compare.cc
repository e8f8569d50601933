#include "lib/diagnose/compare.h"

namespace optatlas {

absl::StatusOr<v1::Comparison> CompareRuns(std::span<const RunView>, const v1::CompareOptions&) {
  return absl::UnimplementedError("compare");
}

}  // namespace optatlas
