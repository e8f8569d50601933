// The loss, thinned for drawing. Each stretch keeps its extremes, so no spike is lost.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/trace/block.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// About one for each two pixels of a wide chart.
inline constexpr int kChartStretches = 600;

// In at most `stretches` stretches.
v1::Curve CurveOf(std::span<const Block> blocks, int stretches = kChartStretches);

// Thins the points from step `first` to `last` into stretches of equal width, in constant memory.
// A range of up to kChartStretches steps comes out step by step.
class CurveBuilder {
 public:
  CurveBuilder(int64_t first, int64_t last);

  // In the order in which they were logged. A step that goes back drops what it supersedes, and
  // with it the rest of its own stretch.
  void Add(const Point& point);

  v1::Curve Curve() const;

 private:
  int64_t first_;
  int64_t last_;
  uint64_t width_;
  std::vector<Block> stretches_;
};

}  // namespace optatlas
