#include "lib/forecast/plan.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "tests/support/runs.h"

namespace optatlas {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using Rate = std::function<double(double step)>;

RunView RunAt(const Rate& lr, int64_t steps, const v1::RunSettings& settings = {}) {
  std::vector<Point> points = LossCurve(steps, [](double step) { return 2 + 5 / std::sqrt(step); });
  for (Point& point : points) point.Set(v1::COLUMN_LR, lr(static_cast<double>(point.step)));
  return ViewOf(points, settings);
}

Plan PlanOf(const RunView& run, const v1::ReportOptions& options = {}) {
  return PlanAhead(run, options).value();
}

double Cosine(double step) {
  if (step < 100) return step / 100;
  return 0.1 + 0.45 * (1 + std::cos(std::numbers::pi * std::min((step - 100) / 1900, 1.0)));
}
double Linear(double step) { return std::min(step / 100, (2000 - step) / 1900); }
double LateLinear(double step) { return std::min(1.0, (2000 - step) / 1300); }
double SquareRoot(double step) { return 1 - std::sqrt(std::max(step - 700, 0.0) / 1300); }

TEST(Plan, ContinuesADecayToItsEnd) {
  for (const Rate lr : {Cosine, Linear, LateLinear, SquareRoot}) {
    const Plan plan = PlanOf(RunAt(lr, 1000));
    EXPECT_TRUE(plan.end_known);
    EXPECT_NEAR(static_cast<double>(plan.end()), 2000, 20);
    EXPECT_NEAR(plan.curve.At(500), lr(1500), 0.01);
  }
}

TEST(Plan, KnowsThatSomeDecaysNeverEnd) {
  const Plan plan = PlanOf(RunAt([](double step) { return 1 / std::sqrt(step); }, 1000));
  EXPECT_FALSE(plan.end_known);
  EXPECT_FALSE(plan.finished);
  EXPECT_NEAR(plan.curve.At(500), 1 / std::sqrt(1500), 1e-4);
}

TEST(Plan, HoldsARateThatHasSteppedDownAndSaysWhatItAssumes) {
  for (const int64_t steps : {802, 830, 1200}) {
    const Plan plan = PlanOf(RunAt([](double step) { return step < 800 ? 1 : 0.1; }, steps));
    EXPECT_EQ(plan.curve.At(300), 0.1);
    EXPECT_THAT(plan.assumptions, Contains(HasSubstr("No end is planned")));
    EXPECT_THAT(plan.assumptions, Contains(HasSubstr("stays at 0.1")));
  }
}

TEST(Plan, IsFinishedAtItsEndUnlessAskedToGoOn) {
  EXPECT_TRUE(PlanOf(RunAt(Cosine, 1999)).finished);
  v1::RunSettings settings;
  settings.set_planned_steps(500);
  const RunView run = RunAt([](double) { return 1; }, 500, settings);
  EXPECT_TRUE(PlanOf(run).finished);
  v1::ReportOptions options;
  options.mutable_advice()->set_horizon(100);
  EXPECT_EQ(PlanOf(run, options).end(), 600);
}

TEST(Plan, ScalesTheDeclaredScheduleByAMove) {
  v1::RunSettings settings;
  for (const int64_t step : {0, 2000}) {
    settings.mutable_schedule()->add_steps(step);
    settings.mutable_schedule()->add_lr(step == 0 ? 1 : 0);
  }
  const auto lr = [](double step) { return (step > 900 ? 0.3 : 1) * (1 - step / 2000); };
  const Plan plan = PlanOf(RunAt(lr, 1000, settings));
  EXPECT_EQ(plan.end(), 2000);
  EXPECT_NEAR(plan.curve.At(500), lr(1500), 1e-9);
}

TEST(Plan, RefusesOptionsThatLeaveNoStepAhead) {
  const RunView run = RunAt(Linear, 1000);
  v1::ReportOptions options;
  options.mutable_advice()->set_horizon(0);
  EXPECT_THAT(std::string(PlanAhead(run, options).status().message()), HasSubstr("horizon"));
  options.Clear();
  options.mutable_advice()->mutable_schedule()->add_steps(1000);
  options.mutable_advice()->mutable_schedule()->add_lr(1);
  EXPECT_THAT(std::string(PlanAhead(run, options).status().message()), HasSubstr("1,000"));
}

}  // namespace
}  // namespace optatlas
