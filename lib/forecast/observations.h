#pragma once

#include <span>
#include <vector>

#include "lib/forecast/curve_fit.h"

namespace optatlas {

// The variance of one point about the trend, from the second differences of `values`, each of
// which is a mean of so many `rows`. Spikes do not move it. 0 for fewer than three values.
double PointVariance(std::span<const double> values, std::span<const double> rows);

// The run without its opening transient, as a few dozen stretches in order. `positions` has one
// entry for each block. Stretches whose mean is not above `base` are left out.
std::vector<Observation> Observe(std::span<const Block> blocks, std::span<const Position> positions,
                                 double base);

}  // namespace optatlas
