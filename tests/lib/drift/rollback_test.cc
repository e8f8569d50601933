#include "lib/drift/rollback.h"

#include <gmock/gmock.h>

#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/report/drift_text.h"
#include "tests/lib/drift/trainer.h"

namespace optatlas {
namespace {

using ::testing::HasSubstr;

class RollbackTest : public ::testing::Test {
 protected:
  // Trains to `last`, saving a checkpoint every 200 steps. The loss is NaN from `fault` on.
  void Train(int64_t last, double fault = 1e9) {
    while (trainer_.step < last) {
      trainer_.TrainTo(trainer_.step + 1, [&](double step) { return step >= fault ? kNaN : 0; });
      if (save_ && trainer_.step % 200 == 0) {
        trainer_.Mark(trainer_.step).set_checkpoint_saved(absl::StrCat("ckpt-", trainer_.step));
      }
    }
  }

  v1::Rollback Choose() {
    trainer_.TrainTo(trainer_.step);
    const std::optional<v1::Rollback> rollback = ChooseRollback(trainer_.run.View());
    EXPECT_TRUE(rollback.has_value());
    return rollback.value_or(v1::Rollback());
  }

  void Obey(const v1::Rollback& rollback, bool mark = true) {
    if (mark) trainer_.Mark(rollback.step()).set_move_applied("rollback");
    trainer_.step = rollback.step();
    trainer_.logged.Set(v1::COLUMN_LR, rollback.lr());
  }

  bool Recommended() { return ChooseRollback(trainer_.run.View()).has_value(); }

  Trainer trainer_;
  bool save_ = true;
};

TEST_F(RollbackTest, NamesTheLastCheckpointBeforeTheOnsetAndItsCost) {
  Train(1250, 1100);
  const v1::Rollback rollback = Choose();
  EXPECT_EQ(rollback.text(),
            "roll back to checkpoint ckpt-1000 (step 1,000), which costs 250 steps, and continue "
            "at lr 0.05");

  v1::Report report;
  *report.mutable_events() = trainer_.run.Drift().events();
  *report.mutable_rollback() = rollback;
  EXPECT_THAT(DriftText(report), HasSubstr("- critical: The loss became non-finite at step 1,100"));
  EXPECT_THAT(DriftText(report), HasSubstr("Roll back to checkpoint ckpt-1000"));

  Obey(rollback);
  Train(1500);
  EXPECT_FALSE(Recommended());
  const v1::Drift drift = trainer_.run.Drift();
  ASSERT_EQ(drift.events_size(), 1);
  EXPECT_EQ(drift.events(0).outcome(), v1::OUTCOME_ROLLED_BACK);
  EXPECT_TRUE(drift.changes().rbegin()->rejoined());
}

TEST_F(RollbackTest, NamesTheLastSafeStepWithoutCheckpoints) {
  save_ = false;
  Train(1110, 1100);
  EXPECT_EQ(Choose().step(), 1099);
  EXPECT_EQ(Choose().checkpoint(), "");
  Obey(Choose());
  Train(1110, 1100);
  EXPECT_EQ(Choose().step(), 1000);
}

TEST_F(RollbackTest, PassesOverCheckpointsThatWereWithdrawnOrOverwritten) {
  Train(1150, 1100);
  trainer_.Mark(1150).set_checkpoint_withdrawn("ckpt-1000");
  EXPECT_EQ(Choose().checkpoint(), "ckpt-800");
  trainer_.Mark(1150).set_checkpoint_saved("ckpt-800");
  EXPECT_EQ(Choose().checkpoint(), "ckpt-600");
}

TEST_F(RollbackTest, NeverUsesACheckpointSavedDuringAnEarlierIncident) {
  for (const bool mark : {true, false}) {
    trainer_ = {};
    save_ = true;
    Train(1450, 1100);
    Obey(Choose(), mark);
    save_ = false;
    Train(1600, 1590);
    EXPECT_EQ(Choose().checkpoint(), "ckpt-1000");
    EXPECT_FALSE(Choose().fault_returned());
  }
}

TEST_F(RollbackTest, GoesFurtherBackEachTimeTheFaultReturnsUntilTheBudgetIsSpent) {
  for (const bool mark : {true, false}) {
    trainer_ = {};
    double lr = 0.1;
    for (const int64_t step : {1000, 800, 600}) {
      Train(1110, 1100);
      const v1::Rollback rollback = Choose();
      EXPECT_EQ(rollback.step(), step);
      EXPECT_DOUBLE_EQ(rollback.lr(), lr /= 2);
      EXPECT_EQ(rollback.fault_returned(), step < 1000);
      EXPECT_FALSE(rollback.budget_spent());
      Obey(rollback, mark);
    }
    Train(1110, 1100);
    EXPECT_TRUE(Choose().budget_spent());
    v1::RunSettings settings;
    settings.set_rollback_budget(4);
    trainer_.run.Update(settings);
    EXPECT_FALSE(Choose().budget_spent());
  }
}

TEST_F(RollbackTest, StillAppliesAfterAResumeFromTooLateACheckpoint) {
  Train(1900, 1100);
  trainer_.step = 1800;
  Train(1810, 1100);
  EXPECT_EQ(trainer_.run.Drift().events_size(), 1);
  EXPECT_EQ(Choose().checkpoint(), "ckpt-1000");
}

TEST_F(RollbackTest, CatchesAShiftThatReturnsRightAfterTheRollback) {
  const auto shift = [](double step) { return step >= 1010 ? 0.3 : 0; };
  Train(1000);
  trainer_.TrainTo(1200, shift);
  Obey(Choose());
  trainer_.TrainTo(1200, shift);
  EXPECT_EQ(Choose().checkpoint(), "ckpt-800");
}

TEST_F(RollbackTest, HalvesTheRateFromBeforeARiseThatCausedTheFault) {
  Train(1050);
  trainer_.logged.Set(v1::COLUMN_LR, 10);
  Train(1070, 1060);
  EXPECT_DOUBLE_EQ(Choose().lr(), 0.05);
}

TEST_F(RollbackTest, IsNeverForASpikeHoweverLargeOrSlowToFade) {
  for (const auto& [height, duration] : {std::pair{1e4, 5.0}, {100, 30}, {5, 100}}) {
    trainer_ = {};
    Train(1000);
    const auto spike = [height = height, duration = duration](double step) {
      return height * std::exp((1001 - step) / duration);
    };
    while (trainer_.step < 1800) {
      trainer_.TrainTo(trainer_.step + 10, spike);
      ASSERT_FALSE(Recommended()) << trainer_.run.Drift().DebugString();
    }
    EXPECT_EQ(trainer_.run.Drift().events_size(), 1);
  }
}

}  // namespace
}  // namespace optatlas
