// The loss at the scale of single points: its precision, its scatter, and its smoothed value.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "lib/trace/block.h"

namespace optatlas::diagnosis {

// A bound on the step of whatever rounding the latest losses went through: to single precision, or
// to a number of decimals. 0 if the loss never changes.
double Quantum(std::span<const Block> blocks);

// The standard deviation of the latest losses about a smooth curve. It is 0 where they lie on one
// to within `quantum`, however that curve ripples.
double Scatter(std::span<const Block> blocks, double quantum);

// `blocks` merged into at most `count` bins of one width in the logarithm of the step.
std::vector<Block> LogBins(std::span<const Block> blocks, int count);

struct Smoothed {
  double loss = 0;
  double error = 0;  // Standard error.
};

// The loss at the last step of `blocks`, which is not empty, with its scatter averaged out.
Smoothed SmoothedLoss(std::span<const Block> blocks);

// How far a loss is above the best level that the run has held.
struct Setback {
  int64_t best_step = 0;
  double best_loss = 0;
  double excess = 0;
  bool clear = false;     // It is well beyond the scatter, and large enough to matter.
  bool undone = false;    // It is also most of what the run had gained.
  bool blown_up = false;  // It dwarfs both that and the best loss, whatever the scatter.
};

// `blocks` is the whole run, and not empty.
Setback FindSetback(std::span<const Block> blocks, double loss, double scatter);

// The first block at whose end the smoothed loss is at most `target`, or null.
const Block* FirstReaching(std::span<const Block> blocks, double target);

}  // namespace optatlas::diagnosis
