#include "lib/diagnose/texture.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/stats/line.h"
#include "lib/stats/summary.h"
#include "lib/trace/snapshot.h"

namespace optatlas::diagnosis {
namespace {

constexpr size_t kFewestForScatter = 8;

// The typical size of the divided differences of `order`, scaled so that independent noise of
// deviation s gives s at every order and stride. A smooth curve gives less with each order.
double TypicalDifference(std::span<const Block> blocks, size_t order) {
  constexpr double kMedianOfHalfNormal = 0.6745;
  std::vector<double> sizes;
  for (size_t first = 0; first + order < blocks.size(); ++first) {
    const std::span<const Block> nodes = blocks.subspan(first, order + 1);
    double sum = 0, squares = 0;
    for (const Block& node : nodes) {
      double product = 1;
      for (const Block& other : nodes) {
        if (&other != &node) product *= static_cast<double>(node.last_step - other.last_step);
      }
      sum += (node.last_loss - nodes[0].last_loss) / product;
      squares += 1 / (product * product);
    }
    sizes.push_back(std::abs(sum) / std::sqrt(squares));
  }
  return Median(sizes) / kMedianOfHalfNormal;
}

// A line through `blocks`, read at their last step.
Smoothed LineAtEnd(std::span<const Block> blocks, double scatter) {
  std::vector<double> age, loss, rows;
  for (const Block& block : blocks) {
    age.push_back(static_cast<double>(blocks.back().last_step) - block.step);
    loss.push_back(block.loss);
    rows.push_back(block.rows);
  }
  // The end of a line through n evenly spaced points has the variance 4 s^2 / n.
  const Block all = Merge(blocks);
  return {std::clamp(FitLine(age, loss, rows).intercept, all.min_loss, all.max_loss),
          2 * scatter / std::sqrt(TotalRows(blocks))};
}

}  // namespace

double Quantum(std::span<const Block> blocks) {
  double smallest = INFINITY;
  bool ties = false;
  for (size_t i = 1; i < blocks.size(); ++i) {
    const double change = std::abs(blocks[i].last_loss - blocks[i - 1].last_loss);
    if (change > 0) smallest = std::min(smallest, change);
    ties = ties || change == 0;
  }
  if (std::isinf(smallest)) return 0;
  // A loss that repeats itself also moves by single steps. Any other may never come near doing so.
  if (ties) return smallest;
  const std::span<const Block> latest = blocks.last(std::min<size_t>(blocks.size(), 16));
  const double single = 2 * std::abs(latest[0].last_loss) * std::numeric_limits<float>::epsilon();
  for (int digits = 0; digits < 4; ++digits) {
    const double unit = std::pow(10, std::ceil(std::log10(smallest)) - digits);
    const auto on_grid = [&](const Block& block) {
      return std::abs(std::remainder(block.last_loss, unit)) < 0.1 * unit;
    };
    if (unit <= single) break;
    if (unit < 2 * smallest && std::all_of(latest.begin(), latest.end(), on_grid)) return unit;
  }
  // Next to changes a hundred times as large, rounding and noise are equally harmless.
  return std::clamp(single, smallest / 100, smallest);
}

double Scatter(std::span<const Block> blocks, double quantum) {
  // Third differences over second ones: 1 for independent noise, 0.95 for a random walk, 0.77 for
  // the integral of one, and 0.55 w for a ripple of w radians a point.
  constexpr double kRough = 0.6;
  if (blocks.size() < kFewestForScatter) return 0;
  blocks = blocks.last(std::clamp(blocks.size() / 2, kFewestForScatter, Snapshot::kRecentPoints));
  const double third = TypicalDifference(blocks, 3);
  return third > quantum && third > kRough * TypicalDifference(blocks, 2) ? third : 0;
}

std::vector<Block> LogBins(std::span<const Block> blocks, int count) {
  std::vector<Block> bins;
  if (blocks.empty()) return bins;
  double edge = std::max(static_cast<double>(blocks.front().first_step) - 0.5, 0.5);
  const double end = static_cast<double>(blocks.back().last_step) + 0.5;
  const double growth = std::pow(end / edge, 1.0 / count);
  int edges = 0;
  for (const Block& block : blocks) {
    const int before = edges;
    for (; edges < count && (edges == 0 || block.step >= edge); ++edges) edge *= growth;
    if (edges > before) {
      bins.push_back(block);
    } else {
      bins.back().Absorb(block);
    }
  }
  return bins;
}

// Lines through ever longer stretches, for as long as their intervals all meet (Goldenshluger and
// Nemirovski, 1997): beyond that, the curve's bend outweighs the scatter that is averaged out.
Smoothed SmoothedLoss(std::span<const Block> blocks) {
  constexpr double kErrors = 2.5;
  const double scatter = Scatter(blocks, 0);
  if (scatter == 0) return {blocks.back().last_loss, 0};
  // Older points would bring in a bend that is too slight to show, but not to matter.
  const size_t most = LastShare(blocks, 0.25).size();
  Smoothed smoothed;
  double low = -HUGE_VAL, high = INFINITY;
  for (size_t count = kFewestForScatter;; count *= 2) {
    const Smoothed wider = LineAtEnd(blocks.last(std::clamp<size_t>(most, 2, count)), scatter);
    low = std::max(low, wider.loss - kErrors * wider.error);
    high = std::min(high, wider.loss + kErrors * wider.error);
    if (low > high) return smoothed;
    smoothed = wider;
    if (count >= most) return smoothed;
  }
}

Setback FindSetback(std::span<const Block> blocks, double loss, double scatter) {
  constexpr double kScatters = 3;
  // A scattered loss may wander this share of its size without anything being wrong.
  constexpr double kLeastShare = 0.02;
  // The best level is a mean over 1/50 of the run, so that no lucky batch sets it.
  const std::vector<Block> groups = Regroup(blocks, scatter > 0 ? 50 : Snapshot::kMaxBlocks);
  const Block& best = *std::min_element(
      groups.begin(), groups.end(), [](const Block& a, const Block& b) { return a.loss < b.loss; });
  Setback setback{.best_step = best.first_step + (best.last_step - best.first_step) / 2,
                  .best_loss = best.loss,
                  .excess = loss - best.loss};
  setback.clear = setback.excess >
                  (scatter > 0 ? std::max(kScatters * scatter, kLeastShare * std::abs(best.loss))
                               : 2 * Quantum(blocks));
  const double gained = blocks.front().loss - best.loss;
  setback.undone = setback.clear && setback.excess > gained / 2;
  setback.blown_up = setback.excess > 10 * std::max(gained, std::abs(best.loss));
  return setback;
}

const Block* FirstReaching(std::span<const Block> blocks, double target) {
  // A mean centred on each block, over 5% of the blocks before it and as many after. Without
  // scatter nothing needs averaging.
  const double share = Scatter(blocks, 0) > 0 ? 0.05 : 0;
  for (size_t i = 0; i + 1 < blocks.size(); ++i) {
    const auto reach = static_cast<size_t>(share * static_cast<double>(i));
    if (i + reach >= blocks.size()) break;
    double sum = 0, rows = 0;
    for (const Block& block : blocks.subspan(i - reach, 2 * reach + 1)) {
      sum += block.rows * (share > 0 ? block.loss : block.last_loss);
      rows += block.rows;
    }
    if (sum / rows <= target) return &blocks[i];
  }
  return !blocks.empty() && SmoothedLoss(blocks).loss <= target ? &blocks.back() : nullptr;
}

}  // namespace optatlas::diagnosis
