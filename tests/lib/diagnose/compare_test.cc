#include "lib/diagnose/compare.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "lib/report/compare_text.h"
#include "tests/lib/diagnose/diagnosed.h"

namespace optatlas {
namespace {

using testing::HasSubstr;

// A loss of `height` / step.
RunView Descending(const std::string& name, double height, int64_t steps, double batch_size = 1,
                   double seconds_a_step = 1) {
  std::vector<Point> points = LossCurve(steps, [&](double k) { return height / k; });
  for (Point& point : points) {
    point.Set(v1::COLUMN_BATCH_SIZE, batch_size)
        .Set(v1::COLUMN_WALL_TIME, 1e9 + seconds_a_step * static_cast<double>(point.step));
  }
  RunView run = ViewOf(points);
  run.name = name;
  return run;
}

RunView Named(const std::string& name, std::span<const Point> points) {
  RunView run = ViewOf(points);
  run.name = name;
  return run;
}

v1::Comparison Compared(const std::vector<RunView>& runs, v1::CompareAxis axis = v1::AXIS_STEPS,
                        std::optional<double> target = {}) {
  v1::CompareOptions options;
  options.set_axis(axis);
  if (target) options.set_target(*target);
  return CompareRuns(runs, options).value();
}

TEST(Compare, TheLeaderDependsOnTheAxis) {
  const std::vector<RunView> runs = {Descending("small", 200, 800, 8, 1),
                                     Descending("large", 100, 500, 64, 1.5)};
  const v1::Comparison by_steps = Compared(runs);
  EXPECT_EQ(by_steps.summary(),
            "After 500 steps, large leads with a loss of 0.2, which is 0.2 below small.");
  EXPECT_EQ(by_steps.target(), 0.25);
  EXPECT_EQ(by_steps.runs(0).to_target(), 400);
  EXPECT_EQ(by_steps.runs(1).to_target(), 800);

  const v1::Comparison by_examples = Compared(runs, v1::AXIS_EXAMPLES);
  EXPECT_EQ(by_examples.runs(0).name(), "small");
  EXPECT_EQ(by_examples.common_extent(), 6400);
  EXPECT_EQ(by_examples.runs(1).losses(2).loss().value(), 1);

  const v1::Comparison by_seconds = Compared(runs, v1::AXIS_SECONDS);
  EXPECT_EQ(by_seconds.runs(0).name(), "large");
  EXPECT_EQ(by_seconds.runs(0).to_target(), 399 * 1.5);
}

TEST(Compare, ExtrapolatesToATargetAhead) {
  const v1::Comparison comparison = Compared(
      {Descending("a", 100, 500, 8), Descending("b", 200, 500, 8)}, v1::AXIS_EXAMPLES, 0.1);
  EXPECT_TRUE(comparison.runs(0).extrapolated());
  EXPECT_NEAR(comparison.runs(0).to_target(), 8000, 200);
  EXPECT_NEAR(comparison.runs(1).to_target(), 16'000, 800);
  EXPECT_THAT(ComparisonText(comparison),
              testing::AllOf(HasSubstr("examples to 0.1"), HasSubstr("step^-1"), HasSubstr("~")));
}

TEST(Compare, ALeadWithinTheScatterIsNone) {
  int level = 0;
  Random random(1);
  const auto noisy = [&](double k) { return 2 + 10 / k + 0.1 * random.Normal(); };
  for (int trial = 0; trial < 40; ++trial) {
    const std::string summary =
        Compared({Named("a", LossCurve(900, noisy)), Named("b", LossCurve(900, noisy))}).summary();
    level += summary.find("are level") != std::string::npos ? 1 : 0;
  }
  EXPECT_GE(level, 30);
}

TEST(Compare, ADivergedRunComesLastAndCutsNoOtherShort) {
  const RunView blown = Named("blown", LossCurve(20, [](double k) { return k < 10 ? 0 : kNaN; }));
  const RunView never = Named("never", LossCurve(20, [](double) { return kNaN; }));
  const v1::Comparison comparison =
      Compared({blown, never, Descending("a", 2, 100), Descending("b", 1, 100)});
  EXPECT_EQ(comparison.common_extent(), 100);
  EXPECT_EQ(comparison.runs(0).name(), "b");
  EXPECT_EQ(comparison.runs(2).name(), "blown");
  EXPECT_THAT(ComparisonText(Compared({blown, never})), HasSubstr("Every run has diverged."));
}

TEST(Compare, NamesWhatIsMissing) {
  const std::vector<RunView> runs = {Descending("a", 1, 10),
                                     Named("bare", LossCurve(10, [](double k) { return -k; }))};
  v1::CompareOptions options;
  EXPECT_THAT(CompareRuns(std::span(runs).first(1), options).status().ToString(),
              HasSubstr("at least two"));
  options.set_axis(v1::AXIS_SECONDS);
  EXPECT_THAT(CompareRuns(runs, options).status().ToString(),
              HasSubstr("bare does not log wall_time"));
}

}  // namespace
}  // namespace optatlas
