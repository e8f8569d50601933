// Advice against what really happens when each move is run to the horizon.
#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "tests/lib/advise/branches.h"
#include "tests/support/runs.h"

namespace optatlas {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;

constexpr int64_t kHorizon = 500, kPilot = 100;

struct Experiment {
  RunView run;
  Relatives relatives;
  std::map<std::string, double> gains;  // In the mean of the last losses.
};

double LastLoss(Branch branch, int64_t steps) {
  // A noisy end is averaged.
  const std::vector<Point> points = branch.Train(steps);
  const size_t count = branch.problem.smoothness && branch.problem.gradient_variance == 0 ? 1 : 25;
  double sum = 0;
  for (const Point& point : std::span(points).last(count)) sum += point.loss();
  return sum / static_cast<double>(count);
}

Experiment RunBranches(const World& world, std::vector<std::string> moves) {
  Branch trunk(world);
  Experiment experiment;
  experiment.run = ViewOf(trunk.Train(world.steps), world.settings);
  const v1::Report first = ReportOn(experiment.run, WithHorizon(kHorizon));
  moves.emplace_back("no_action");
  for (const std::string& move : moves) {
    Branch branch = trunk;
    for (const v1::Tuning& tuning : first.guidance().tuning()) {
      if (tuning.move() == move && tuning.setting() == "momentum") branch.momentum = tuning.value();
    }
    if (move == "restarts") branch.restart_period = kPilot;
    branch.Apply(move, kHorizon);
    experiment.relatives.pilots.push_back(PilotOf(Branch(branch).Train(kPilot), move));
    experiment.gains[move] = LastLoss(trunk, kHorizon) - LastLoss(branch, kHorizon);
  }
  return experiment;
}

// Two moves whose true gains differ by a third of the best must be ranked in that order.
void ExpectAgreement(const World& world, const std::vector<std::string>& moves) {
  SCOPED_TRACE(absl::StrCat(world.name, " ", world.seed));
  const Experiment experiment = RunBranches(world, moves);
  v1::ReportOptions options = WithHorizon(kHorizon, moves);
  for (const std::string& move : moves) {
    v1::MoveCost& cost = *options.mutable_settings()->mutable_costs()->add_move_costs();
    cost.set_move(move);
    cost.set_cost(1);
  }
  const v1::Report report = ReportOn(experiment.run, options, experiment.relatives);
  double best = 0;
  for (const auto& [move, gain] : experiment.gains) best = std::max(best, gain);
  ASSERT_GT(best, 0);
  EXPECT_GT(experiment.gains.at(report.recommendation().move()), 0.85 * best);
  for (const std::string& better : moves) {
    EXPECT_EQ(RowOf(report, better).basis(), v1::BASIS_MEASURED) << better;
    for (const std::string& worse : moves) {
      if (experiment.gains.at(better) < experiment.gains.at(worse) + best / 3) continue;
      EXPECT_GT(RowOf(report, better).gain().value(), RowOf(report, worse).gain().value())
          << better << " beats " << worse;
    }
  }
}

TEST(Worlds, RankingAgreesWithFullBranches) {
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    ExpectAgreement(CurvatureWorld(seed), {"lr_down", "acceleration", "preconditioning"});
    ExpectAgreement(NonsmoothWorld(seed), {"lr_up", "lr_down", "lr_cooldown"});
    ExpectAgreement(AcceleratedWorld(seed), {"lr_down", "restarts", "preconditioning"});
    ExpectAgreement(NoiseWorld(seed), {"lr_up", "lr_down", "lr_cooldown", "batch_halve"});
  }
}

TEST(Worlds, NothingPaysUnderNoiseForATargetThatIsOutOfReach) {
  const World world = NoiseWorld();
  const Experiment experiment = RunBranches(world, {"batch_double"});
  v1::ReportOptions options =
      WithHorizon(kHorizon, {"batch_double", "variance_reduction", "smoothing"});
  options.mutable_advice()->set_score(v1::SCORE_TIME_TO_TARGET);
  options.set_target(world.problem.f_star + 1e-3);
  const v1::Report report = ReportOn(experiment.run, options, experiment.relatives);
  EXPECT_EQ(report.recommendation().move(), "no_action");
  EXPECT_EQ(RowOf(report, "batch_double").gain().value(), 0);
  EXPECT_THAT(RowOf(report, "smoothing").reason(), HasSubstr("does not apply"));
}

TEST(Worlds, SolversAreOfferedOnlyWhatApplies) {
  const World world = CurvatureWorld();
  const v1::Report report = ReportOn(ViewOf(WorldPoints(world), world.settings));
  for (const char* move : {"batch_double", "switch_adam", "lr_cooldown", "smoothing"}) {
    EXPECT_EQ(RowOf(report, move).move(), "") << move;
  }
  EXPECT_FALSE(RowOf(report, "lr_up").eligible());
  EXPECT_EQ(RowOf(report, "preconditioning").basis(), v1::BASIS_NEEDS_PILOT);
  EXPECT_FALSE(RowOf(report, "preconditioning").has_gain());
  EXPECT_TRUE(RowOf(report, "acceleration").eligible());
}

TEST(Worlds, ALargerStepNeedsABoundOnTheCurvature) {
  World world = CurvatureWorld();
  world.optimizer.lr = 0.1;
  const std::vector<Point> points = WorldPoints(world);
  v1::RunSettings unbounded = world.settings;
  unbounded.clear_smoothness();
  for (const char* move : {"lr_up", "lr_set"}) {
    EXPECT_FALSE(RowOf(ReportOn(ViewOf(points, unbounded)), move).eligible());
  }
  const v1::Report report = ReportOn(ViewOf(points, world.settings), WithHorizon(500, {"lr_set"}));
  ASSERT_EQ(report.recommendation().move(), "lr_set");
  EXPECT_GT(report.recommendation().lr(), 0.5);
  EXPECT_LT(report.recommendation().lr(), 2);
  EXPECT_EQ(RowOf(ReportOn(ViewOf(points, world.settings)), "lr_up").move(), "");
}

TEST(Worlds, AccelerationGainsWhatWasPredictedOnASublinearRate) {
  World world = AcceleratedWorld();
  world.optimizer.nesterov = false;
  world.settings.set_optimizer("gd");
  const Experiment experiment = RunBranches(world, {"acceleration"});
  const v1::RankedMove row = RowOf(ReportOn(experiment.run, WithHorizon(kHorizon)), "acceleration");
  EXPECT_EQ(row.basis(), v1::BASIS_PREDICTED);
  EXPECT_NEAR(row.gain().value() / experiment.gains.at("acceleration"), 1, 0.25);
}

TEST(Worlds, TheRestartPeriodBeatsHalfAndTwiceItself) {
  World world = CurvatureWorld();
  world.problem = Quadratic({1, 0.3, 0.05, 0.001}, {1, 1, 1, 1}, 0);
  world.optimizer.nesterov = true;
  world.settings.set_optimizer("nesterov");
  Branch trunk(world);
  const v1::Report report =
      ReportOn(ViewOf(trunk.Train(1000), world.settings), WithHorizon(kHorizon));
  double period = 0;
  for (const v1::Tuning& tuning : report.guidance().tuning()) {
    if (tuning.setting() == "restart_period") period = tuning.value();
  }
  ASSERT_GT(period, 0);
  EXPECT_TRUE(RowOf(report, "restarts").eligible());
  const auto loss_with = [&](double steps) {
    Branch branch = trunk;
    branch.restart_period = std::llround(steps);
    return LastLoss(branch, kHorizon);
  };
  EXPECT_LT(loss_with(period),
            std::min({loss_with(period / 2), loss_with(2 * period), loss_with(0)}));
}

// The sum of c |x|, with each kink rounded over `width` as in Huber's function.
Problem Kinks(double width) {
  Problem problem;
  problem.start = {1, -0.7, 0.4, 0.9, -0.3, 0.6, -1.1, 0.2};
  problem.value = [](std::span<const double> x) {
    double sum = 0;
    for (size_t i = 0; i < x.size(); ++i)
      sum += std::abs(x[i]) / std::sqrt(static_cast<double>(i) + 1.5);
    return sum;
  };
  problem.gradient = [width](std::span<const double> x, std::span<double> gradient) {
    for (size_t i = 0; i < x.size(); ++i) {
      gradient[i] = std::clamp(x[i] / width, -1.0, 1.0) / std::sqrt(static_cast<double>(i) + 1.5);
    }
  };
  return problem;
}

TEST(Worlds, SmoothingIsPlannedForTheAccelerationThatItAllows) {
  World world = NonsmoothWorld();
  world.problem = Kinks(1e-12);
  Branch trunk(world);
  const v1::Report report = ReportOn(ViewOf(trunk.Train(1000), world.settings), WithHorizon(2000));
  EXPECT_FALSE(RowOf(report, "smoothing").eligible());
  ASSERT_FALSE(report.guidance().plans().empty());
  const v1::TwoStepPlan& plan = report.guidance().plans(0);
  EXPECT_EQ(plan.first(), "smoothing");
  EXPECT_EQ(plan.second(), "acceleration");
  EXPECT_TRUE(plan.eligible() && plan.first_enables_second());

  Branch planned = trunk;
  planned.problem = Kinks(1e-3);
  planned.optimizer = {.lr = 1e-3};
  planned.Apply("acceleration", 2000);
  EXPECT_NEAR(plan.gain().value() / (LastLoss(trunk, 2000) - LastLoss(planned, 2000)), 1, 0.3);
}

TEST(Network, ATimidRateIsRaisedAndAWildOneCooled) {
  v1::RunSettings settings;
  settings.set_optimizer("sgd");
  const std::vector<std::string> moves = {"lr_up", "lr_down", "lr_cooldown"};
  for (const double lr : {0.003, 0.5}) {
    Branch trunk = Branch::OfNetwork(lr, 16, 3);
    const v1::Report report =
        ReportOn(ViewOf(trunk.Train(1000), settings), WithHorizon(kHorizon, moves));
    EXPECT_EQ(report.recommendation().move(), lr < 0.1 ? "lr_up" : "lr_cooldown");
    EXPECT_THAT(report.forecast().sources(), Contains(v1::SOURCE_LOSS_SCATTER));
    Branch advised = trunk;
    advised.Apply(report.recommendation().move(), kHorizon);
    advised.Train(kHorizon);
    trunk.Train(kHorizon);
    const v1::Estimate& gain = report.moves(0).gain();
    EXPECT_GT(trunk.Loss() - advised.Loss(), std::max(gain.low(), 0.0));
  }
}

}  // namespace
}  // namespace optatlas
