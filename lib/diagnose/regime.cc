#include "lib/diagnose/regime.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "lib/diagnose/texture.h"

namespace optatlas::diagnosis {
namespace {

std::span<const Block> From(std::span<const Block> blocks, double step) {
  return {std::partition_point(
              blocks.begin(), blocks.end(),
              [&](const Block& block) { return static_cast<double>(block.first_step) < step; }),
          blocks.end()};
}

// The step of the last jump by more than `factor` in the setting that lies between `low` and
// `high`. It must show in three blocks on each side, which an epoch's short last batch does not,
// and outpace a schedule that goes with the step or its inverse.
std::optional<int64_t> LastJump(std::span<const Block> blocks, double Block::*low,
                                double Block::*high, double factor) {
  constexpr size_t kSide = 3;
  // Times the change within a side. The end of a linear decay gives 1.
  constexpr double kAbrupt = 3;
  for (size_t end = blocks.size(); end >= 2 * kSide + 1; --end) {
    // The jump may fall inside the block between the sides.
    const std::span<const Block> around = blocks.subspan(end - 2 * kSide - 1, 2 * kSide + 1);
    const Block &left = around[kSide - 1], &right = around[kSide + 1];
    const double least = std::max(factor, (right.step + 1) / left.step);
    if (!(left.*high > least * right.*low || right.*high > least * left.*low)) continue;
    const Block before = Merge(around.first(kSide)), after = Merge(around.last(kSide));
    const double drift = std::max(before.*high - before.*low, after.*high - after.*low);
    const double lower = std::min(before.*high, after.*high);
    const double upper = std::max(before.*low, after.*low);
    if (upper > least * lower && upper - lower > kAbrupt * drift) {
      const Block& middle = around[kSide];
      return (middle.*low >= after.*low && middle.*high <= after.*high ? middle : right).first_step;
    }
  }
  return std::nullopt;
}

// Whether the loss since `step` lies mostly above all of an equally long stretch before it. A burst
// of heavy-tailed noise can raise an alarm without beginning a new regime.
bool StaysRaised(std::span<const Block> blocks, int64_t step) {
  constexpr int kGroups = 8;
  const std::span<const Block> after = Between(blocks, step);
  if (after.empty() || after.size() == blocks.size()) return false;
  const std::span<const Block> earlier = blocks.first(blocks.size() - after.size());
  double highest = -HUGE_VAL;
  for (const Block& group :
       Regroup(LastShare(earlier, TotalRows(after) / TotalRows(earlier)), kGroups)) {
    highest = std::max(highest, group.loss);
  }
  const std::vector<Block> groups = Regroup(after, kGroups);
  return 2 * std::count_if(groups.begin(), groups.end(),
                           [&](const Block& g) { return g.loss > highest; }) >
         std::ssize(groups);
}

std::optional<RegimeChange> LastKnownChange(const RunView& run) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  std::optional<RegimeChange> last;
  const auto note = [&](std::optional<int64_t> step, const std::string& what) {
    if (step && *step > (last ? last->step : blocks.front().first_step)) last = {*step, what};
  };
  // Batches that are packed by length vary by more than a learning rate does.
  note(LastJump(blocks, &Block::min_lr, &Block::max_lr, 1.25), "the learning rate changed");
  note(LastJump(blocks, &Block::min_batch, &Block::max_batch, 1.45), "the batch size changed");
  for (const v1::Mark& mark : run.marks) {
    if (mark.has_move_applied() && mark.step() <= blocks.back().last_step) {
      note(mark.step(), absl::StrCat(mark.move_applied(), " was applied"));
    }
  }
  for (const v1::Event& event : run.drift.events()) {
    if (event.outcome() == v1::OUTCOME_NOT_RECOVERING && StaysRaised(blocks, event.onset_step())) {
      note(event.onset_step(),
           absl::StrCat("an incident (", Words(v1::EventKind_Name(event.kind())), ") began"));
    }
  }
  return last;
}

// Drops the points whose gap to the last loss is within a few steps of the rounding.
void TrimRounding(Regime& regime) {
  constexpr size_t kFewestAtRest = 10;
  constexpr double kJitter = 16;   // Last places by which a long sum of floats may be off.
  constexpr double kResolved = 8;  // Rounding steps that a gap must span.
  std::span<const Block>& blocks = regime.blocks;
  if (blocks.size() <= kFewestAtRest || regime.quantum == 0) return;
  const auto tail = blocks.last(std::max(LastShare(blocks, 0.1).size(), kFewestAtRest));

  const double last = blocks.back().last_loss;
  const double jitter = kJitter * std::abs(last);
  // Single precision is assumed only of a loss that shows no finer steps.
  const double tolerance = std::max(
      {1.5 * regime.quantum, 4 * jitter * std::numeric_limits<double>::epsilon(),
       std::min(kJitter * regime.quantum, jitter * std::numeric_limits<float>::epsilon())});
  bool ties = false;
  double lowest = tail[0].min_loss, highest = tail[0].max_loss;
  for (size_t i = 1; i < tail.size(); ++i) {
    if (tail[i].max_loss - lowest > tolerance) return;
    ties = ties || tail[i].last_loss == tail[i - 1].last_loss;
    lowest = std::min(lowest, tail[i].min_loss);
    highest = std::max(highest, tail[i].max_loss);
  }
  if (!ties) return;

  const auto end_beyond = [&](double gap) {
    return std::find_if(blocks.rbegin(), blocks.rend(),
                        [&](const Block& block) { return std::abs(block.loss - last) > gap; })
        .base();
  };
  double grain = regime.quantum;
  if (highest - lowest <= tolerance) {
    grain = std::max(grain, highest - lowest);
    regime.rounding_step = std::min(end_beyond(grain), blocks.end() - 1)->first_step;
  }
  blocks = {blocks.begin(), end_beyond(kResolved * grain)};
}

// The speed between the means of two bins is an average of the speeds of their steps, so it too
// never rises on a convex curve.
void FindRipples(Regime& regime) {
  constexpr double kOldestShare = 1.0 / 32;
  constexpr int kBins = 48;
  // A descent that had only slowed while the steps grew 16-fold, and then speeds up by half, has
  // changed its nature. The ripples of momentum come throughout.
  constexpr double kCalmSpan = 16;
  constexpr double kSpeedUp = 1.5;
  if (regime.blocks.empty()) return;
  const std::vector<Block> bins =
      LogBins(From(regime.blocks, kOldestShare * regime.blocks.back().step), kBins);
  double slowest = INFINITY;
  const Block* calm_end = nullptr;
  for (size_t i = 1; i < bins.size(); ++i) {
    const double fall = bins[i - 1].loss - bins[i].loss;
    const double steps = bins[i].step - bins[i - 1].step;
    const double least_speed = (fall - regime.quantum) / steps;
    if (!regime.ripples && (least_speed > slowest || fall < -regime.quantum)) {
      regime.ripples = true;
      calm_end = &bins[i - 1];
    }
    if (!regime.ripples) slowest = std::min(slowest, (fall + regime.quantum) / steps);
    // A change shows within two bins of the first ripple.
    if (calm_end == nullptr) continue;
    if (&bins[i] > calm_end + 3 || calm_end->step < kCalmSpan * bins[0].step) return;
    if (least_speed > kSpeedUp * slowest && regime.scatter == 0) {
      regime.change = {calm_end[1].first_step, "the descent sped up"};
      regime.blocks = Between(regime.blocks, regime.change->step);
      regime.ripples = false;
      return;
    }
  }
}

}  // namespace

std::span<const Block> Regime::Since(double step) const {
  if (change && step < static_cast<double>(change->step)) return {};
  return From(blocks, step);
}

std::span<const Block> Regime::Last(double share) const {
  if (blocks.empty()) return {};
  const int64_t end = blocks.back().last_step;
  return Since(static_cast<double>(end) - share * static_cast<double>(end - run_start));
}

Regime FindRegime(const RunView& run) {
  Regime regime{.blocks = run.snapshot->blocks(), .change = LastKnownChange(run)};
  regime.last = regime.blocks.back();
  regime.run_start = regime.blocks.front().first_step;
  regime.quantum = Quantum(regime.blocks);
  TrimRounding(regime);
  regime.scatter = Scatter(regime.blocks, regime.quantum);
  if (regime.change) regime.blocks = Between(regime.blocks, regime.change->step);
  FindRipples(regime);
  return regime;
}

Regime RebuildFromGradients(const RunView& run, Regime regime, double descent_ratio,
                            std::vector<Block>& storage) {
  // Beyond this, gradients in single precision are down to their own rounding.
  constexpr double kLeastShare = 1e-6;
  const double least_square = kLeastShare * regime.blocks.back().grad_square.value();
  const std::span<const Block> all =
      Between(run.snapshot->blocks(), regime.blocks.front().first_step);
  const auto end =
      std::find_if(all.begin() + std::ssize(regime.blocks), all.end(),
                   [&](const Block& block) { return !(block.grad_square.value() > least_square); });
  storage.assign(all.begin(), end);
  double loss = storage.back().last_loss;
  for (size_t i = storage.size(); i-- > 0;) {
    Block& block = storage[i];
    const double fall = descent_ratio * block.descent;
    block.last_loss = loss;
    block.loss = loss + fall * (block.rows - 1) / (2 * block.rows);
    loss += fall;
  }
  // The method may have changed since, unless the logged loss agrees to within its rounding.
  const double logged = regime.blocks.back().last_loss;
  if (std::abs(storage[regime.blocks.size() - 1].last_loss - logged) > 1.5 * regime.quantum)
    return regime;
  regime.blocks = storage;
  regime.last = storage.back();
  regime.quantum = Quantum(storage);
  FindRipples(regime);
  return regime;
}

}  // namespace optatlas::diagnosis
