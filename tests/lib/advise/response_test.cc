#include "lib/advise/response.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "lib/stats/random.h"
#include "tests/support/runs.h"

namespace optatlas {
namespace {

constexpr double kLr = 6e-4;

// 2,000 steps of `loss` at one rate, with a scatter of 5%.
LossModel ModelOf(const std::function<double(double)>& loss) {
  Random random(3);
  std::vector<Point> points =
      LossCurve(2000, [&](double step) { return loss(step) * (1 + 0.05 * random.Normal()); });
  for (Point& point : points) point.Set(v1::COLUMN_LR, kLr);
  const RunView run = ViewOf(points);
  return LossModel::Fit(run, PlanAhead(run, {}).value()).value();
}

double PowerLaw(double step) { return 9 * std::pow(step + 10, -0.3); }

// Where `steps` more lead at `lr_factor` times the rate.
Waypoint After(const LossModel& model, const Response& response, double steps, double lr_factor) {
  const Course course{.origin = model.now(), .leg_steps = steps, .lr = {kLr}};
  const Effect effect{.lr_factor = lr_factor};
  return response.RouteOf(course, {&effect, 1}).waypoints.back();
}

TEST(Response, ALossThatLevelsOffLosesItsSlopeFasterThanAPowerLaw) {
  const auto excess = [](const LossModel& model) {
    return Response(model, {}).RunUnder({}).shape - model.fit().shape();
  };
  EXPECT_GT(excess(ModelOf([](double step) { return 0.1 + 1 / (1 + std::exp(step / 170 - 4)); })),
            0.5);
  EXPECT_LT(excess(ModelOf(PowerLaw)), 0.1);
}

TEST(Response, OnlyALongPilotShowsAllTheHarmOfAHigherRate) {
  const LossModel model = ModelOf(PowerLaw);
  const Response response(model, {});
  const Response::Run run = response.RunUnder({});
  const auto harm_to_come = [&](double steps) {
    const Waypoint with = After(model, response, steps, 3);
    const Waypoint without = After(model, response, steps, 1);
    return response.Change(run, {}, with) - response.Change(run, {}, without) -
           response.Shown(run, {}, with, without);
  };
  EXPECT_GT(harm_to_come(40), run.noise_now);
  EXPECT_LT(harm_to_come(400), harm_to_come(40) / 2);
  EXPECT_NEAR(harm_to_come(2000), 0, 1e-6);
}

}  // namespace
}  // namespace optatlas
