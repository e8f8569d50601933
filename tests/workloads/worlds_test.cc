#include "workloads/worlds.h"

#include <gtest/gtest.h>

#include <cmath>

namespace optatlas {
namespace {

TEST(Worlds, GradientsMatchFiniteDifferences) {
  for (const World& world : Worlds(3)) {
    std::vector<double> x = world.problem.start, gradient(x.size());
    world.problem.gradient(x, gradient);
    const double value = world.problem.value(x);
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] += 1e-6;
      EXPECT_NEAR((world.problem.value(x) - value) / 1e-6, gradient[i], 1e-5) << world.name;
      x[i] = world.problem.start[i];
    }
  }
}

TEST(Worlds, RunsApproachTheirMinimumFromAbove) {
  for (const World& world : Worlds()) {
    const std::vector<Point> points = WorldPoints(world);
    ASSERT_EQ(points.size(), world.steps);
    const double f_star = world.problem.f_star;
    for (const Point& point : points) ASSERT_GE(point.loss(), f_star) << world.name;
    EXPECT_LT(points.back().loss() - f_star,
              (world.problem.value(world.problem.start) - f_star) / 10);
  }
}

TEST(Worlds, BatchGradientsHaveTheDeclaredVariance) {
  for (const double degrees : {0, 8}) {
    Problem problem = NoiseWorld().problem;
    problem.noise_degrees = degrees;
    const std::vector<double> minimiser(problem.start.size());
    std::vector<double> gradient = minimiser;
    Random random(1);
    double squares = 0;
    for (int draw = 0; draw < 2000; ++draw) {
      problem.StochasticGradient(minimiser, 4, random, gradient);
      for (const double entry : gradient) squares += entry * entry;
    }
    EXPECT_NEAR(4 * squares / 2000 / problem.gradient_variance, 1, 0.05);
  }
}

TEST(Worlds, ACopyContinuesLikeItsOriginal) {
  Descent original = NoiseWorld().Start();
  for (int step = 0; step < 10; ++step) original.Step();
  Descent same = original, branch = original;
  branch.optimizer.batch_size *= 2;
  const Point next = original.Step();
  EXPECT_EQ(same.Step(), next);
  EXPECT_NE(branch.Step().loss(), next.loss());
}

}  // namespace
}  // namespace optatlas
