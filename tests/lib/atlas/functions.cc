#include "tests/lib/atlas/functions.h"

#include <algorithm>
#include <cmath>

#include "gtest/gtest.h"
#include "lib/atlas/probe_inputs.h"
#include "lib/report/report.h"
#include "tests/support/runs.h"

namespace optatlas {

Problem Separable(const std::function<double(double)>& value,
                  const std::function<double(double)>& slope, std::vector<double> start) {
  return {.value =
              [value](std::span<const double> x) {
                double sum = 0;
                for (const double coordinate : x) sum += value(coordinate);
                return sum;
              },
          .gradient =
              [slope](std::span<const double> x, std::span<double> gradient) {
                std::transform(x.begin(), x.end(), gradient.begin(), slope);
              },
          .start = std::move(start)};
}

Problem NarrowBand(double epsilon, double start) {
  const auto inside = [=](double x) { return std::clamp(x - 1, 0.0, epsilon * epsilon); };
  return Separable(
      [=](double x) { return x * x + inside(x) * (2 * (x - 1) - inside(x)) / epsilon; },
      [=](double x) { return 2 * x + 2 * inside(x) / epsilon; }, {start});
}

Problem RandomQuadratic(double mu, double l, uint64_t seed) {
  Random random(seed);
  std::vector<double> curvatures, start;
  for (int i = 0; i < 6; ++i) {
    curvatures.push_back(mu * std::pow(l / mu, i / 5.0));
    start.push_back(random.Uniform(0.5, 2));
  }
  return Quadratic(curvatures, start, 0);
}

std::vector<Point> ProbedDescent(const Problem& problem, double lr, int steps,
                                 const std::function<double(double)>& noise) {
  std::vector<double> x = problem.start, gradient(x.size());
  ProbeInputs inputs{std::vector<double>(x.size())};
  std::vector<Point> points;
  for (int step = 0; step < steps; ++step) {
    problem.gradient(x, gradient);
    if (noise) {
      for (double& coordinate : gradient) coordinate += noise(coordinate);
    }
    Point& point = points.emplace_back(step);
    point.Set(v1::COLUMN_LOSS, problem.value(x)).Set(v1::COLUMN_LR, lr);
    EXPECT_TRUE(inputs.Fill(x, gradient, point).ok());
    for (size_t i = 0; i < x.size(); ++i) x[i] -= lr * gradient[i];
  }
  return points;
}

std::vector<Point> Bare(std::vector<Point> points) {
  for (Point& point : points) {
    point.Keep(Bit(v1::COLUMN_LOSS) | Bit(v1::COLUMN_LR) | Bit(v1::COLUMN_GRAD_NORM));
  }
  return points;
}

v1::RunSettings KnownMinimum(double f_star) {
  v1::RunSettings settings;
  settings.set_f_star(f_star);
  return settings;
}

v1::Report ReportOn(const std::vector<Point>& points, const v1::RunSettings& settings) {
  const absl::StatusOr<v1::Report> report = MakeReport(ViewOf(points, settings), {}, {});
  EXPECT_TRUE(report.ok()) << report.status();
  return report.value_or(v1::Report());
}

}  // namespace optatlas
