// The series that the probes read, taken from a snapshot and cleared of rounding noise.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/trace/run_view.h"
#include "optatlas/v1/diagnosis.pb.h"

namespace optatlas {

// The gap and the gradient at one place on the trajectory.
struct GapPoint {
  double step = 0;
  double gap = 0;
  // Some trainers log the loss after the update, beside the gradient from before it. Where the
  // trace does not tell which, this is the larger of the two gaps that the gradient may belong to.
  double widest_gap = 0;
  double grad_square = 0;
};

// A place whose distance d from the minimiser was logged.
struct DistancePoint {
  double gap = kNaN;
  double distance = 0;
  double grad_norm = kNaN;
  double product = kNaN;  // <g, x - x*>
};

// What one step shows of the curvature along it.
struct Secant {
  double step = 0;
  double curvature = kNaN;  // <g - g', x - x'> / |x - x'|^2
  double stretch = kNaN;    // |g - g'| / |x - x'|, or a lower bound on it.
  double length = kNaN;     // |x - x'|
  bool concave = false;     // The curvature is negative by more than rounding could explain.
};

struct Trajectory {
  std::optional<bool> exact;     // Whether the gradients are free of sampling noise.
  bool adaptive = false;         // The optimizer rescales the gradient, as Adam does.
  bool gradient_method = false;  // Its updates are lr times the gradient, with or without momentum.
  bool has_momentum = false;
  bool chatters = false;   // Of late, the loss often rises.
  bool diverging = false;  // Of late, it only rises.
  double lr = kNaN;        // Today's.

  std::optional<double> f_star;  // As given, unless the loss went below it.
  std::vector<GapPoint> gaps;    // Oldest first, like the others.
  std::vector<DistancePoint> distances;
  std::vector<Secant> secants;

  bool is_exact() const { return exact.value_or(false); }
  bool is_noisy() const { return !exact.value_or(true); }
};

Trajectory ReadTrajectory(const RunView& run, v1::CeilingLabel ceiling);

// Whether the name of the run's optimizer contains one of `parts`.
bool OptimizerIs(const v1::RunSettings& settings, std::initializer_list<absl::string_view> parts);

// The finite, positive values of `column` in `samples`.
std::vector<double> PositiveValues(std::span<const Point> samples, v1::Column column);

// The last `count` of `items`, or all if there are fewer.
template <typename Items>
auto Latest(const Items& items, size_t count) {
  return std::span(items).last(std::min(count, items.size()));
}

}  // namespace optatlas
