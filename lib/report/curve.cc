#include "lib/report/curve.h"

#include <algorithm>
#include <cmath>

namespace optatlas {
namespace {

// Unsigned, because the difference of two steps may not fit in a step.
uint64_t Distance(int64_t from, int64_t to) {
  return static_cast<uint64_t>(to) - static_cast<uint64_t>(from);
}

v1::Curve Draw(std::span<const Block> stretches) {
  v1::Curve curve;
  for (const Block& block : stretches) {
    curve.add_steps(block.first_step + (block.last_step - block.first_step) / 2);
    curve.add_mean(block.loss);
    curve.add_min(block.min_loss);
    curve.add_max(block.max_loss);
  }
  return curve;
}

}  // namespace

v1::Curve CurveOf(std::span<const Block> blocks, int stretches) {
  return Draw(Regroup(blocks, stretches));
}

CurveBuilder::CurveBuilder(int64_t first, int64_t last)
    : first_(first), last_(last), width_(Distance(first, last) / kChartStretches + 1) {}

void CurveBuilder::Add(const Point& point) {
  if (!point.Has(v1::COLUMN_LOSS)) return;
  const int64_t step = point.step;
  while (!stretches_.empty() && stretches_.back().last_step >= step) stretches_.pop_back();
  const double loss = point.loss();
  if (step < first_ || step > last_ || !std::isfinite(loss)) return;

  const auto index = [&](int64_t at) { return Distance(first_, at) / width_; };
  if (stretches_.empty() || index(stretches_.back().last_step) != index(step)) {
    stretches_.push_back({.first_step = step, .min_loss = loss, .max_loss = loss});
  }
  Block& stretch = stretches_.back();
  stretch.last_step = step;
  stretch.rows += 1;
  stretch.loss += loss / stretch.rows - stretch.loss / stretch.rows;
  stretch.min_loss = std::min(stretch.min_loss, loss);
  stretch.max_loss = std::max(stretch.max_loss, loss);
}

v1::Curve CurveBuilder::Curve() const { return Draw(stretches_); }

}  // namespace optatlas
