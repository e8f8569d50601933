#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "lib/report/diagnosis_text.h"
#include "tests/lib/diagnose/diagnosed.h"

namespace optatlas {
namespace {

using testing::HasSubstr;
using testing::Not;

// A language model's curve: 2 + 20 / sqrt(step) under the scatter of its batches.
std::vector<Point> Pretraining(int64_t steps, double scatter, uint64_t seed = 1) {
  Random random(seed);
  return LossCurve(steps,
                   [&](double k) { return 2 + 20 / std::sqrt(k) + scatter * random.Normal(); });
}

double StepOf(const Point& point) { return static_cast<double>(point.step); }

v1::Phase PhaseOf(std::span<const Point> points) { return Diagnosed(points).progress().phase(); }

TEST(Progress, NamesEachPhase) {
  EXPECT_EQ(PhaseOf(Pretraining(3, 0.01)), v1::PHASE_STARTING);
  EXPECT_EQ(PhaseOf(With(Pretraining(100, 0.01), v1::COLUMN_LR, StepOf)), v1::PHASE_WARMING_UP);
  EXPECT_EQ(PhaseOf(Pretraining(5000, 0.05)), v1::PHASE_DESCENDING);
  EXPECT_EQ(PhaseOf(WorldPoints(NoiseWorld())), v1::PHASE_NOISE_DOMINATED);
  EXPECT_EQ(PhaseOf(LossCurve(100, [](double) { return 2.3; })), v1::PHASE_PLATEAU);

  std::vector<Point> points = Pretraining(2000, 0.02);
  EXPECT_EQ(PhaseOf(With(points, v1::COLUMN_LOSS,
                         [](const Point& p) { return p.loss() + (p.step > 1800 ? 0.5 : 0); })),
            v1::PHASE_UNSTABLE);
  const auto explode = [](const Point& p) {
    return p.loss() * std::exp(std::max(StepOf(p) - 1970, 0.0));
  };
  EXPECT_EQ(PhaseOf(With(points, v1::COLUMN_LOSS, explode)), v1::PHASE_DIVERGED);
  points.back().Set(v1::COLUMN_LOSS, kNaN);
  EXPECT_EQ(PhaseOf(points), v1::PHASE_DIVERGED);

  World too_fast = CurvatureWorld();
  too_fast.optimizer.lr = 2.005;
  EXPECT_EQ(PhaseOf(WorldPoints(too_fast)), v1::PHASE_DIVERGED);
}

TEST(Progress, ASlowDescentUnderBatchNoiseIsNeverToldThatItHasStopped) {
  int descending = 0;
  for (int seed = 1; seed <= 60; ++seed) {
    // The last third gains 0.08, and one point scatters by 0.2 to 1.2.
    const std::vector<Point> points = Pretraining(3000, 0.2 * (1 + seed % 6), seed);
    const v1::Report report = Diagnosed(points);
    EXPECT_NE(report.ceiling().label(), v1::CEILING_NOISE) << seed;
    EXPECT_THAT(report.progress().phase(),
                testing::AnyOf(v1::PHASE_DESCENDING, v1::PHASE_NOISE_DOMINATED));
    descending += report.progress().phase() == v1::PHASE_DESCENDING ? 1 : 0;
  }
  EXPECT_GE(descending, 55);
}

TEST(Progress, SmoothsTheLossAndMeasuresItsScatter) {
  const v1::Progress progress = Diagnosed(Pretraining(20'000, 0.1)).progress();
  EXPECT_NEAR(progress.loss(), 2 + 20 / std::sqrt(20'000), 0.01);
  EXPECT_NEAR(progress.scatter(), 0.1, 0.03);
  const double gain = 20 / std::sqrt(progress.window().first_step()) - 20 / std::sqrt(20'000);
  EXPECT_NEAR(progress.gain().value(), gain, 0.015);
}

TEST(Progress, ARunWithoutALabelStillGetsItsStepsToATarget) {
  v1::ReportOptions options;
  options.set_target(2 + 20 / std::sqrt(8000));
  const v1::Ceiling ceiling = Diagnosed(Pretraining(5000, 0.02), {}, options).ceiling();
  EXPECT_EQ(ceiling.label(), v1::CEILING_UNDETERMINED);
  EXPECT_NEAR(ceiling.target().steps().value(), 3000, 400);
}

TEST(Progress, TheExponentIsAgainstTheCumulativeLearningRate) {
  // After a long warm-up, the loss is a power law in the sum of the rates and not in the step.
  std::vector<Point> points;
  double sum = 0;
  Random random(1);
  for (int step = 1; step <= 4000; ++step) {
    const double lr = std::min(step / 1500.0, 1.0);
    sum += lr;
    const double loss = 2 + 30 * std::pow(sum, -0.6) + 0.002 * random.Normal();
    points.push_back(Point(step, {{v1::COLUMN_LOSS, loss}, {v1::COLUMN_LR, lr}}));
  }
  const v1::Estimate exponent = Diagnosed(points).progress().exponent();
  EXPECT_NEAR(exponent.value(), 0.6, 0.02);
  EXPECT_LT(exponent.low(), exponent.high());
}

TEST(Progress, SaysWhenTheHeldOutLossRises) {
  const auto with_evaluations = [](double rise, uint64_t seed) {
    Random random(seed);
    std::vector<Point> points = Pretraining(3000, 0.02, seed);
    for (Point& point : points) {
      if (point.step % 100 != 0) continue;
      const double k = std::min(StepOf(point), 1500.0);
      point.Set(v1::COLUMN_EVAL_LOSS,
                2 + 20 / std::sqrt(k) + rise * (StepOf(point) - k) + 0.005 * random.Normal());
    }
    return Diagnosed(points).progress();
  };
  int false_alarms = 0;
  for (int seed = 1; seed <= 30; ++seed) {
    const v1::Progress progress = with_evaluations(1e-4, seed);
    EXPECT_NEAR(progress.overfitting().best_step(), 1500, 200);
    EXPECT_THAT(progress.text(), HasSubstr("overfitting"));
    false_alarms += with_evaluations(0, seed).has_overfitting() ? 1 : 0;
  }
  EXPECT_LE(false_alarms, 1);
}

TEST(Progress, ExtremeInputGivesASaneReport) {
  const double values[] = {0, 1, -1, 5e-324, 1e-300, 9e99, -9e99, 1e308, kNaN, INFINITY};
  Random random(3);
  const auto any = [&] { return values[random.Below(std::size(values))]; };
  for (int trial = 0; trial < 1500; ++trial) {
    const int64_t count = trial % 3 == 0 ? 1 + trial % 20 : 300;
    const int64_t strides[] = {1, 1000, std::numeric_limits<int64_t>::max() / 400};
    const int64_t stride = strides[random.Below(3)];
    const int64_t first = trial % 4 == 0 ? std::numeric_limits<int64_t>::max() - count * stride : 0;
    const double offset = any(), scale = any(), lr = any(), wild = trial % 5 == 0 ? 0.2 : 0;
    const size_t shape = random.Below(4);
    std::vector<Point> points;
    for (int64_t i = 0; i < count; ++i) {
      const auto k = static_cast<double>(i + 1);
      const double shapes[] = {1 / k, std::exp(-k), std::exp(-k / 30), random.Normal()};
      const double loss = random.Uniform() < wild ? any() : offset + scale * shapes[shape];
      points.push_back(Point(first + i * stride, {{v1::COLUMN_LOSS, loss}}));
      if (trial % 2 == 0) continue;
      points.back().Set(v1::COLUMN_LR, lr).Set(v1::COLUMN_GRAD_NORM, any());
      points.back().Set(v1::COLUMN_EVAL_LOSS, any());
    }
    v1::RunSettings settings;
    v1::ReportOptions options;
    if (const double f_star = any(); Usable(f_star) && trial % 7 == 0) settings.set_f_star(f_star);
    if (const double target = any(); Usable(target)) options.set_target(target);
    const v1::Report report = Diagnosed(points, settings, options);
    EXPECT_NE(report.progress().text(), "");
    EXPECT_NE(report.ceiling().reason(), "");
    ASSERT_THAT(report.ShortDebugString() + DiagnosisText(report),
                Not(testing::ContainsRegex("[ (-](nan|inf)")))
        << trial;
  }
}

TEST(Progress, TextShowsTheRemovableNoiseAndTheTemplates) {
  v1::Report report = Diagnosed(WorldPoints(NoiseWorld()));
  report.mutable_progress()->mutable_removable_noise()->set_value(0.25);
  EXPECT_THAT(DiagnosisText(report),
              testing::AllOf(HasSubstr("Phase: noise dominated"), HasSubstr("Ceiling: noise"),
                             testing::ContainsRegex("removable noise +0.25"),
                             testing::ContainsRegex("noise +[0-9.]+ +[0-9.]+ +fits")));
}

}  // namespace
}  // namespace optatlas
