#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/trace/point.h"

namespace optatlas {

// The mean of a column that only some points have.
struct PartialMean {
  double sum = 0;
  double count = 0;

  // NaN if no point had a finite value.
  double value() const { return count > 0 ? sum / count : kNaN; }
};

// A summary of one or more consecutive training points with a finite loss. What was never logged
// is NaN. A point's "change" is its loss minus that of the point before, even in another block.
struct Block {
  int64_t first_step = 0;
  int64_t last_step = 0;
  double rows = 0;
  double step = 0;  // The mean.

  double loss = 0;  // The mean.
  double last_loss = 0;
  double min_loss = 0;
  double max_loss = 0;
  double squared_deviations = 0;  // Sum of (loss - mean)^2.
  double rise = 0;                // Sum of the positive changes.
  double fall = 0;                // Minus the sum of the negative changes.
  double squared_changes = 0;

  double lr = kNaN;  // The mean.
  double min_lr = kNaN;
  double max_lr = kNaN;
  double min_batch = kNaN;
  double max_batch = kNaN;

  // Totals from step 0 to last_step. The first values logged are taken to hold before them.
  double cumulative_lr = kNaN;
  double examples = kNaN;
  // From the first point to last_step, without the time that a resume threw away.
  double seconds = kNaN;

  // Sum over steps of lr * grad_norm^2: what gradient descent would gain, to first order.
  double descent = 0;
  PartialMean grad_square;
  PartialMean grad_variance;
  PartialMean update_square;

  // Extends this block by the one that follows it.
  void Absorb(const Block& next);
};

// All of `blocks`, which is not empty, as one.
Block Merge(std::span<const Block> blocks);

// At most `count` groups of nearly equal numbers of rows.
std::vector<Block> Regroup(std::span<const Block> blocks, int count);

// The blocks that lie wholly within the steps from `first` to `last`.
std::span<const Block> Between(std::span<const Block> blocks, int64_t first,
                               int64_t last = std::numeric_limits<int64_t>::max());

// The last blocks, which hold about `share` of the rows. Empty only if `blocks` is.
std::span<const Block> LastShare(std::span<const Block> blocks, double share);

double TotalRows(std::span<const Block> blocks);

}  // namespace optatlas
