#include "lib/stats/summary.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

namespace optatlas {

double Mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double StandardDeviation(std::span<const double> values) {
  if (values.size() < 2) return values.empty() ? NAN : 0;
  const double mean = Mean(values);
  double squares = 0;
  for (double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

double Quantile(std::span<const double> values, double share) {
  if (values.empty()) return NAN;
  std::vector<double> order(values.begin(), values.end());
  const double rank = share * static_cast<double>(order.size() - 1);
  const auto below = order.begin() + static_cast<ptrdiff_t>(rank);
  std::nth_element(order.begin(), below, order.end());
  const double fraction = rank - std::floor(rank);
  if (fraction == 0) return *below;
  return std::lerp(*below, *std::min_element(below + 1, order.end()), fraction);
}

double Median(std::span<const double> values) { return Quantile(values, 0.5); }

double RobustDeviation(std::span<const double> values) {
  constexpr double kNormalQuartile = 0.6744897501960817;
  const double median = Median(values);
  std::vector<double> distances;
  distances.reserve(values.size());
  for (double value : values) distances.push_back(std::abs(value - median));
  return Median(distances) / kNormalQuartile;
}

double TrimmedMean(std::span<const double> values, double share) {
  std::vector<double> order(values.begin(), values.end());
  std::sort(order.begin(), order.end());
  const auto cut = static_cast<size_t>(share * static_cast<double>(order.size()));
  return Mean(std::span(order).subspan(cut, order.size() - 2 * cut));
}

double NormalBelow(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

}  // namespace optatlas
