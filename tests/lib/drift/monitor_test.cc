#include "lib/drift/monitor.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "lib/report/run_state.h"
#include "lib/stats/summary.h"
#include "tests/lib/drift/simulated_runs.h"
#include "tests/lib/drift/trainer.h"

namespace optatlas {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

v1::Drift DriftOf(std::span<const Point> points) {
  Monitor monitor;
  for (const Point& point : points) monitor.Observe(point);
  return monitor.Describe();
}

// The run's one event.
v1::Event OnlyEvent(const Trainer& trainer) {
  const v1::Drift drift = trainer.run.Drift();
  EXPECT_EQ(drift.events_size(), 1) << drift.DebugString();
  return drift.events().empty() ? v1::Event() : drift.events(0);
}

TEST(Monitor, CatchesFaultsInRealSgdAndIsOtherwiseQuiet) {
  constexpr std::array<int64_t, 5> kRowsAllowed = {200, 200, 50, 500, 0};
  Random random(1);
  double rows = 0;
  double false_alarms = 0;
  std::vector<double> caught;
  std::vector<double> shift_delays;
  for (int seed = 0; seed < 32; ++seed) {
    const std::vector<Point> healthy =
        HealthyRun(static_cast<Data>(seed % 4), static_cast<Plan>(seed / 4 % 4), seed, 10);
    rows += static_cast<double>(healthy.size());
    false_alarms += DriftOf(healthy).events_size();
    for (size_t fault = 0; fault < kRowsAllowed.size(); ++fault) {
      std::vector<Point> run = healthy;
      const int64_t onset = run[AddFault(static_cast<Fault>(fault), random, run)].step;
      std::vector<int64_t> delays;
      const v1::Drift drift = DriftOf(run);
      for (const v1::Event& event : drift.events()) {
        if (event.detected_step() >= onset) delays.push_back(event.detected_step() - onset);
      }
      caught.push_back(!delays.empty() && delays.size() <= 3 && delays[0] <= kRowsAllowed[fault]);
      if (delays.empty()) continue;
      if (fault == 0) shift_delays.push_back(static_cast<double>(delays[0]));
      // Detection is causal.
      const v1::Drift cut = DriftOf(std::span(run).first(onset + delays[0]));
      ASSERT_THAT(cut.events(), Not(IsEmpty()));
      EXPECT_EQ(cut.events().rbegin()->detected_step(), onset + delays[0]);
    }
  }
  EXPECT_LE(1e4 * false_alarms / rows, 0.5);
  EXPECT_GE(Mean(caught), 0.94);
  EXPECT_LE(Median(shift_delays), 20);
}

TEST(Monitor, FollowsASpikeUntilItRecovers) {
  Trainer trainer;
  trainer.TrainTo(999);
  EXPECT_EQ(trainer.run.DriftRevision(), 0U);
  const auto spike = [](double step) { return std::exp(-(step - 1000) / 10); };
  trainer.TrainTo(1005, spike);
  EXPECT_EQ(OnlyEvent(trainer).outcome(), v1::OUTCOME_OPEN);
  EXPECT_EQ(trainer.run.DriftRevision(), 1U);

  trainer.TrainTo(1500, spike);
  const v1::Event event = OnlyEvent(trainer);
  EXPECT_EQ(event.kind(), v1::EVENT_SPIKE);
  EXPECT_EQ(event.severity(), v1::SEVERITY_WARNING);
  EXPECT_EQ(event.onset_step(), 1000);
  EXPECT_EQ(event.last_safe_step(), 999);
  EXPECT_NEAR(event.end_step(), 1040, 15);
  EXPECT_NEAR(event.evidence(0).worst() - event.evidence(0).before(), 1, 0.1);
  EXPECT_THAT(event.text(), HasSubstr("recovered after"));
  EXPECT_EQ(trainer.run.DriftRevision(), 2U);
}

TEST(Monitor, PassesOverOneHardBatchUnlessItsRowStandsForManySteps) {
  for (const int64_t stride : {1, 100}) {
    Trainer trainer;
    trainer.stride = stride;
    trainer.TrainTo(1500 * stride, [&](double step) {
      return step == static_cast<double>(1000 * stride) ? 2.0 : 0.0;
    });
    EXPECT_EQ(trainer.run.Drift().events_size(), stride == 1 ? 0 : 1)
        << trainer.run.Drift().DebugString();
  }
}

TEST(Monitor, NamesWhatLasts) {
  Random random(2);
  const std::vector<std::tuple<v1::EventKind, v1::Severity, Trainer::Extra>> cases = {
      {v1::EVENT_LEVEL_SHIFT, v1::SEVERITY_CRITICAL, [](double) { return 1.0; }},
      {v1::EVENT_DIVERGENCE, v1::SEVERITY_CRITICAL, [](double t) { return (t - 2000) / 500; }},
      {v1::EVENT_VARIANCE_GROWTH, v1::SEVERITY_WARNING,
       [&](double) { return 0.05 * random.Normal(); }},
      {v1::EVENT_NON_FINITE, v1::SEVERITY_CRITICAL, [](double) { return kNaN; }},
      {v1::EVENT_NON_FINITE, v1::SEVERITY_CRITICAL, [](double t) { return std::exp(t - 2000); }}};
  for (const auto& [kind, severity, extra] : cases) {
    Trainer trainer;
    trainer.TrainTo(1999);
    trainer.TrainTo(4000, extra);
    const v1::Event event = OnlyEvent(trainer);
    EXPECT_EQ(event.kind(), kind) << event.text();
    EXPECT_EQ(event.severity(), severity) << event.text();
    EXPECT_EQ(event.outcome(), v1::OUTCOME_NOT_RECOVERING) << event.text();
    EXPECT_NEAR(event.onset_step(), 2000, 25) << event.text();
  }
}

TEST(Monitor, TakesJumpUponJumpAsOneDivergence) {
  Trainer trainer;
  trainer.TrainTo(999);
  trainer.TrainTo(1600,
                  [](double step) { return 10 * std::pow(1e3, std::floor((step - 1000) / 150)); });
  EXPECT_EQ(OnlyEvent(trainer).kind(), v1::EVENT_DIVERGENCE);
  EXPECT_EQ(OnlyEvent(trainer).outcome(), v1::OUTCOME_NOT_RECOVERING);
}

TEST(Monitor, CatchesARiseTooSlowToShowAsAShift) {
  Trainer trainer;
  trainer.TrainTo(5000);
  trainer.TrainTo(20000, [](double step) { return (step - 5000) * 8e-6; });
  EXPECT_EQ(OnlyEvent(trainer).kind(), v1::EVENT_DIVERGENCE);
}

TEST(Monitor, CatchesARunThatDivergesFromItsFirstStep) {
  for (const double growth : {1.01, 1.5}) {
    RunState run;
    for (int step = 0; step < 400; ++step) {
      run.Add(Point(step, {{v1::COLUMN_LOSS, std::pow(growth, step)}}));
    }
    const v1::Drift drift = run.Drift();
    ASSERT_EQ(drift.events_size(), 1) << drift.DebugString();
    EXPECT_EQ(drift.events(0).kind(), v1::EVENT_DIVERGENCE);
    EXPECT_EQ(drift.events(0).outcome(), v1::OUTCOME_NOT_RECOVERING);
  }
}

TEST(Monitor, CatchesNormsThatStayHighBeforeTheLossMoves) {
  for (const v1::Column column : {v1::COLUMN_GRAD_NORM, v1::COLUMN_UPDATE_NORM}) {
    Trainer trainer;
    for (const auto& [until, norm] : {std::pair{500, 1.0}, {502, 100}, {999, 1}, {1050, 30}}) {
      trainer.logged.Set(column, norm);
      trainer.TrainTo(until);
    }
    EXPECT_EQ(OnlyEvent(trainer).kind(), v1::EVENT_NORM_BLOW_UP);
    EXPECT_EQ(OnlyEvent(trainer).onset_step(), 1000);
    trainer.logged.Set(column, 1);
    trainer.TrainTo(1100);
    EXPECT_EQ(OnlyEvent(trainer).outcome(), v1::OUTCOME_RECOVERED);
  }
}

TEST(Monitor, RemembersAHarmlessBurstOfANormThatIsSeldomLogged) {
  const auto events = [](bool earlier_burst) {
    std::vector<Point> points;
    for (int64_t step = 1; step < 40'000; ++step) {
      Point& point = points.emplace_back(Point(step, {{v1::COLUMN_LOSS, 1}}));
      const bool high = (earlier_burst && step / 300 == 40) || step / 500 == 60;
      if (step % 100 == 0) point.Set(v1::COLUMN_GRAD_NORM, high ? 100 : 1);
    }
    return DriftOf(points).events_size();
  };
  EXPECT_EQ(events(false), 1);
  EXPECT_EQ(events(true), 0);
}

TEST(Monitor, TellsRoutineSkipsFromARisingShare) {
  Trainer trainer;
  const auto train = [&](int64_t until, int64_t period) {
    while (trainer.step < until) {
      const bool skip = trainer.step < 15 || trainer.step % period == 0;
      trainer.logged.Set(v1::COLUMN_SKIPPED, skip).Set(v1::COLUMN_GRAD_NORM, skip ? kNaN : 1);
      trainer.TrainTo(trainer.step + 1, [&](double t) { return skip && t > 20 ? kNaN : 0; });
    }
  };
  train(4990, 500);
  EXPECT_THAT(trainer.run.Drift().events(), IsEmpty());
  train(5300, 10);
  EXPECT_EQ(OnlyEvent(trainer).kind(), v1::EVENT_SKIPPED_STEPS);
  EXPECT_LT(OnlyEvent(trainer).detected_step(), 5100);
  train(6500, 500);
  EXPECT_EQ(OnlyEvent(trainer).outcome(), v1::OUTCOME_RECOVERED);
}

// Rank 1's loss has `extra` added from step 3,000 on.
v1::Drift DriftOfRanks(int count, double extra) {
  RunState run;
  Random random(3);
  for (int64_t step = 1; step <= 3200; ++step) {
    std::vector<RankLoss> losses;
    double mean = 0;
    for (int rank = 0; rank < count; ++rank) {
      losses.push_back({rank, 3 + 0.1 * random.Normal() + (rank == 1 && step >= 3000 ? extra : 0)});
      mean += losses.back().loss / count;
    }
    run.AddRanks(step, losses);
    run.Add(Point(step, {{v1::COLUMN_LOSS, mean}}));
  }
  return run.Drift();
}

TEST(Monitor, NamesTheRankThatLeavesTheOthers) {
  for (const int count : {2, 3, 4, 64}) {
    EXPECT_THAT(DriftOfRanks(count, 0).events(), IsEmpty());
    for (const double extra : {1.0, kNaN}) {
      const v1::Drift drift = DriftOfRanks(count, extra);
      ASSERT_EQ(drift.events_size(), 1) << drift.DebugString();
      const v1::Event& event = drift.events(0);
      EXPECT_EQ(event.kind(), extra > 0 ? v1::EVENT_RANK_DEPARTURE : v1::EVENT_NON_FINITE);
      EXPECT_EQ(event.rank(), 1);
      EXPECT_NEAR(event.onset_step(), 3000, 3);
    }
  }
}

TEST(Monitor, ListsPlannedChangesAndRaisesNothingForThem) {
  Trainer trainer;
  while (trainer.step < 200) {
    trainer.logged.Set(v1::COLUMN_LR, 0.1 * static_cast<double>(trainer.step) / 200);
    trainer.TrainTo(trainer.step + 1);
  }
  trainer.TrainTo(999);
  trainer.logged.Set(v1::COLUMN_BATCH_SIZE, 3);  // The short batch that ends an epoch.
  trainer.TrainTo(1000);
  trainer.logged.Set(v1::COLUMN_BATCH_SIZE, 32);
  trainer.TrainTo(1499);
  trainer.logged.Set(v1::COLUMN_LR, 0.3);
  const auto higher = [](double) { return 0.15; };
  trainer.TrainTo(2499, higher);
  trainer.logged.Set(v1::COLUMN_BATCH_SIZE, 8);
  trainer.noise *= 2;
  trainer.TrainTo(3500, higher);

  const v1::Drift drift = trainer.run.Drift();
  EXPECT_THAT(drift.events(), IsEmpty()) << drift.DebugString();
  std::vector<std::string> texts;
  for (const v1::Change& change : drift.changes()) texts.push_back(change.text());
  EXPECT_THAT(texts, ElementsAre("The learning rate rose from 0.0995 to 0.3 at step 1,500.",
                                 "The batch size fell from 32 to 8 at step 2,500."));
}

TEST(Monitor, ReportsAJumpThatMatchesTheBatchAsAChangeOfUnits) {
  for (const double batch : {128, 8}) {
    Trainer trainer;
    trainer.TrainTo(999);
    trainer.logged.Set(v1::COLUMN_BATCH_SIZE, batch);
    trainer.units = 4;
    trainer.TrainTo(2000);
    const v1::Drift drift = trainer.run.Drift();
    EXPECT_THAT(drift.events(), IsEmpty());
    ASSERT_EQ(drift.changes_size(), 1);
    EXPECT_EQ(drift.changes(0).kind(), v1::CHANGE_UNITS);
    EXPECT_EQ(drift.changes(0).step(), 1000);
  }
}

TEST(Monitor, CatchesABlowUpThatFollowsAMoveOrANewBatchSize) {
  for (const bool move : {true, false}) {
    Trainer trainer;
    trainer.TrainTo(1000);
    if (move) trainer.Mark(1000).set_move_applied("lr_up");
    trainer.logged.Set(move ? v1::COLUMN_LR : v1::COLUMN_BATCH_SIZE, move ? 0.3 : 16);
    trainer.TrainTo(1015, [](double) { return 20.0; });
    EXPECT_NEAR(OnlyEvent(trainer).onset_step(), 1001, 1);
  }
}

TEST(Monitor, SaysWhetherAResumedRunRejoinedItsCurve) {
  const std::vector<std::tuple<Trainer::Extra, bool, std::string>> cases = {
      {[](double) { return 0.0; }, true, "rejoined its old curve"},
      {[](double t) { return 0.3 * std::exp((500 - t) / 30); }, true, "back at that level"},
      {[](double) { return 0.3; }, false, "has not rejoined"},
      {[](double) { return -0.3; }, false, "repeated data"}};
  for (const auto& [extra, rejoined, text] : cases) {
    Trainer trainer;
    trainer.TrainTo(3000);
    trainer.step = 500;
    trainer.TrainTo(900, extra);
    const v1::Drift drift = trainer.run.Drift();
    EXPECT_THAT(drift.events(), IsEmpty()) << drift.DebugString();
    ASSERT_EQ(drift.changes_size(), 1);
    EXPECT_EQ(drift.changes(0).rejoined(), rejoined);
    EXPECT_THAT(drift.changes(0).text(), HasSubstr(text));
  }
}

TEST(Monitor, KeepsTheNewestIncidentsAndAnyThatIsNotOver) {
  Trainer trainer;
  trainer.TrainTo(999);
  trainer.TrainTo(1990, [](double) { return 1.0; });
  trainer.TrainTo(40000, [](double step) { return std::fmod(step, 1000) == 0 ? kNaN : 1; });
  const v1::Drift drift = trainer.run.Drift();
  ASSERT_EQ(drift.events_size(), Monitor::kMaxIncidents);
  EXPECT_EQ(drift.events(0).kind(), v1::EVENT_LEVEL_SHIFT);
  EXPECT_EQ(drift.events().rbegin()->id(), 40U);
}

TEST(Monitor, GivesSaneSentencesForExtremeInput) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::array<double, 10> values = {0, -1, 1, 3, 5e-324, 9e99, -9e99, 1e308, kInfinity, kNaN};
  Random random(4);
  for (int trial = 0; trial < 20; ++trial) {
    RunState run;
    Point point(std::numeric_limits<int64_t>::max() - 1000);
    for (int row = 0; row < 1000; ++row) {
      point.step += random.Below(300) == 0 ? -20 : 1;
      for (const v1::Column column : {v1::COLUMN_LOSS, v1::COLUMN_LR, v1::COLUMN_BATCH_SIZE,
                                      v1::COLUMN_GRAD_NORM, v1::COLUMN_UPDATE_NORM}) {
        if (random.Below(2 + 5 * trial) == 0) point.Set(column, values[random.Below(10)]);
      }
      run.Add(point);
    }
    EXPECT_THAT(run.Drift().DebugString(), Not(::testing::ContainsRegex("[ :]-?(nan|inf)[^a-z]")));
  }
}

}  // namespace
}  // namespace optatlas
