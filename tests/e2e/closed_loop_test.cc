// Real training runs that act on what the server tells them.
#include <csignal>
#include <map>

#include "tests/e2e/service_fixture.h"
#include "workloads/parallel_trainer.h"

namespace optatlas {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr int kStepsBetweenLooks = 100;

class ClosedLoop : public ServiceTest {
 protected:
  ClosedLoop() { Serve(); }
  void Serve() { StartServer({"--refresh-seconds", "0", "--diagnosis-cpu", "1"}); }

  std::unique_ptr<optatlas::Run> Start(const std::string& name, int planned_steps,
                                       const std::vector<std::string>& armed) {
    RunOptions options = Options(name);
    options.settings.set_optimizer("sgd");
    options.settings.set_momentum(ParallelTrainer::kMomentum);
    options.settings.set_planned_steps(planned_steps);
    options.settings.mutable_armed_moves()->Add(armed.begin(), armed.end());
    return Must(optatlas::Run::Start(options));
  }

  // A real trainer would not wait; this one does, so that the story is the same every time.
  void AwaitDiagnosis(optatlas::Run& run) {
    Must(run.Flush());
    EXPECT_TRUE(Eventually([&] {
      const v1::Run stored = Must(Connect().GetRun(run.id()));
      return stored.standing().position() == stored.activity().position();
    }));
  }

  // The directive that the server has issued since the last call, if any.
  std::optional<v1::Notice> NextDirective(optatlas::Run& run) {
    AwaitDiagnosis(run);
    std::optional<v1::Notice> directive;
    if (Audited(run.id(), v1::NOTICE_DIRECTIVE).size() > taken_[run.id()]) {
      EXPECT_TRUE(Eventually([&] { return (directive = run.TakeDirective()).has_value(); }));
      ++taken_[run.id()];
    }
    return directive;
  }

  static void Step(ParallelTrainer& trainer, optatlas::Run& run) {
    Point point = trainer.Step()[0];
    run.Log(point.Set(v1::COLUMN_WALL_TIME, static_cast<double>(point.step)));
  }

  const Network network_{{}, /*seed=*/1};
  std::map<std::string, size_t> taken_;
};

TEST_F(ClosedLoop, ADivergedRunIsRolledBackAndEndsBelowItsEarlierBest) {
  constexpr int kSteps = 3000, kFaultStep = 1000;
  const auto run = Start("run", kSteps, {"rollback"});
  ParallelTrainer trainer(network_, /*ranks=*/1, /*seed=*/2);
  std::map<std::string, ParallelTrainer> checkpoints;
  double best_before = INFINITY;
  int rollbacks = 0;
  while (trainer.step() < kSteps) {
    if (rollbacks == 0 && trainer.step() == kFaultStep) trainer.lr *= 200;
    Step(trainer, *run);
    if (trainer.step() % kStepsBetweenLooks != 0) continue;
    if (rollbacks == 0) best_before = std::fmin(best_before, trainer.TrainingLoss());
    const std::string path = "step-" + std::to_string(trainer.step());
    checkpoints.insert_or_assign(path, trainer);
    run->MarkCheckpoint(trainer.step(), path);
    const std::optional<v1::Notice> directive = NextDirective(*run);
    if (!directive) continue;

    EXPECT_LE(directive->rollback().step(), kFaultStep);
    const int64_t failed_step = trainer.step();
    trainer = checkpoints.at(directive->rollback().checkpoint());
    EXPECT_LT(directive->recommendation().lr(), trainer.lr);
    trainer.lr = directive->recommendation().lr();
    run->MarkMove(failed_step, "rollback", directive->id());
    ++rollbacks;
    // The directive must not come again over a new connection.
    StopServer(SIGKILL);
    Serve();
  }
  EXPECT_FALSE(run->TakeDirective());
  Must(run->Finish(v1::RUN_FINISHED, absl::Seconds(60)));
  EXPECT_EQ(rollbacks, 1);
  EXPECT_LT(trainer.TrainingLoss(), best_before);

  const auto raised = Audited("run", v1::NOTICE_EVENT_RAISED);
  const auto directed = Audited("run", v1::NOTICE_DIRECTIVE);
  const auto applied = Audited("run", v1::NOTICE_MOVE_APPLIED);
  ASSERT_THAT(raised, SizeIs(1));
  ASSERT_THAT(directed, SizeIs(1));
  ASSERT_THAT(applied, SizeIs(1));
  const v1::Notice outcome = Audited("run", v1::NOTICE_EVENT_UPDATED).back();
  EXPECT_EQ(directed[0].rollback().event_id(), raised[0].event().id());
  EXPECT_EQ(applied[0].mark().directive_id(), directed[0].id());
  EXPECT_EQ(outcome.event().outcome(), v1::OUTCOME_ROLLED_BACK);
  EXPECT_TRUE(raised[0].id() < directed[0].id() && applied[0].id() < outcome.id());
  EXPECT_EQ(Must(Connect().ReplayAuditRecord(directed[0].id())).verdict(), v1::REPLAY_MATCHES);
}

TEST_F(ClosedLoop, ArmedAdviceEndsLowerThanAnUntouchedTwin) {
  constexpr int kSteps = 3000;
  const auto train = [&](const std::string& name, const std::vector<std::string>& armed) {
    const auto run = Start(name, kSteps, armed);
    ParallelTrainer trainer(network_, /*ranks=*/1, /*seed=*/2);
    trainer.lr = 0.04;
    double fall_per_step = 0;
    while (trainer.step() < kSteps) {
      Step(trainer, *run);
      trainer.lr = std::max(trainer.lr - fall_per_step, 0.0);
      if (trainer.step() % kStepsBetweenLooks != 0) continue;
      const std::optional<v1::Notice> directive = NextDirective(*run);
      if (!directive) continue;
      const v1::Recommendation& advice = directive->recommendation();
      if (advice.has_cooldown_end_step()) {
        fall_per_step =
            trainer.lr / static_cast<double>(advice.cooldown_end_step() - trainer.step());
      } else {
        trainer.lr = advice.lr();
      }
      run->MarkMove(trainer.step(), advice.move(), directive->id());
    }
    Must(run->Finish(v1::RUN_FINISHED, absl::Seconds(60)));
    return trainer.TrainingLoss();
  };
  const double twin = train("twin", {});
  EXPECT_LT(train("armed", {"lr_down", "lr_cooldown", "undo"}), twin);

  EXPECT_THAT(Audited("twin", v1::NOTICE_DIRECTIVE), IsEmpty());
  EXPECT_FALSE(Audited("twin", v1::NOTICE_ADVICE_CHANGED).empty());
  const auto judged = Audited("armed", v1::NOTICE_MOVE_JUDGED);
  ASSERT_FALSE(judged.empty());
  EXPECT_GT(judged[0].outcome().predicted_gain(), 0);
  EXPECT_GT(judged[0].outcome().realised_gain().value(), 0);
}

}  // namespace
}  // namespace optatlas
