#include "workloads/worlds.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace optatlas {
namespace {

// `count` values from 1 down to `lowest`, evenly spaced in their logarithm.
std::vector<double> Spectrum(int count, double lowest) {
  std::vector<double> values(count);
  for (int i = 0; i < count; ++i) values[i] = std::pow(lowest, i / (count - 1.0));
  return values;
}

// No coordinate is near zero, so every direction takes part.
std::vector<double> RandomStart(int count, Random& random) {
  std::vector<double> start(count);
  for (double& x : start) x = random.Uniform(0.7, 1.3) * (random.Uniform() < 0.5 ? -1 : 1);
  return start;
}

Problem StronglyConvexQuadratic(int dimension, double condition_number, Random& random) {
  std::vector<double> start = RandomStart(dimension, random);
  return Quadratic(Spectrum(dimension, 1 / condition_number), std::move(start),
                   random.Uniform(0.1, 1));
}

double Dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// f* + the mean of |a_i . x|: an L1 regression with an exact fit, so every kink is active there.
Problem AbsoluteRegression(int examples, int dimension, Random& random) {
  std::vector<std::vector<double>> rows(examples, std::vector<double>(dimension));
  for (std::vector<double>& row : rows) {
    for (double& entry : row) entry = random.Normal();
  }
  Problem problem;
  problem.start = RandomStart(dimension, random);
  problem.f_star = random.Uniform(0.1, 1);
  problem.value = [rows, examples, f_star = problem.f_star](std::span<const double> x) {
    double sum = 0;
    for (const std::vector<double>& row : rows) sum += std::abs(Dot(row, x));
    return f_star + sum / examples;
  };
  problem.gradient = [rows, examples](std::span<const double> x, std::span<double> gradient) {
    std::fill(gradient.begin(), gradient.end(), 0);
    for (const std::vector<double>& row : rows) {
      const double weight = std::copysign(1.0 / examples, Dot(row, x));
      for (size_t i = 0; i < row.size(); ++i) gradient[i] += weight * row[i];
    }
  };
  return problem;
}

World Declared(World world, const std::string& optimizer, uint64_t seed) {
  world.settings.set_optimizer(optimizer);
  world.settings.set_parameters(static_cast<int64_t>(world.problem.start.size()));
  if (world.problem.smoothness) world.settings.set_smoothness(*world.problem.smoothness);
  // The gradient noise must not repeat the draws that made the problem.
  world.seed = Random(seed).Next();
  return world;
}

}  // namespace

void Problem::StochasticGradient(std::span<const double> x, int batch_size, Random& random,
                                 std::span<double> out) const {
  gradient(x, out);
  if (gradient_variance == 0) return;
  const double deviation =
      std::sqrt(gradient_variance / batch_size / static_cast<double>(x.size()));
  for (double& entry : out) {
    entry += deviation * (noise_degrees > 2
                              ? random.StudentT(noise_degrees) * std::sqrt(1 - 2 / noise_degrees)
                              : random.Normal());
  }
}

Problem Quadratic(std::vector<double> curvatures, std::vector<double> start, double f_star) {
  Problem problem;
  problem.start = std::move(start);
  problem.f_star = f_star;
  problem.smoothness = *std::max_element(curvatures.begin(), curvatures.end());
  problem.value = [curvatures, f_star](std::span<const double> x) {
    double sum = 0;
    for (size_t i = 0; i < x.size(); ++i) sum += curvatures[i] * x[i] * x[i];
    return f_star + sum / 2;
  };
  problem.gradient = [curvatures = std::move(curvatures)](std::span<const double> x,
                                                          std::span<double> gradient) {
    for (size_t i = 0; i < x.size(); ++i) gradient[i] = curvatures[i] * x[i];
  };
  return problem;
}

Problem DegenerateQuadratic(uint64_t seed) {
  Random random(seed);
  return StronglyConvexQuadratic(120, 1e8, random);
}

Descent::Descent(Problem problem, const Optimizer& optimizer, uint64_t seed)
    : problem(std::move(problem)),
      optimizer(optimizer),
      random_(seed),
      position_(this->problem.start),
      previous_(position_),
      gradient_(position_.size()) {}

Point Descent::Step() {
  const auto k = static_cast<double>(++step_);
  const double momentum = optimizer.nesterov ? (k - 1) / (k + 2) : 0;
  for (size_t i = 0; i < position_.size(); ++i) {
    const double velocity = position_[i] - previous_[i];
    previous_[i] = position_[i];
    position_[i] += momentum * velocity;
  }
  problem.StochasticGradient(position_, optimizer.batch_size, random_, gradient_);
  const double lr = optimizer.lr / std::pow(k, optimizer.lr_decay);
  for (size_t i = 0; i < position_.size(); ++i) position_[i] -= lr * gradient_[i];

  Point point(step_, {{v1::COLUMN_LOSS, problem.value(position_)},
                      {v1::COLUMN_LR, lr},
                      {v1::COLUMN_BATCH_SIZE, optimizer.batch_size},
                      {v1::COLUMN_GRAD_NORM, std::sqrt(Dot(gradient_, gradient_))}});
  if (problem.gradient_variance > 0) {
    point.Set(v1::COLUMN_GRAD_VARIANCE, problem.gradient_variance);
  }
  return point;
}

World CurvatureWorld(uint64_t seed) {
  Random random(seed);
  World world;
  world.name = "w1-curvature";
  world.description = "gradient descent on a smooth, strongly convex quadratic";
  world.ceiling = v1::CEILING_CURVATURE;
  world.problem = StronglyConvexQuadratic(12, random.Uniform(100, 200), random);
  world.optimizer = {.lr = 1};
  return Declared(std::move(world), "gd", seed);
}

World NonsmoothWorld(uint64_t seed) {
  Random random(seed);
  World world;
  world.name = "w2-nonsmooth";
  world.description = "the subgradient method on an L1 regression";
  world.ceiling = v1::CEILING_NONSMOOTH;
  world.problem = AbsoluteRegression(60, 10, random);
  world.optimizer = {.lr = 1, .lr_decay = 0.5};
  return Declared(std::move(world), "subgradient", seed);
}

World AcceleratedWorld(uint64_t seed) {
  World world;
  world.name = "w3-accelerated";
  world.description = "Nesterov's method on a smooth convex quadratic with flat directions";
  world.ceiling = v1::CEILING_ACCELERATED;
  world.problem = DegenerateQuadratic(seed);
  world.optimizer = {.lr = 1, .nesterov = true};
  return Declared(std::move(world), "nesterov", seed);
}

World NoiseWorld(uint64_t seed) {
  Random random(seed);
  World world;
  world.name = "w4-noise";
  world.description = "SGD with a constant step on a strongly convex quadratic";
  world.ceiling = v1::CEILING_NOISE;
  world.problem = StronglyConvexQuadratic(12, 4, random);
  world.problem.gradient_variance = 4;
  world.optimizer = {.lr = 0.4, .batch_size = 8};
  return Declared(std::move(world), "sgd", seed);
}

std::vector<World> Worlds(uint64_t seed) {
  return {CurvatureWorld(seed), NonsmoothWorld(seed), AcceleratedWorld(seed), NoiseWorld(seed)};
}

void RunWorld(const World& world, absl::FunctionRef<void(const Point&)> emit) {
  Descent descent = world.Start();
  for (int64_t step = 0; step < world.steps; ++step) emit(descent.Step());
}

std::vector<Point> WorldPoints(const World& world) {
  std::vector<Point> points;
  RunWorld(world, [&](const Point& point) { points.push_back(point); });
  return points;
}

}  // namespace optatlas
