// Summaries of a sample. Each gives NaN for an empty one; the values must not be NaN.
#pragma once

#include <span>

namespace optatlas {

// The standard normal's 95th percentile: the half-width of a 90% interval, in standard errors.
inline constexpr double kZ90 = 1.6448536269514722;

double Mean(std::span<const double> values);

// With n - 1 degrees of freedom; 0 for a single value.
double StandardDeviation(std::span<const double> values);

// Linear between order statistics. `share` is in [0, 1].
double Quantile(std::span<const double> values, double share);

double Median(std::span<const double> values);

// The median absolute deviation, scaled to equal the standard deviation of a normal sample.
double RobustDeviation(std::span<const double> values);

// The mean without the lowest and the highest `share` of the values. `share` is in [0, 0.5).
double TrimmedMean(std::span<const double> values, double share);

// The probability that a standard normal is below `z`.
double NormalBelow(double z);

}  // namespace optatlas
