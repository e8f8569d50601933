// Runs for tests to analyse.
#pragma once

#include <functional>
#include <span>

#include "lib/trace/run_view.h"

namespace optatlas {

RunView ViewOf(std::span<const Point> points, const v1::RunSettings& settings = {});

// Steps 1 to `steps`, with only a loss.
std::vector<Point> LossCurve(int64_t steps, const std::function<double(double step)>& loss);

}  // namespace optatlas
