#include <cmath>
#include <numbers>

#include "gmock/gmock.h"
#include "lib/atlas/probe_inputs.h"
#include "lib/atlas/verdicts.h"
#include "lib/base/json.h"
#include "lib/report/theory_text.h"
#include "tests/lib/atlas/functions.h"
#include "tests/support/runs.h"

namespace optatlas {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> Contradicted(const std::vector<Point>& points,
                                      const v1::RunSettings& settings = KnownMinimum()) {
  const v1::Report report = ReportOn(points, settings);
  std::vector<std::string> ids;
  for (const v1::AxiomEvidence& evidence : report.theory().axioms()) {
    if (evidence.verdict() == v1::VERDICT_CONTRADICTED) ids.push_back(evidence.axiom());
  }
  return ids;
}

// A symmetric stable variate (Chambers, Mallows and Stuck, 1976).
double Stable(double alpha, Random& random) {
  const double angle = std::numbers::pi * (random.Uniform() - 0.5);
  const double weight = -std::log(1 - random.Uniform());
  return std::sin(alpha * angle) / std::pow(std::cos(angle), 1 / alpha) *
         std::pow(std::cos((1 - alpha) * angle) / weight, (1 - alpha) / alpha);
}

Problem Quartic() {
  return Separable([](double x) { return std::pow(x, 4); },
                   [](double x) { return 4 * std::pow(x, 3); }, {1});
}

TEST(ProbeInputs, FollowTheColumnDefinitions) {
  ProbeInputs inputs({1, 1});
  Point first, second;
  ASSERT_TRUE(inputs.Fill(std::vector<double>{4, 5}, std::vector<double>{1, 0}, first).ok());
  EXPECT_FALSE(first.Has(v1::COLUMN_SECANT_PRODUCT));
  EXPECT_EQ(first.Get(v1::COLUMN_SOLUTION_DISTANCE), 5);
  EXPECT_EQ(first.Get(v1::COLUMN_SOLUTION_PRODUCT), 3);
  EXPECT_FALSE(inputs.Fill(std::vector<float>{1}, std::vector<float>{1}, second).ok());
  ASSERT_TRUE(inputs.Fill(std::vector<float>{4, 3}, std::vector<float>{4, -4}, second).ok());
  EXPECT_EQ(second.Get(v1::COLUMN_PARAM_NORM), 5);
  EXPECT_EQ(second.Get(v1::COLUMN_PARAM_CHANGE_NORM), 2);
  EXPECT_EQ(second.Get(v1::COLUMN_GRAD_CHANGE_NORM), 5);
  EXPECT_EQ(second.Get(v1::COLUMN_SECANT_PRODUCT), 8);
}

TEST(Probes, RecoverMuAndBoundLOnQuadratics) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const double mu = std::pow(10, random.Uniform(-2, 2)), l = mu * random.Uniform(5, 200);
    const double lr = random.Uniform(0.3, 1.5) / l;
    const int steps = static_cast<int>(10 / (lr * mu));
    const auto points = ProbedDescent(RandomQuadratic(mu, l, seed), lr, steps);
    const v1::Theory full = ReportOn(points, KnownMinimum()).theory();
    EXPECT_EQ(full.probes().conditions_size(), 12);
    for (const v1::ConditionProbe& probe : full.probes().conditions()) {
      if (probe.condition().ends_with('-')) {
        EXPECT_NEAR(probe.constant(), mu, 0.01 * mu) << probe.condition();
      } else {
        EXPECT_LE(probe.constant(), l * 1.0001) << probe.condition();
      }
    }
    EXPECT_NEAR(full.probes().kl_exponent().value(), 0.5, 0.01);
    EXPECT_NEAR(full.probes().sharpness_exponent().value(), 2, 0.02);
    EXPECT_THAT(full.world(), ElementsAre("A1", "A2", "A3", "A4", "A5", "A9", "A11"));
    EXPECT_EQ(full.theorem().variant(), "T5");

    const v1::Theory bare = ReportOn(Bare(points)).theory();
    EXPECT_TRUE(bare.probes().gap_estimated());
    EXPECT_NEAR(ProbedConstant(bare.probes(), "PL-"), mu, 0.02 * mu);
    EXPECT_THAT(ProbedConstant(bare.probes(), "SC+"),
                testing::AllOf(testing::Gt(l / 2), testing::Le(l)));
    EXPECT_EQ(bare.theorem().variant(), "T6");
    EXPECT_THAT(bare.axioms(kStronglyConvex - 1).log(), Contains("solution_distance"));
  }
}

TEST(Probes, BoundLWhenTheLossIsLoggedAfterTheUpdate) {
  Descent descent(RandomQuadratic(1, 100, 3), {.lr = 0.01}, 0);
  std::vector<Point> points(1000);
  for (Point& point : points) point = descent.Step();
  const v1::Probes probes = ReportOn(points, KnownMinimum()).theory().probes();
  EXPECT_LE(ProbedConstant(probes, "PL+"), 100);
  EXPECT_LE(ProbedConstant(probes, "SC+"), 100);
  EXPECT_NEAR(ProbedConstant(probes, "PL-"), 1, 0.01);
}

TEST(Counterworlds, AConcaveBowlContradictsConvexity) {
  const auto points = ProbedDescent(Quadratic({-1, -1}, {1, 2}, 0), 1, 30);
  for (const auto& trace : {points, Bare(points)}) {
    EXPECT_THAT(Contradicted(trace, {}), ElementsAre("A1", "A3", "A6"));
  }
}

TEST(Counterworlds, TheOneNormContradictsSmoothness) {
  const Problem kinked = Separable([](double x) { return std::abs(x); },
                                   [](double x) { return x > 0 ? 1 : -1; }, {1.003, -2.017, 0.554});
  v1::RunSettings settings = KnownMinimum();
  settings.set_optimizer("subgradient");
  const auto points = ProbedDescent(kinked, 0.01, 600);
  EXPECT_THAT(Contradicted(points, settings), ElementsAre("A2", "A14"));
  EXPECT_THAT(Contradicted(Bare(points)), ElementsAre("A2", "A14"));
}

TEST(Counterworlds, RankDeficiencyContradictsStrongConvexityButNotPl) {
  const auto points = ProbedDescent(Quadratic({0, 1, 4}, {1, 1, 1}, 0), 0.05, 400);
  EXPECT_THAT(Contradicted(points), ElementsAre("A3", "A6"));
  EXPECT_TRUE(Supports(ReportOn(points, KnownMinimum()).theory(), kPl));
}

TEST(Counterworlds, AGaussianWellContradictsPlButNotLocalGrowth) {
  const Problem well = Separable([](double x) { return -std::expm1(-x * x); },
                                 [](double x) { return 2 * x * std::exp(-x * x); }, {3});
  for (const int steps : {200, 2000}) {  // Still on the plateau, and down the well.
    const auto points = ProbedDescent(well, 0.25, steps);
    for (const auto& trace : {points, Bare(points)}) {
      EXPECT_THAT(Contradicted(trace), ElementsAre("A1", "A3", "A4", "A6")) << steps;
    }
  }
}

TEST(Counterworlds, TheQuarticContradictsTheErrorBoundAndQuadraticGrowth) {
  const auto points = ProbedDescent(Quartic(), 0.05, 1000);
  for (const auto& trace : {points, Bare(points)}) {
    EXPECT_THAT(Contradicted(trace), ElementsAre("A3", "A4", "A5", "A6", "A9"));
    const v1::Theory theory = ReportOn(trace, KnownMinimum()).theory();
    EXPECT_NEAR(theory.probes().kl_exponent().value(), 0.75, 0.01);
    EXPECT_NEAR(theory.probes().sharpness_exponent().value(), 4, 0.05);
    EXPECT_TRUE(theory.remedies().mirror_descent().needs_pilot());
  }
}

TEST(Counterworlds, ABowlContradictsOnlyTheLipschitzBound) {
  EXPECT_THAT(Contradicted(ProbedDescent(Quadratic({1, 1}, {3, 4}, 0), 0.1, 200)),
              ElementsAre("A6"));
}

TEST(Counterworlds, StableNoiseContradictsBoundedVarianceAndNormalNoiseDoesNot) {
  const Problem bowl = Quadratic({1, 1}, {3, 4}, 0);
  for (uint64_t seed = 0; seed < 5; ++seed) {
    Random random(seed);
    const auto heavy = ProbedDescent(bowl, 0.05, 4000, [&](double) { return Stable(1.3, random); });
    const v1::Theory theory = ReportOn(heavy).theory();
    EXPECT_TRUE(Contradicts(theory, kBoundedVariance)) << ToJson(theory.probes());
    EXPECT_NEAR(theory.probes().tail_index().value(), 1.3, 0.4);
    EXPECT_GT(theory.remedies().clip().value(), 1);
    v1::RunSettings clipped;
    clipped.set_clip_norm(1);
    EXPECT_FALSE(ReportOn(heavy, clipped).theory().remedies().has_clip());

    const auto light = ProbedDescent(bowl, 0.05, 4000, [&](double) { return random.Normal(); });
    const v1::Theory usual = ReportOn(light).theory();
    EXPECT_TRUE(Supports(usual, kBoundedVariance));
    EXPECT_FALSE(usual.remedies().has_clip() || usual.interpolation() || usual.has_step());
  }
}

TEST(Probes, FindStrongGrowthWhereNoiseScalesWithTheGradient) {
  Random random(2);
  auto points = ProbedDescent(Quadratic(std::vector(20, 1.0), std::vector(20, 1.0), 0), 0.005, 2000,
                              [&](double g) { return 2 * g * random.Normal(); });
  for (Point& point : points) {  // The squared true gradient is twice the loss.
    point.Set(v1::COLUMN_GRAD_VARIANCE, 4 * 2 * point.loss()).Set(v1::COLUMN_BATCH_SIZE, 1);
  }
  v1::RunSettings settings;
  settings.set_optimizer("sgd");
  settings.set_smoothness(1);
  const v1::Theory theory = ReportOn(points, settings).theory();
  EXPECT_TRUE(theory.interpolation());
  EXPECT_TRUE(Supports(theory, kStrongGrowth));
  EXPECT_NEAR(theory.probes().strong_growth().value(), 5, 1.5);
  EXPECT_THAT(theory.step().lr(), testing::AllOf(testing::Gt(0.05), testing::Lt(2.0 / 5)));
}

TEST(Probes, SeeTheEdgeOfStability) {
  // The curvature is 1 at the minimum and falls away from it, so a step above 2 settles in a cycle.
  const Problem bowl = Separable([](double x) { return std::hypot(1, x) - 1; },
                                 [](double x) { return x / std::hypot(1, x); }, {0.01, 3});
  auto points = ProbedDescent(bowl, 2.02, 600);
  Random random(1);
  for (Point& point : points) {
    point.Set(v1::COLUMN_SHARPNESS, 0.97)
        .Set(v1::COLUMN_LOSS, point.loss() * random.Uniform(1, 1.01));
  }
  const v1::Theory theory = ReportOn(points).theory();
  EXPECT_NEAR(theory.probes().edge_of_stability().value(), 0.98, 0.001);
  EXPECT_TRUE(theory.at_edge_of_stability());
}

TEST(Probes, DetectScaleInvarianceAndItsEffectiveRate) {
  // One minus the cosine of the angle to the first axis.
  const Problem angle = {
      .value = [](std::span<const double> x) { return 1 - x[0] / std::hypot(x[0], x[1]); },
      .gradient =
          [](std::span<const double> x, std::span<double> g) {
            const double cube = std::pow(std::hypot(x[0], x[1]), 3);
            g[0] = -x[1] * x[1] / cube;
            g[1] = x[0] * x[1] / cube;
          },
      .start = {-1, 2}};
  auto points = ProbedDescent(angle, 0.2, 200);
  for (Point& p : points) p.Set(v1::COLUMN_UPDATE_NORM, 0.2 * p.Get(v1::COLUMN_GRAD_NORM));
  const v1::Theory theory = ReportOn(points).theory();
  EXPECT_TRUE(Supports(theory, kScaleInvariant));
  EXPECT_NEAR(theory.probes().effective_lr().value(),
              0.2 / std::pow(points.back().Get(v1::COLUMN_PARAM_NORM), 2), 1e-5);
}

TEST(Probes, SayNothingOfALossOnlyLogButWhatToLog) {
  Random random(1);
  const v1::Report report = ReportOn(
      LossCurve(2000, [&](double k) { return 2 + 8 / std::sqrt(k) + 0.02 * random.Normal(); }));
  EXPECT_EQ(TheoryText(report), "");
  EXPECT_THAT(report.theory().axioms(kBoundedVariance - 1).log(), ElementsAre("grad_norm"));
}

TEST(Probes, SurviveExtremeValuesInEveryColumn) {
  constexpr double kValues[] = {0, 1, -1, 1e-320, 1e-150, 1e99, -1e99, 1e308, kNaN, INFINITY};
  Random random(9);
  for (int trial = 0; trial < 300; ++trial) {
    auto points = ProbedDescent(RandomQuadratic(1, 10, trial), 0.1, 1 + trial % 150);
    for (int damage = 0; damage < 3; ++damage) {
      const auto column = static_cast<v1::Column>(1 + random.Below(kColumnCount));
      const double value = kValues[random.Below(std::size(kValues))], share = random.Uniform(0, 2);
      for (Point& point : points) {
        if (random.Uniform() < share) point.Set(column, value);
      }
    }
    v1::RunSettings settings = trial % 2 == 0 ? KnownMinimum() : v1::RunSettings();
    if (trial % 3 == 0) settings.set_optimizer("gd");
    const std::string json = ToJson(ReportOn(points, settings).theory());
    for (const char* word : {"NaN", "Infinity", " nan", " inf", "-nan"}) {
      ASSERT_THAT(json, Not(HasSubstr(word))) << trial;
    }
  }
}

}  // namespace
}  // namespace optatlas
