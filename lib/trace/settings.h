#pragma once

#include "absl/status/status.h"
#include "optatlas/v1/settings.pb.h"

namespace optatlas {

// Replaces each field of `settings` that `update` sets.
void UpdateSettings(v1::RunSettings& settings, const v1::RunSettings& update);

// These name the offending field.
absl::Status ValidateSettings(const v1::RunSettings& settings);
absl::Status ValidateSchedule(const v1::Schedule& schedule);

}  // namespace optatlas
