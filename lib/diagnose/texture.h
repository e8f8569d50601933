// The loss at the scale of single points: its precision, its scatter, and its smoothed value.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "lib/trace/block.h"

namespace optatlas::diagnosis {

// The smallest difference between neighbouring losses that is not zero, or 0 if there is none. It
// bounds the step of whatever rounding the log went through.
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

// The first block at whose end the smoothed loss is at most `target`, or null.
const Block* FirstReaching(std::span<const Block> blocks, double target);

}  // namespace optatlas::diagnosis
