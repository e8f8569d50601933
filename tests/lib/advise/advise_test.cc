#include "lib/advise/advise.h"

#include <gmock/gmock.h>

#include <cmath>

#include "lib/advise/recommend.h"
#include "lib/diagnose/diagnose.h"
#include "lib/report/advice_text.h"
#include "lib/report/report.h"
#include "tests/lib/advise/branches.h"
#include "tests/support/runs.h"

namespace optatlas {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// SGD on its noise floor, at step 1,000.
RunView NoisyRun() { return ViewOf(WorldPoints(NoiseWorld()), NoiseWorld().settings); }

// A language model's curve under `lr`, with nothing known but the loss and the rate.
RunView Pretraining(int64_t steps, const std::function<double(double)>& lr) {
  Random random(5);
  double clock = 0;
  std::vector<Point> points = LossCurve(steps, [&](double step) {
    clock += lr(step) / 6e-4;
    return 2.8 + 9 / std::sqrt(clock + 2) + 300 * lr(step) + 0.02 * random.Normal();
  });
  for (Point& point : points) point.Set(v1::COLUMN_LR, lr(static_cast<double>(point.step)));
  return ViewOf(points);
}
double Flat(double) { return 6e-4; }
double ToZero(double step) { return 6e-4 * (1 - step / 4000); }

std::string ErrorOf(const v1::ReportOptions& options) {
  return std::string(MakeReport(NoisyRun(), options).status().message());
}

TEST(Advice, OnlyMovesWhoseIntervalIsPositiveAreEligible) {
  const v1::Report report = ReportOn(NoisyRun(), WithHorizon(500));
  for (const v1::RankedMove& move : report.moves()) {
    EXPECT_EQ(move.eligible(), move.reason().empty()) << move.move();
    if (!move.eligible()) continue;
    EXPECT_GT(move.roi().low(), 0) << move.move();
    EXPECT_LE(move.roi().value(), report.moves(0).roi().value());
    EXPECT_DOUBLE_EQ(move.roi().value() * move.cost(), move.gain().value());
  }
  EXPECT_EQ(report.recommendation().move(), "lr_cooldown");
  EXPECT_EQ(report.recommendation().cooldown_end_step(), 1500);
}

TEST(Advice, FindsTheNoiseFloorOfAQuadratic) {
  const World world = NoiseWorld();
  const double floor = ReportOn(NoisyRun()).progress().loss() - world.problem.f_star;
  EXPECT_NEAR(ReportOn(NoisyRun()).progress().removable_noise().value() / floor, 1, 0.25);
}

TEST(Advice, AMovesFiguresDoNotDependOnItsRivals) {
  EXPECT_EQ(RowOf(ReportOn(NoisyRun(), WithHorizon(500)), "lr_down").gain().value(),
            ReportOn(NoisyRun(), WithHorizon(500, {"lr_down"})).moves(0).gain().value());
}

TEST(Advice, LeavesARunAloneWhenEveryMoveWouldHarm) {
  const v1::Report report = ReportOn(NoisyRun(), WithHorizon(500, {"lr_up", "batch_halve"}));
  EXPECT_EQ(report.recommendation().move(), "no_action");
  EXPECT_NE(report.recommendation().reason(), "");
}

TEST(Advice, LeavesAWellScheduledRunAloneThroughout) {
  for (int64_t steps = 20; steps <= 4000; steps += 199) {
    const v1::Report report = ReportOn(Pretraining(steps, ToZero));
    EXPECT_EQ(report.recommendation().move(), "no_action") << report.summary();
    EXPECT_EQ(RowOf(report, "switch_adam").move(), "");
  }
}

TEST(Advice, StartsACooldownOnceAndOnlyWithAnEndInSight) {
  EXPECT_EQ(ReportOn(Pretraining(3000, Flat)).recommendation().move(), "no_action");
  v1::ReportOptions options;
  options.mutable_settings()->set_planned_steps(4000);
  std::vector<std::string> advice;
  for (int64_t steps = 600; steps < 3800; steps += 100) {
    const v1::Recommendation said = ReportOn(Pretraining(steps, Flat), options).recommendation();
    EXPECT_EQ(said.has_cooldown_end_step(), said.move() == "lr_cooldown");
    if (said.move() == "no_action" && advice.empty()) continue;
    if (advice.empty() || advice.back() != said.move()) advice.push_back(said.move());
  }
  EXPECT_THAT(advice, testing::ElementsAre("cooldown_later", "lr_cooldown"));
}

TEST(Advice, AFinishedRunGetsAdviceForTheNext) {
  v1::ReportOptions options;
  options.set_finished(true);
  const v1::Report report = ReportOn(Pretraining(3000, Flat), options);
  EXPECT_TRUE(report.guidance().for_next_run());
  EXPECT_THAT(report.recommendation().text(), StartsWith("for the next run, cool"));
  EXPECT_FALSE(report.recommendation().has_cooldown_end_step());
}

TEST(Advice, ADecayedRunHasNoNoiseToRemoveAndNoSettingToTry) {
  const v1::Report report = ReportOn(Pretraining(4001, ToZero));
  EXPECT_FALSE(report.progress().has_removable_noise());
  ASSERT_EQ(report.recommendation().move(), "no_action");
  EXPECT_THAT(AdviceText(report), Not(HasSubstr("Best setting")));
  EXPECT_GT(ReportOn(Pretraining(2000, ToZero)).progress().removable_noise().value(), 0);
}

TEST(Advice, WithNoEndTheSummaryQuotesTheTablesCooldown) {
  const v1::Report report = ReportOn(Pretraining(3000, Flat));
  const auto quotes = [&](const char* move) {
    return HasSubstr(GainText(v1::SCORE_FINAL_LOSS, RowOf(report, move).gain()));
  };
  EXPECT_THAT(report.recommendation().text(),
              AnyOf(quotes("lr_cooldown"), quotes("cooldown_later")));
  EXPECT_THAT(AdviceText(report), ContainsRegex("predicted +it needs a planned end\n"));
}

TEST(Advice, TheScoreChangesTheChoice) {
  v1::ReportOptions options = WithHorizon(500, {"lr_down", "lr_cooldown"});
  EXPECT_EQ(ReportOn(NoisyRun(), options).recommendation().move(), "lr_cooldown");
  options.mutable_advice()->set_score(v1::SCORE_AREA);
  EXPECT_EQ(ReportOn(NoisyRun(), options).recommendation().move(), "lr_down");
  options.mutable_advice()->set_score(v1::SCORE_TIME_TO_TARGET);
  EXPECT_THAT(ErrorOf(options), HasSubstr("target"));
  options.set_target(NoiseWorld().problem.f_star + 0.035);
  const v1::Report report = ReportOn(NoisyRun(), options);
  EXPECT_EQ(report.recommendation().move(), "lr_down");
  EXPECT_THAT(report.recommendation().text(), HasSubstr("fewer steps to the target"));
}

TEST(Advice, StopsAtTheTarget) {
  v1::ReportOptions options;
  options.set_target(3.5);
  EXPECT_EQ(ReportOn(Pretraining(2000, Flat), options).recommendation().move(), "stop");
}

// The advice for `run` once `amend` has stood in for the geometry probes.
v1::Report AdviceUnder(const RunView& run, const v1::ReportOptions& options,
                       const std::function<void(v1::Theory&)>& amend) {
  v1::Report report;
  Diagnose(run, options, report);
  amend(*report.mutable_theory());
  EXPECT_TRUE(Advise(run, {}, options, report).ok());
  return report;
}

TEST(Geometry, InterpolationLeavesNoNoiseToRemove) {
  const v1::Report report = AdviceUnder(Pretraining(3000, Flat), WithHorizon(1000),
                                        [](v1::Theory& theory) { theory.set_interpolation(true); });
  EXPECT_FALSE(report.progress().has_removable_noise());
  EXPECT_LT(RowOf(report, "lr_cooldown").gain().value(), 0);
}

TEST(Geometry, RemediesAreOfferedWithoutAnInventedGain) {
  const v1::Report report = AdviceUnder(Pretraining(3000, ToZero), {}, [](v1::Theory& theory) {
    theory.mutable_remedies()->mutable_clip()->set_text("clip the gradient at 2");
    theory.mutable_remedies()->mutable_clip()->set_value(2);
    theory.mutable_remedies()->mutable_mirror_descent()->set_needs_pilot(true);
  });
  EXPECT_THAT(report.recommendation().text(), HasSubstr("clip the gradient at 2"));
  for (const char* move : {"clipping", "mirror_descent"}) {
    EXPECT_EQ(RowOf(report, move).basis(), v1::BASIS_NEEDS_PILOT);
    EXPECT_FALSE(RowOf(report, move).has_gain());
  }
}

TEST(Costs, ComeFromTheCostModel) {
  v1::ReportOptions options = WithHorizon(500, {"lr_down", "lr_cooldown"});
  EXPECT_EQ(RowOf(ReportOn(NoisyRun(), options), "lr_down").cost(), 500 * 8);
  v1::CostModel& costs = *options.mutable_settings()->mutable_costs();
  costs.set_unit(v1::COST_MONEY);
  EXPECT_THAT(ErrorOf(options), HasSubstr("price per hour"));
  costs.set_price_per_hour(36);
  EXPECT_THAT(ErrorOf(options), HasSubstr("wall_time"));
  costs.set_seconds_per_step(2);
  EXPECT_DOUBLE_EQ(RowOf(ReportOn(NoisyRun(), options), "lr_down").cost(), 10);
  v1::MoveCost& dear = *costs.add_move_costs();
  dear.set_move("lr_cooldown");
  dear.set_cost(100);
  EXPECT_EQ(ReportOn(NoisyRun(), options).recommendation().move(), "lr_down");
  dear.set_cost(0);
  EXPECT_THAT(ErrorOf(options), HasSubstr("cost of lr_cooldown"));
}

TEST(CustomMoves, ArePredictedFromTheirFactorsOrElseNeedAPilot) {
  v1::ReportOptions options = WithHorizon(500, {"gentle", "secret"});
  EXPECT_THAT(ErrorOf(options), HasSubstr("no move 'gentle'"));
  v1::CostModel& costs = *options.mutable_settings()->mutable_costs();
  costs.add_custom_moves()->set_name("secret");
  v1::CustomMove& gentle = *costs.add_custom_moves();
  gentle.set_name("gentle");
  gentle.set_lr_factor(0.25);
  v1::Report report = ReportOn(NoisyRun(), options);
  EXPECT_EQ(report.recommendation().move(), "gentle");
  EXPECT_DOUBLE_EQ(report.recommendation().lr(), 0.1);
  EXPECT_EQ(RowOf(report, "secret").basis(), v1::BASIS_NEEDS_PILOT);
  EXPECT_FALSE(RowOf(report, "secret").has_gain());

  Branch branch(NoiseWorld());
  branch.Train(1000);
  branch.problem.gradient_variance /= 10;
  report = ReportOn(NoisyRun(), options,
                    {.siblings = {}, .pilots = {PilotOf(branch.Train(150), "secret")}});
  EXPECT_EQ(RowOf(report, "secret").basis(), v1::BASIS_MEASURED);
  EXPECT_TRUE(RowOf(report, "secret").eligible());
  EXPECT_THAT(report.forecast().sources(), Contains(v1::SOURCE_PILOTS));
}

TEST(Pilots, AShortTrialDoesNotTemptItToCutTheRate) {
  v1::RunSettings settings;
  settings.set_optimizer("sgd");
  Branch trunk = Branch::OfNetwork(0.01, 8, 2);
  const RunView run = ViewOf(trunk.Train(1000), settings);
  Relatives relatives;
  for (const char* move : {"no_action", "lr_up", "lr_down"}) {
    Branch branch = trunk;
    branch.Apply(move, 2000);
    relatives.pilots.push_back(PilotOf(branch.Train(60), move));
  }
  const v1::Report report = ReportOn(run, WithHorizon(2000, {"lr_up", "lr_down"}), relatives);
  EXPECT_EQ(report.recommendation().move(), "lr_up");
  EXPECT_TRUE(report.guidance().pilots().empty());
}

TEST(Pilots, OneThatDivergesBarsItsMoveAndAStaleOneIsLeftOut) {
  Branch branch(NoiseWorld());
  branch.Train(1000);
  Relatives relatives;
  relatives.pilots.push_back(PilotOf(Branch(branch).Train(100), "batch_double"));
  relatives.pilots.back().settings.mutable_pilot()->set_branch_step(100);
  branch.optimizer.lr = 10;
  relatives.pilots.push_back(PilotOf(branch.Train(100), "lr_down"));
  const v1::Report report = ReportOn(NoisyRun(), WithHorizon(500), relatives);
  EXPECT_EQ(RowOf(report, "lr_down").reason(), "its pilot diverged");
  EXPECT_EQ(RowOf(report, "batch_double").basis(), v1::BASIS_PREDICTED);
  EXPECT_THAT(report.guidance().notes(), Contains(HasSubstr("too long ago")));
}

TEST(Pilots, AreWorthRunningOnlyWhereTheyCouldChangeTheChoice) {
  const v1::Report clear = ReportOn(NoisyRun(), WithHorizon(500, {"lr_up", "lr_cooldown"}));
  ASSERT_EQ(clear.guidance().pilots_size(), 1);
  EXPECT_EQ(clear.guidance().pilot_to_run(), "");

  World world = CurvatureWorld();
  world.optimizer.lr = 0.1;
  world.settings.clear_smoothness();
  const v1::Report doubtful =
      ReportOn(ViewOf(WorldPoints(world), world.settings), WithHorizon(500, {"lr_up", "lr_down"}));
  EXPECT_EQ(doubtful.guidance().pilot_to_run(), "lr_up");
  EXPECT_GT(doubtful.guidance().pilots(0).value(), doubtful.guidance().pilots(0).forgone());
}

TEST(Vetoes, AreShownAndNeverRecommendedPlannedOrPiloted) {
  v1::ReportOptions options = WithHorizon(500);
  options.mutable_settings()->mutable_costs()->set_seconds_per_step(7.2);
  v1::Constraints& limits = *options.mutable_settings()->mutable_constraints();
  limits.add_vetoes()->set_move("lr_cooldown");
  limits.set_max_lr(0.5);
  limits.set_memory_used_gib(50);
  limits.set_memory_limit_gib(80);
  limits.set_power_watts(1000);
  limits.set_energy_limit_kwh(1.25);
  limits.set_fair_share(4500);
  const v1::Report report = ReportOn(NoisyRun(), options);
  for (const auto& [move, kind] : {std::pair("lr_cooldown", v1::VETO_POLICY),
                                   {"lr_up", v1::VETO_POLICY},
                                   {"batch_double", v1::VETO_MEMORY},
                                   {"switch_adam", v1::VETO_ENERGY},
                                   {"batch_halve", v1::VETO_FAIRNESS}}) {
    const v1::RankedMove row = RowOf(report, move);
    EXPECT_EQ(row.veto().kind(), kind) << move;
    EXPECT_FALSE(row.eligible());
    EXPECT_THAT(row.reason(), HasSubstr(row.veto().reason()));
    for (const v1::PilotValue& pilot : report.guidance().pilots()) EXPECT_NE(pilot.move(), move);
    for (const v1::TwoStepPlan& plan : report.guidance().plans()) {
      EXPECT_THAT(move, Not(AnyOf(plan.first(), plan.second())));
    }
  }
  EXPECT_THAT(report.recommendation().move(), AnyOf("lr_down", "lr_set"));
  limits.add_vetoes()->set_move("lr_donw");
  EXPECT_THAT(ErrorOf(options), HasSubstr("no move 'lr_donw'"));
}

// The noise world, with `move` applied after step 1,000 and `steps` more.
RunView After(const std::string& move, int64_t steps) {
  Branch branch(NoiseWorld());
  std::vector<Point> points = branch.Train(1000);
  branch.Apply(move, 1000);
  for (const Point& point : branch.Train(steps)) points.push_back(point);
  RunView run = ViewOf(points, NoiseWorld().settings);
  run.marks.emplace_back().set_step(1000);
  run.marks.back().set_move_applied(move);
  return run;
}

TEST(Outcomes, AMoveIsNotRepeatedWhileItIsJudged) {
  const v1::Report report = ReportOn(After("lr_down", 30), WithHorizon(500, {"lr_down"}));
  ASSERT_EQ(report.guidance().outcomes_size(), 1);
  EXPECT_FALSE(report.guidance().outcomes(0).settled());
  EXPECT_EQ(report.recommendation().move(), "no_action");
  EXPECT_THAT(report.recommendation().text(), HasSubstr("judged until step 1,100"));
}

TEST(Outcomes, AGoodMoveSettlesNearItsPrediction) {
  const v1::MoveOutcome outcome = ReportOn(After("lr_down", 110)).guidance().outcomes(0);
  EXPECT_TRUE(outcome.settled());
  EXPECT_FALSE(outcome.harmful());
  EXPECT_GT(outcome.realised_gain().low(), 0);
  EXPECT_NEAR(outcome.predicted_gain() / outcome.realised_gain().value(), 1, 0.4);
  const v1::MoveOutcome later = ReportOn(After("lr_down", 400)).guidance().outcomes(0);
  EXPECT_NEAR(later.realised_gain().value() / outcome.realised_gain().value(), 1, 0.05);
}

TEST(Outcomes, ACooldownIsJudgedNearItsEnd) {
  const v1::Report early = ReportOn(After("lr_cooldown", 300));
  EXPECT_FALSE(early.guidance().outcomes(0).settled());
  EXPECT_EQ(early.recommendation().text(), "let the cooldown finish");
  const v1::MoveOutcome outcome = ReportOn(After("lr_cooldown", 900)).guidance().outcomes(0);
  EXPECT_TRUE(outcome.settled());
  EXPECT_NEAR(static_cast<double>(outcome.judged_step()), 1800, 5);
  EXPECT_GT(outcome.realised_gain().low(), 0);
}

TEST(Outcomes, AHarmfulMoveIsUndoneOnce) {
  RunView run = After("lr_up", 110);
  const v1::ReportOptions options = WithHorizon(500, {"lr_up", "undo"});
  const v1::Report report = ReportOn(run, options);
  EXPECT_TRUE(report.guidance().outcomes(0).harmful());
  EXPECT_EQ(report.recommendation().move(), "undo");
  EXPECT_DOUBLE_EQ(report.recommendation().lr(), 0.4);

  run.marks.emplace_back().set_step(1110);
  run.marks.back().set_move_applied("undo");
  const v1::Report undone = ReportOn(run, options);
  EXPECT_EQ(undone.recommendation().move(), "no_action");
  EXPECT_THAT(RowOf(undone, "lr_up").reason(), HasSubstr("did harm"));
}

// Random mixtures of extreme losses, rates, steps, horizons, marks and relatives.
TEST(Advice, SurvivesExtremeInput) {
  Random random(11);
  const auto pick = [&](std::initializer_list<double> values) {
    return values.begin()[random.Below(values.size())];
  };
  const auto extreme_run = [&] {
    const double scale = pick({1, 1, 0, -1, 1e99, 1e308, 1e-310, kNaN}),
                 power = pick({-0.5, 0, 2, -20});
    const double lr = pick({0.1, 0.1, 0, 1e-300, 1e90, kNaN}), scatter = pick({0, 0.1, 10});
    const double lr_power = pick({0, 0, 1, -0.5}), batch = pick({32, 0, 1e90, kNaN});
    const double variance = pick({kNaN, 0, 1, 1e90}), count = pick({1, 5, 40, 200, 200});
    const auto first = static_cast<int64_t>(pick({0, 0, 9.2e18}));
    std::vector<Point> points;
    for (int k = 1; k <= count; ++k) {
      points.emplace_back(first + k)
          .Set(v1::COLUMN_LOSS, scale * (std::pow(k, power) + scatter * random.Uniform()))
          .Set(v1::COLUMN_LR, lr * std::pow(k, lr_power))
          .Set(v1::COLUMN_BATCH_SIZE, batch)
          .Set(v1::COLUMN_GRAD_VARIANCE, variance);
    }
    v1::RunSettings settings;
    settings.set_optimizer(std::array{"", "sgd", "adam", "gd"}[random.Below(4)]);
    settings.set_parameters(1000);
    settings.mutable_pilot()->set_move(std::array{"no_action", "lr_up", "own"}[random.Below(3)]);
    RunView run = ViewOf(points, settings);
    if (random.Below(3) == 0) {
      run.marks.emplace_back().set_step(first + static_cast<int64_t>(pick({0, 3, 100, 1000})));
      run.marks.back().set_move_applied(std::array{"lr_up", "switch_adam"}[random.Below(2)]);
    }
    return run;
  };
  for (int trial = 0; trial < 400; ++trial) {
    v1::ReportOptions options;
    if (random.Below(2) == 0) options = WithHorizon(random.Below(2) == 0 ? 1 : INT64_MAX);
    options.set_finished(random.Below(5) == 0);
    options.set_target(pick({-1e99, 0, 0.01}));
    options.mutable_advice()->set_score(static_cast<v1::Score>(random.Below(3)));
    Relatives relatives;
    if (trial % 3 == 0) relatives = {{extreme_run()}, {extreme_run(), extreme_run()}};
    const v1::Report report = ReportOn(extreme_run(), options, relatives);
    ASSERT_NE(report.recommendation().move(), "");
    ASSERT_NE(report.recommendation().text(), "");
    std::string said = AdviceText(report) + report.recommendation().DebugString() +
                       report.forecast().DebugString() + report.guidance().DebugString() +
                       report.progress().removable_noise().DebugString();
    for (const v1::RankedMove& move : report.moves()) said += move.DebugString();
    ASSERT_THAT(said, Not(ContainsRegex("[ (-](nan|inf)[^a-z]"))) << trial;
  }
}

}  // namespace
}  // namespace optatlas
