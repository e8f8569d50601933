#include "lib/stats/line.h"

#include <cmath>

namespace optatlas {

Line FitLine(std::span<const double> x, std::span<const double> y,
             std::span<const double> weights) {
  const auto weight = [&](size_t i) { return weights.empty() ? 1.0 : weights[i]; };
  double total = 0, x_mean = 0, y_mean = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    total += weight(i);
    x_mean += weight(i) * x[i];
    y_mean += weight(i) * y[i];
  }
  x_mean /= total;
  y_mean /= total;

  double xx = 0, xy = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    xx += weight(i) * (x[i] - x_mean) * (x[i] - x_mean);
    xy += weight(i) * (x[i] - x_mean) * (y[i] - y_mean);
  }
  Line line{.slope = xx > 0 ? xy / xx : 0, .slope_error = INFINITY, .residual = INFINITY};
  line.intercept = y_mean - line.slope * x_mean;
  if (x.size() < 3 || !(xx > 0)) return line;

  double squares = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double miss = y[i] - y_mean - line.slope * (x[i] - x_mean);
    squares += weight(i) * miss * miss;
  }
  const auto count = static_cast<double>(x.size());
  line.slope_error = std::sqrt(squares / (count - 2) / xx);
  line.residual = std::sqrt(squares / total * count / (count - 2));
  return line;
}

}  // namespace optatlas
