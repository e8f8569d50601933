// The four synthetic worlds of "An Axiomatic Atlas for Optimization" (table 3), as real optimizers
// on seeded problems whose minimum is known.
//
//   const World world = NoiseWorld(/*seed=*/7);
//   RunWorld(world, [&](const Point& point) { run.Add(point); });
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/stats/random.h"
#include "lib/trace/point.h"
#include "optatlas/v1/diagnosis.pb.h"
#include "optatlas/v1/settings.pb.h"

namespace optatlas {

// A convex function to minimise. Every span is as long as `start`.
struct Problem {
  std::function<double(std::span<const double> x)> value;
  // Overwrites `gradient`. At a kink it gives a subgradient.
  std::function<void(std::span<const double> x, std::span<double> gradient)> gradient;
  std::vector<double> start;
  double f_star = 0;
  std::optional<double> smoothness;  // L. Absent if the function has kinks.
  // Trace of the covariance of one example's gradient. 0 for exact gradients.
  double gradient_variance = 0;
  // If above 2, the noise follows Student's t with this many degrees of freedom, not a normal law.
  double noise_degrees = 0;

  // The mean gradient of a random batch.
  void StochasticGradient(std::span<const double> x, int batch_size, Random& random,
                          std::span<double> out) const;
};

// f* + sum of curvatures[i] x[i]^2 / 2.
Problem Quadratic(std::vector<double> curvatures, std::vector<double> start, double f_star);

// Eigenvalues from 1 down to 1e-8, evenly spaced in their logarithm, and a start at about the same
// distance along each. This is the hard case for smooth convex methods: for up to a million steps
// gradient descent gains 1/k, and for up to 5,000 Nesterov's method gains 1/k^2.
Problem DegenerateQuadratic(uint64_t seed);

struct Optimizer {
  double lr = 0;
  double lr_decay = 0;  // Step k uses lr / k^lr_decay.
  int batch_size = 1;
  bool nesterov = false;  // Looks ahead with momentum (k - 1) / (k + 2).
};

// An optimizer under way. To branch a run, copy it and change the copy's `optimizer`.
class Descent {
 public:
  Descent(Problem problem, const Optimizer& optimizer, uint64_t seed);

  // Makes one update. The point has the exact loss after it, with lr, batch_size, grad_norm and,
  // where gradients are stochastic, grad_variance. Steps count from 1.
  Point Step();

  std::span<const double> position() const { return position_; }

  Problem problem;
  Optimizer optimizer;

 private:
  Random random_;
  int64_t step_ = 0;
  std::vector<double> position_;
  std::vector<double> previous_;
  std::vector<double> gradient_;
};

struct World {
  std::string name;  // Fit for a run: "w1-curvature".
  std::string description;
  v1::CeilingLabel ceiling = v1::CEILING_UNDETERMINED;  // What binds after `steps`.
  Problem problem;
  Optimizer optimizer;
  v1::RunSettings settings;  // What the trainer would declare. It does not know f*.
  int64_t steps = 1000;
  uint64_t seed = 0;

  Descent Start() const { return {problem, optimizer, seed}; }
};

World CurvatureWorld(uint64_t seed = 1);    // W1
World NonsmoothWorld(uint64_t seed = 1);    // W2
World AcceleratedWorld(uint64_t seed = 1);  // W3
World NoiseWorld(uint64_t seed = 1);        // W4

// W1 to W4, in order.
std::vector<World> Worlds(uint64_t seed = 1);

// Passes on the point of each of the world's steps.
void RunWorld(const World& world, absl::FunctionRef<void(const Point&)> emit);
std::vector<Point> WorldPoints(const World& world);

}  // namespace optatlas
