#pragma once

#include <stdexcept>
#include <utility>

#include "absl/status/statusor.h"

namespace optatlas {

// These end the test, or its thread, on an error.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace optatlas
