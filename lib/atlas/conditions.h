// The twelve conditions of Guille-Escuret, Girotti, Goujaud and Mitliagkas, "A Study of Condition
// Numbers for First-Order Optimization" (2021), and the rates of gradient descent under them.
//
// With g the gradient, d the distance to the nearest minimiser x* and gap = f - f*, a lower
// condition bounds its ratio from below by mu, and an upper one bounds it from above by L:
//
//   SC   2 (f(y) - f(x) - <g, y - x>) / |y - x|^2      RSI  <g, x - x*> / d^2
//   *SC  2 (<g, x - x*> - gap) / d^2                   EB   |g| / d
//   PL   |g|^2 / (2 gap)                               QG   2 gap / d^2
#pragma once

#include "absl/status/statusor.h"
#include "optatlas/v1/atlas.pb.h"

namespace optatlas {

// Closes the known constants under the paper's implications, and picks the best of its results.
// Fails for an unknown condition, a constant that is not positive, or a mu above an L.
absl::StatusOr<v1::Rates> DeriveRates(const v1::RateQuery& query);

}  // namespace optatlas
