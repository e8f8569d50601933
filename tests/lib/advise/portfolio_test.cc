#include "lib/advise/portfolio.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "lib/advise/portfolio_odds.h"
#include "lib/report/portfolio_text.h"
#include "lib/report/report.h"
#include "lib/stats/summary.h"
#include "tests/lib/advise/portfolio_replay.h"
#include "tests/support/runs.h"

namespace optatlas {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// A run of `steps` that logs `metric(examples)` as `column` every tenth step.
v1::Contender Logged(const std::string& name, int64_t steps, double batch, v1::Column column,
                     const std::function<double(double examples)>& metric) {
  std::vector<Point> points = LossCurve(steps, [](double step) { return 1 / step; });
  for (Point& point : points) {
    point.Set(v1::COLUMN_BATCH_SIZE, batch);
    if (point.step % 10 == 0) point.Set(column, metric(static_cast<double>(point.step) * batch));
  }
  RunView run = ViewOf(points);
  run.name = name;
  return MakeContender(run, {});
}

v1::Contender Falling(const std::string& name, int64_t steps, double floor, double batch = 1) {
  return Logged(name, steps, batch, v1::COLUMN_EVAL_LOSS,
                [floor](double examples) { return floor + 3 / std::sqrt(examples); });
}

v1::SweepEntry EntryOf(const v1::Portfolio& portfolio, const std::string& name) {
  for (const v1::SweepEntry& entry : portfolio.sweep().runs()) {
    if (entry.run() == name) return entry;
  }
  ADD_FAILURE() << name << " is not in " << portfolio.DebugString();
  return {};
}

v1::PortfolioOptions OfLength(double length) {
  v1::PortfolioOptions options;
  options.set_length(length);
  return options;
}

TEST(ChancesOfLowest, AgreeWithSampling) {
  const std::vector<Outlook> outlooks = {{1, 0.1}, {1.1, 0.3}, {1.1, 0.3},
                                         {0.9, 0}, {0.95, 0},  {3, 1}};
  Random random(1);
  constexpr int kDraws = 40000;
  std::vector<double> sampled(outlooks.size()), draw(outlooks.size());
  for (int i = 0; i < kDraws; ++i) {
    std::ranges::transform(outlooks, draw.begin(), [&](const Outlook& o) {
      return o.centre + o.scale * random.StudentT(4);
    });
    sampled[std::ranges::min_element(draw) - draw.begin()] += 1.0 / kDraws;
  }
  const std::vector<double> chances = ChancesOfLowest(outlooks);
  EXPECT_THAT(chances, ::testing::Pointwise(::testing::DoubleNear(0.01), sampled));
  EXPECT_NEAR(std::reduce(chances.begin(), chances.end()), 1, 1e-6);
}

TEST(Portfolio, StopsTheHopelessAndTheDivergedButNotTheNew) {
  const std::vector<v1::Contender> runs = {
      Falling("done", 1000, 1), Falling("good", 300, 0.9), Falling("bad", 300, 2),
      Falling("new", 10, 2),
      Logged("blown", 100, 1, v1::COLUMN_EVAL_LOSS, [](double) { return HUGE_VAL; })};
  const v1::Portfolio portfolio = PlanPortfolio(runs, {}).value();
  EXPECT_EQ(portfolio.sweep().runs(0).run(), "good");
  EXPECT_NEAR(EntryOf(portfolio, "good").final().value(), 0.9 + 3 / std::sqrt(1000), 0.01);
  EXPECT_EQ(EntryOf(portfolio, "done").decision(), v1::DECISION_FINISHED);
  EXPECT_EQ(EntryOf(portfolio, "bad").decision(), v1::DECISION_STOP);
  EXPECT_EQ(EntryOf(portfolio, "blown").decision(), v1::DECISION_STOP);
  EXPECT_EQ(EntryOf(portfolio, "new").decision(), v1::DECISION_CONTINUE);
  EXPECT_EQ(portfolio.sweep().saved(), 700 + 900);
  EXPECT_THAT(PortfolioText(portfolio), HasSubstr("Stop 2 of 4 running, which saves 1,600"));
  EXPECT_THAT(PortfolioText(portfolio), HasSubstr("like the longest"));
}

TEST(Portfolio, ComparesByExamplesAndNotByStep) {
  // At any one step the large batch is ahead, and after any number of examples it is behind.
  const std::vector<v1::Contender> runs = {Falling("large", 100, 1.05, 16),
                                           Falling("small", 100, 1)};
  const v1::Portfolio portfolio = PlanPortfolio(runs, OfLength(3200)).value();
  EXPECT_GT(EntryOf(portfolio, "small").latest(), EntryOf(portfolio, "large").latest());
  EXPECT_EQ(portfolio.sweep().runs(0).run(), "small");
  EXPECT_DOUBLE_EQ(EntryOf(portfolio, "large").progress(), 0.5);
}

TEST(Portfolio, FollowsTheObjectiveAndItsDirection) {
  std::vector<v1::Contender> runs;
  for (const double best : {0.6, 0.9}) {
    runs.push_back(Logged(absl::StrCat(best), 500, 1, v1::COLUMN_OBJECTIVE,
                          [best](double examples) { return best - 1 / std::sqrt(examples); }));
  }
  EXPECT_EQ(PlanPortfolio(runs, OfLength(1000))->sweep().runs(0).run(), "0.6");
  runs[0].set_maximize(true);
  const v1::Portfolio portfolio = PlanPortfolio(runs, OfLength(1000)).value();
  EXPECT_EQ(EntryOf(portfolio, "0.6").decision(), v1::DECISION_STOP);
  EXPECT_NEAR(EntryOf(portfolio, "0.9").final().value(), 0.868, 0.005);
  runs[1].set_maximize(false);
  EXPECT_THAT(PlanPortfolio(runs, {}).status().message(), HasSubstr("disagree"));
}

TEST(Portfolio, ForgivesOneSpike) {
  for (const double at : {250, 300}) {
    const std::vector<v1::Contender> runs = {
        Falling("other", 300, 1),
        Logged("spiked", 300, 1, v1::COLUMN_EVAL_LOSS, [at](double examples) {
          return examples == at ? 50 : 0.8 + 3 / std::sqrt(examples);
        })};
    EXPECT_EQ(PlanPortfolio(runs, OfLength(1000))->sweep().runs(0).run(), "spiked");
  }
}

TEST(Portfolio, LearnsFromFinishedRunsWhatACooldownWillGain) {
  const auto cooled = [](double floor) {
    return [floor](double x) { return floor + 3 / std::sqrt(x) - std::max(x - 800, 0.0) / 500; };
  };
  const std::vector<v1::Contender> runs = {
      Logged("done", 1000, 1, v1::COLUMN_EVAL_LOSS, cooled(1)),
      Logged("better", 700, 1, v1::COLUMN_EVAL_LOSS, cooled(0.95))};
  EXPECT_EQ(PlanPortfolio(runs, {})->sweep().runs(0).run(), "better");
}

TEST(Portfolio, DoesNotTakeALiveRunForFinishedOrCompareOtherGroups) {
  std::vector<v1::Contender> runs = {Falling("a", 300, 1), Falling("b", 290, 2)};
  v1::PortfolioOptions options;
  options.set_live(true);
  EXPECT_DOUBLE_EQ(EntryOf(PlanPortfolio(runs, options).value(), "a").progress(), 0.5);
  runs[1].set_group("other");
  EXPECT_FALSE(PlanPortfolio(runs, options)->has_sweep());
}

// In these sweeps the training set is small enough to overfit.
TEST(Portfolio, KeepsTheWinnerOfARealSweepOnHalfTheTraining) {
  const SweepShape shape = {
      .network = {.inputs = 6, .hidden = 12, .training_examples = 128, .held_out_examples = 256},
      .runs = 50,
      .examples = 12800,
      .cosine = true};
  int kept = 0;
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    const std::vector<std::vector<Point>> runs = TrainSweep(shape, seed);
    std::vector<double> held_out, training;
    for (const std::vector<Point>& run : runs) {
      held_out.push_back(std::fmin(run.back().Get(v1::COLUMN_EVAL_LOSS), 1e9));
      training.push_back(
          std::fmin(Merge(LastShare(ViewOf(run).snapshot->blocks(), 0.1)).loss, 1e9));
    }
    const auto winner = std::ranges::min_element(held_out) - held_out.begin();
    EXPECT_NE(winner, std::ranges::min_element(training) - training.begin());
    const Sightings sightings = SightingsOf(runs);
    for (const size_t workers : {8, 50}) {
      const Replayed replayed = Replay(sightings, workers, OfLength(shape.examples));
      EXPECT_LE(replayed.training, 0.5);
      kept += replayed.finished[winner];
    }
  }
  // The median pruner keeps 40% to 60% of the winners of sweeps like these.
  EXPECT_GE(kept, 4);
}

v1::Contender Offering(const std::vector<std::pair<double, double>>& costs_and_gains) {
  v1::Contender contender;
  contender.set_cost_unit(v1::COST_STEPS);
  for (const auto& [cost, gain] : costs_and_gains) {
    v1::RankedMove& move = *contender.add_moves();
    move.set_cost(cost);
    move.mutable_gain()->set_value(gain);
  }
  return contender;
}

TEST(Portfolio, FundsTheBestSetOfMovesThatFitsTheBudget) {
  Random random(2);
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<v1::Contender> runs(6);
    for (v1::Contender& run : runs) {
      run = Offering(
          {{1 + random.Below(40), random.Uniform()}, {1 + random.Below(40), random.Uniform()}});
    }
    v1::PortfolioOptions options;
    options.set_independent(true);
    options.set_budget(static_cast<double>(random.Below(100)));
    double most = 0;
    for (int choices = 0; choices < 729; ++choices) {
      double cost = 0, gain = 0;
      for (int run = 0, rest = choices; run < 6; ++run, rest /= 3) {
        if (rest % 3 == 2) continue;
        cost += runs[run].moves(rest % 3).cost();
        gain += runs[run].moves(rest % 3).gain().value();
      }
      if (cost <= options.budget()) most = std::max(most, gain);
    }
    const v1::Portfolio portfolio = PlanPortfolio(runs, options).value();
    EXPECT_NEAR(portfolio.gain(), most, 1e-12);
    EXPECT_LE(portfolio.cost(), options.budget());
  }
}

TEST(Portfolio, FundsARealMoveUnlessItIsVetoedOrItsRunIsStopped) {
  Random random(3);
  std::vector<Point> points =
      LossCurve(2000, [&](double step) { return 1 + 5 / step + 0.2 * random.Normal(); });
  for (Point& point : points) point.Set(v1::COLUMN_LR, 0.1).Set(v1::COLUMN_BATCH_SIZE, 1);
  v1::RunSettings settings;
  settings.set_planned_steps(2500);
  const auto contender = [&] {
    const RunView run = ViewOf(points, settings);
    return MakeContender(run, MakeReport(run).value());
  };
  const v1::Portfolio open = PlanPortfolio(std::vector{contender()}, {}).value();
  ASSERT_TRUE(open.allocations_size() > 0 && open.allocations(0).funded()) << open.DebugString();

  v1::Contender leader = contender();
  leader.clear_moves();
  leader.mutable_final_loss()->set_value(0.1);
  leader.mutable_final_loss()->set_low(0.09);
  EXPECT_EQ(PlanPortfolio(std::vector{contender(), leader}, {})->allocations_size(), 0);

  const std::string move = open.allocations(0).move().move();
  settings.mutable_constraints()->add_vetoes()->set_move(move);
  const v1::Portfolio vetoed = PlanPortfolio(std::vector{contender()}, {}).value();
  for (const v1::Allocation& one : vetoed.allocations()) {
    EXPECT_FALSE(one.funded() && one.move().move() == move);
  }
  EXPECT_THAT(PortfolioText(vetoed), HasSubstr("vetoed: it is ruled out"));
}

TEST(Portfolio, RefusesWhatItCannotAnswer) {
  std::vector<v1::Contender> runs = {Offering({{1, 1}}), Offering({{1, 1}})};
  runs[1].set_cost_unit(v1::COST_MONEY);
  v1::PortfolioOptions options;
  options.set_independent(true);
  options.set_budget(5);
  EXPECT_THAT(PlanPortfolio(runs, options).status().message(), HasSubstr("different units"));
  options.set_budget(kNaN);
  EXPECT_THAT(PlanPortfolio(runs, options).status().message(), HasSubstr("budget"));
  EXPECT_THAT(PlanPortfolio(runs, OfLength(0)).status().message(), HasSubstr("length"));
  EXPECT_FALSE(PlanPortfolio({}, {}).ok());
}

TEST(Portfolio, GivesChancesThatAddUpForExtremeInput) {
  const std::array<double, 8> values = {0, -1, 1, 5e-324, 9e99, -9e99, 1e308, kNaN};
  Random random(4);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<v1::Contender> runs = {Falling("sane", 50, 1)};
    for (int i = 0; i < 3; ++i) {
      const size_t variety = 1 + random.Below(values.size());
      runs.push_back(Logged("wild", static_cast<int64_t>(random.Below(80)), values[random.Below(8)],
                            v1::COLUMN_EVAL_LOSS,
                            [&](double) { return values[random.Below(variety)]; }));
    }
    const v1::Portfolio portfolio =
        PlanPortfolio(runs, OfLength(trial % 2 == 0 ? 9e99 : 60)).value();
    double total = 0;
    for (const v1::SweepEntry& entry : portfolio.sweep().runs()) total += entry.chance_of_winning();
    EXPECT_NEAR(total, 1, 1e-6) << portfolio.DebugString();
    EXPECT_THAT(PortfolioText(portfolio), Not(HasSubstr("nan")));
  }
}

}  // namespace
}  // namespace optatlas
