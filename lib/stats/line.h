#pragma once

#include <span>

namespace optatlas {

// A least-squares line, y = intercept + slope x.
struct Line {
  double slope = 0;
  double intercept = 0;
  double slope_error = 0;  // Standard error, for independent residuals.
  double residual = 0;     // Weighted root mean square, with n - 2 degrees of freedom.

  double At(double x) const { return intercept + slope * x; }
};

// `x` and `y` have one length, and so does `weights` unless it is empty. Without two distinct x
// the line is flat; without three points its errors are infinite.
Line FitLine(std::span<const double> x, std::span<const double> y,
             std::span<const double> weights = {});

}  // namespace optatlas
