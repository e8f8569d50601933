// The probes of the loss's shape: T35's three, the other conditions' constants, and exponents.
#pragma once

#include <optional>

#include "lib/atlas/trajectory.h"
#include "optatlas/v1/theory.pb.h"

namespace optatlas {

// Student's 95th percentile with three degrees of freedom, for a 90% interval from four parts.
inline constexpr double kStudent90OfFour = 2.353;

// The KL exponent is 1/2 under PL and 3/4 on x^4, the mildest smooth degeneracy. Below the first of
// these it counts as 1/2, and above the second as more. In between, a transient could explain it.
inline constexpr double kLinearKl = 0.6;
inline constexpr double kDegenerateKl = 0.68;

// The slope of one logarithm against another, with its 90% interval.
struct Slope {
  double value = 0;
  double low = 0;
  double high = 0;
  double latest = 0;   // Over the last quarter of the points alone.
  double decades = 0;  // The range of the abscissa.
};

// What the verdicts need beyond the figures that a report shows.
struct Geometry {
  // Of |gradient| against the gap, over the lower half of the gap's decades and at their top.
  std::optional<Slope> gradient_near;
  std::optional<Slope> gradient_far;
  // Of the distance against the gap, over the lower half.
  std::optional<Slope> distance_near;
  // Of the secants' stretch against their length: 0 if the loss is smooth, -1 across a kink.
  std::optional<Slope> stretch;
  // The gap closes at a linear rate, but not towards the minimiser that was given.
  bool other_minimiser = false;
  // The run crossed a concave stretch on which the gradient had all but vanished.
  bool plateau = false;
  // The curvature along the latest steps. NaN if nothing shows it.
  double recent_curvature = kNaN;
};

// Fills in the conditions and the exponents of `probes`.
Geometry ProbeShape(const Trajectory& path, v1::Probes& probes);

// The constant of `condition`, such as "PL-". NaN if it was not probed.
double ProbedConstant(const v1::Probes& probes, absl::string_view condition);

// An end that is not finite is left open.
v1::Estimate OpenEstimate(double value, double low, double high);

// The median of `values`, which is not empty, with the range that holds 90% of them.
v1::Estimate SpreadOf(std::span<const double> values);

}  // namespace optatlas
