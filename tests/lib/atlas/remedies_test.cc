#include <algorithm>
#include <cmath>

#include "gmock/gmock.h"
#include "lib/report/theory_text.h"
#include "tests/lib/atlas/functions.h"

namespace optatlas {
namespace {

using testing::HasSubstr;

int StepsToConverge(const Problem& problem, double lr) {
  const std::vector<Point> path = ProbedDescent(problem, lr, 2000);
  const auto done = [&](const Point& point) { return point.loss() < 1e-12 * path[0].loss(); };
  return static_cast<int>(std::find_if(path.begin(), path.end(), done) - path.begin());
}

std::vector<Point> WithSharpness(std::vector<Point> points, double sharpness) {
  for (Point& point : points) point.Set(v1::COLUMN_SHARPNESS, sharpness);
  return points;
}

TEST(StepAdvice, NeverDivergesOnQuadraticsAndRisesOnlyWithABound) {
  int raised = 0, lowered = 0;
  for (uint64_t seed = 0; seed < 240; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const double l = std::pow(10, random.Uniform(-2, 3)),
                 mu = l / std::pow(10, random.Uniform(0.3, 3));
    const double lr = (seed % 5 == 0 ? random.Uniform(2.1, 4) : random.Uniform(0.02, 1.9)) / l;
    Problem problem = RandomQuadratic(mu, l, seed);
    if (seed % 7 == 0) problem.start.back() = 1e-9;  // The sharpest direction is hidden.
    auto points = ProbedDescent(problem, lr, 300);
    if (seed % 2 == 0) points = Bare(points);
    v1::RunSettings settings = seed % 4 < 2 ? KnownMinimum() : v1::RunSettings();
    if (seed % 3 == 1) settings.set_smoothness(l);
    if (seed % 3 == 2) points = WithSharpness(points, l);

    const v1::Report report = ReportOn(points, settings);
    const v1::StepAdvice& step = report.theory().step();
    ASSERT_TRUE(step.has_lr());
    EXPECT_LT(step.lr() * l, 2);
    if (report.recommendation().has_lr() && !report.has_rollback()) {
      EXPECT_LT(report.recommendation().lr() * l, 2) << report.summary();
    }
    if (seed % 3 == 0) {
      EXPECT_LE(step.lr(), lr);
    }
    raised += step.lr() > lr ? 1 : 0;
    lowered += step.lr() < lr ? 1 : 0;
  }
  EXPECT_GT(raised, 30);
  EXPECT_GE(lowered, 48);
}

TEST(StepAdvice, AHiddenDirectionEarnsOnlyAPilot) {
  const auto points = ProbedDescent(Quadratic({1, 100}, {1, 0}, 0), 0.01, 800);
  v1::RunSettings settings = KnownMinimum();
  const v1::Report report = ReportOn(points, settings);
  EXPECT_EQ(report.theory().step().lr(), 0.01);
  EXPECT_NEAR(report.theory().step().pilot_lr(), 1, 0.01);
  EXPECT_TRUE(report.theory().remedies().polyak_step().needs_pilot());
  EXPECT_LE(report.recommendation().lr(), 0.01);
  EXPECT_THAT(TheoryText(report), HasSubstr("pilot"));

  settings.set_smoothness(0.1);  // The trajectory refutes it.
  EXPECT_EQ(ReportOn(points, settings).theory().step().lr(), 0.01);
  settings.set_optimizer("adam");
  EXPECT_FALSE(ReportOn(points, settings).theory().has_step());
}

TEST(StepAdvice, IgnoresANarrowBandOfCurvature) {
  constexpr double kEpsilon = 0.01, kTextbook = kEpsilon / (2 * kEpsilon + 1);
  for (const double start : {1.00005, 3.0, 50.0}) {  // The first is inside the band.
    const Problem band = NarrowBand(kEpsilon, start);
    auto points = WithSharpness(ProbedDescent(band, kTextbook, 400), 2);
    if (start < 2) points[0].Set(v1::COLUMN_SHARPNESS, 2 + 2 / kEpsilon);
    const v1::Report report = ReportOn(points, KnownMinimum());
    const v1::StepAdvice& step = report.theory().step();
    EXPECT_EQ(step.basis(), v1::STEP_BASIS_MEASURED_SHARPNESS);
    EXPECT_GE(StepsToConverge(band, kTextbook), 100 * StepsToConverge(band, step.lr()));
    EXPECT_THAT(report.moves(),
                testing::Contains(testing::Property(&v1::RankedMove::move, "lr_set")));

    // The textbook's L vouches for no larger step, but the trajectory points to one.
    v1::RunSettings settings = KnownMinimum();
    settings.set_smoothness(2 + 2 / kEpsilon);
    const v1::StepAdvice cautious =
        ReportOn(ProbedDescent(band, kTextbook, 400), settings).theory().step();
    EXPECT_EQ(cautious.lr(), kTextbook);
    EXPECT_NEAR(cautious.pilot_lr(), 0.5, 0.02);
  }
}

TEST(Remedies, PolyakStepsNeedTheTrueMinimum) {
  const auto points = ProbedDescent(Quadratic({1, 10}, {1, 1}, 0), 0.02, 500);
  EXPECT_NEAR(ReportOn(points, KnownMinimum()).theory().remedies().polyak_step().value(), 0.5,
              1e-3);
  EXPECT_FALSE(ReportOn(points).theory().remedies().has_polyak_step());
  EXPECT_FALSE(ReportOn(points, KnownMinimum(-0.01)).theory().remedies().has_polyak_step());
}

TEST(Remedies, LossProportionalStepsSuitLinearGrowth) {
  // Logistic regression on one example of each class.
  const Problem logistic = Separable([](double x) { return std::log(2 * std::cosh(x / 2)); },
                                     [](double x) { return std::tanh(x / 2) / 2; }, {200});
  const v1::Remedies remedies = ReportOn(ProbedDescent(logistic, 1, 500)).theory().remedies();
  ASSERT_TRUE(remedies.has_loss_proportional_step());
  double x = 200;
  for (int step = 0; step < 100; ++step) {
    x -= remedies.loss_proportional_step().value() * logistic.value({&x, 1}) * std::tanh(x / 2) / 2;
  }
  EXPECT_NEAR(x, 0, 1e-6);  // Fixed steps are still at 150.
  const auto bowl = ProbedDescent(Quadratic({1}, {200}, 1), 0.1, 500);
  EXPECT_FALSE(ReportOn(bowl).theory().remedies().has_loss_proportional_step());
}

TEST(Remedies, ASaddleEarnsAPerturbationAndAMinimumDoesNot) {
  const auto well = [](double y) {
    return Separable([](double x) { return std::pow(x * x - 1, 2) / 4; },
                     [](double x) { return x * (x * x - 1); }, {2, y});
  };
  const auto remedies = [&](double y, const v1::RunSettings& settings) {
    return ReportOn(ProbedDescent(well(y), 0.05, 200), settings).theory().remedies();
  };
  EXPECT_TRUE(remedies(0, KnownMinimum()).perturb().needs_pilot());
  EXPECT_TRUE(remedies(1e-7, {}).perturb().needs_pilot());
  EXPECT_FALSE(remedies(0.5, KnownMinimum()).has_perturb());
}

TEST(Explanations, NameTheTheoremBehindEachWorldAndTheFrontiersOfItsMoves) {
  const auto theory_of = [](const World& world) {
    std::vector<Point> points;
    RunWorld(world, [&](const Point& point) { points.push_back(point); });
    return ReportOn(points, world.settings).theory();
  };
  EXPECT_EQ(theory_of(CurvatureWorld(1)).theorem().variant(), "T6");
  EXPECT_EQ(theory_of(AcceleratedWorld(1)).theorem().variant(), "T4");
  EXPECT_THAT(theory_of(NoiseWorld(1)).theorem().axioms(), testing::Contains("A7"));
  const v1::Theory kinked = theory_of(NonsmoothWorld(1));
  EXPECT_EQ(kinked.theorem().variant(), "T13");
  const auto smoothing = std::find_if(kinked.moves().begin(), kinked.moves().end(),
                                      [](const auto& move) { return move.move() == "smoothing"; });
  ASSERT_NE(smoothing, kinked.moves().end());
  EXPECT_EQ(smoothing->adds_axiom(), "A2");
  EXPECT_EQ(smoothing->frontier(), "inverse-root -> accelerated");
}

}  // namespace
}  // namespace optatlas
