#pragma once

#include <span>
#include <vector>

#include "absl/status/status.h"
#include "lib/trace/point.h"

namespace optatlas {

// Turns parameters and gradients into the scalars that the geometry probes read, so that no vector
// has to be logged. It keeps one copy of each, in doubles. Not thread-safe.
//
//   ProbeInputs probes;
//   Point point(step, {{v1::COLUMN_LOSS, loss}, {v1::COLUMN_LR, lr}});
//   RETURN_IF_ERROR(probes.Fill(x, gradient, point));  // Before the update.
class ProbeInputs {
 public:
  ProbeInputs() = default;

  // A known minimiser adds solution_distance and solution_product.
  explicit ProbeInputs(std::vector<double> solution) : solution_(std::move(solution)) {}

  // Sets grad_norm and param_norm and, from the second call on, grad_change_norm,
  // param_change_norm and secant_product, which are measured from the call before. The point's loss
  // and `gradient` must both be those at `parameters`. Fails, changing nothing, if lengths differ.
  absl::Status Fill(std::span<const double> parameters, std::span<const double> gradient,
                    Point& point);
  absl::Status Fill(std::span<const float> parameters, std::span<const float> gradient,
                    Point& point);

 private:
  template <typename Real>
  absl::Status FillFrom(std::span<const Real> parameters, std::span<const Real> gradient,
                        Point& point);

  std::vector<double> solution_;
  std::vector<double> last_parameters_;
  std::vector<double> last_gradient_;
};

}  // namespace optatlas
