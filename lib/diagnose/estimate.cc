#include "lib/diagnose/estimate.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "lib/stats/summary.h"

namespace optatlas::diagnosis {
namespace {

int DigitsFor(double value, double resolution, int fewest) {
  constexpr double kMostDigits = 7;
  const double needed = std::ceil(std::log10(std::abs(value / resolution))) + 1;
  return std::isfinite(needed) ? static_cast<int>(std::clamp<double>(needed, fewest, kMostDigits))
                               : fewest;
}

}  // namespace

v1::Window WindowOf(std::span<const Block> blocks) {
  v1::Window window;
  window.set_first_step(blocks.front().first_step);
  window.set_last_step(blocks.back().last_step);
  return window;
}

v1::Estimate NormalEstimate(double value, double error) {
  v1::Estimate estimate;
  estimate.set_value(value);
  if (std::isfinite(error)) {
    estimate.set_low(value - kZ90 * error);
    estimate.set_high(value + kZ90 * error);
  }
  return estimate;
}

v1::Estimate BootstrapEstimate(double value, std::span<const double> resamples) {
  v1::Estimate estimate;
  estimate.set_value(value);
  if (!resamples.empty()) {
    estimate.set_low(std::min(value, Quantile(resamples, 0.05)));
    estimate.set_high(std::max(value, Quantile(resamples, 0.95)));
  }
  return estimate;
}

std::string LossText(double loss, double resolution) {
  return Number(loss, DigitsFor(loss, resolution, 4));
}

std::string EstimateText(const v1::Estimate& estimate, int digits) {
  if (!estimate.has_low() || !estimate.has_high()) return Number(estimate.value(), digits);
  digits = DigitsFor(estimate.value(), estimate.high() - estimate.low(), digits);
  const std::string value = Number(estimate.value(), digits);
  const std::string low = Number(estimate.low(), digits), high = Number(estimate.high(), digits);
  return low == high ? value : absl::StrCat(value, " (", low, " to ", high, ")");
}

std::string StepsText(double steps) {
  return steps < 1e12 ? Count(static_cast<int64_t>(std::ceil(std::max(steps, 0.0))))
                      : Number(steps, 1);
}

}  // namespace optatlas::diagnosis
