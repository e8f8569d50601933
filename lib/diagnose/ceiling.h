// Which ceiling binds, how firmly, and with what rate.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/diagnose/regime.h"
#include "lib/diagnose/templates.h"
#include "optatlas/v1/diagnosis.pb.h"
#include "optatlas/v1/settings.pb.h"

namespace optatlas::diagnosis {

// Everything but the reason and the target's text and `reached_step`. A label needs two of the
// three windows, no window in which another fits beside it, and the bootstrap's clear preference.
v1::Ceiling NameCeiling(const Regime& regime, const Clues& clues, const v1::RunSettings& settings,
                        std::optional<double> target, uint64_t seed);

}  // namespace optatlas::diagnosis
