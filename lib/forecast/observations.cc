#include "lib/forecast/observations.h"

#include <algorithm>
#include <cmath>

#include "lib/stats/summary.h"

namespace optatlas {
namespace {

// The loss follows other laws until the clock has run this share of its course.
constexpr double kTransient = 0.15;
constexpr int kStretches = 32;

// The same on the log gap, for the later part of the run.
double LogVariance(std::span<const Block> blocks, double base) {
  std::vector<double> log_gaps, rows;
  for (const Block& block : Regroup(LastShare(blocks, 2.0 / 3), 3 * kStretches)) {
    if (block.loss <= base) continue;
    log_gaps.push_back(std::log(block.loss - base));
    rows.push_back(block.rows);
  }
  return PointVariance(log_gaps, rows);
}

// A stretch that stands well above its neighbours holds a spike, and counts for little.
void DiscountSpikes(std::vector<Observation>& observations) {
  const size_t count = observations.size();
  for (size_t i = 2; i < count; ++i) {
    std::vector<double> near;
    for (size_t k = i - 2; k < std::min(i + 3, count); ++k) near.push_back(observations[k].log_gap);
    const double excess = std::max(observations[i].log_gap - Median(near), 0.0);
    if (excess * excess > 16 * observations[i].variance)
      observations[i].variance += excess * excess;
  }
}

}  // namespace

double PointVariance(std::span<const double> values, std::span<const double> rows) {
  std::vector<double> sizes;
  for (size_t i = 2; i < values.size(); ++i) {
    sizes.push_back(std::abs(values[i] - 2 * values[i - 1] + values[i - 2]) /
                    std::sqrt(1 / rows[i] + 4 / rows[i - 1] + 1 / rows[i - 2]));
  }
  constexpr double kMedianOfHalfNormal = 0.6745;
  return sizes.empty() ? 0 : std::pow(Median(sizes) / kMedianOfHalfNormal, 2);
}

std::vector<Observation> Observe(std::span<const Block> blocks, std::span<const Position> positions,
                                 double base) {
  size_t next = 0;
  while (positions[next].clock < kTransient * positions.back().clock) ++next;
  const double variance = LogVariance(blocks, base);
  std::vector<Observation> observations;
  for (const Block& stretch : Regroup(blocks.subspan(next), kStretches)) {
    Position mean;
    for (; next < blocks.size() && blocks[next].last_step <= stretch.last_step; ++next) {
      const double share = blocks[next].rows / stretch.rows;
      mean.clock += share * positions[next].clock;
      for (size_t j = 0; j < kLags; ++j) mean.noise[j] += share * positions[next].noise[j];
    }
    if (stretch.loss <= base) continue;
    observations.push_back({.position = mean,
                            .log_gap = std::log(stretch.loss - base),
                            .variance = variance / stretch.rows});
  }
  DiscountSpikes(observations);
  return observations;
}

}  // namespace optatlas
