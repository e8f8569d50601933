#include "lib/drift/rollback.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

// The rate that failed is above the stability limit, and usually not far above it.
constexpr double kLrFactor = 0.5;
// Onsets are only known to about this many steps.
constexpr int64_t kOnsetSlack = 100;

bool IsRollback(const v1::Mark& mark) { return mark.move_applied() == "rollback"; }

double LossBefore(const v1::Event& event) {
  for (const v1::Symptom& symptom : event.evidence()) {
    if (symptom.signal() == "loss") return symptom.before();
  }
  return kNaN;
}

// The last block that ends by `step`, or null.
const Block* BlockAt(const RunView& run, int64_t step) {
  const std::span<const Block> blocks = Between(run.snapshot->blocks(), 0, step);
  return blocks.empty() ? nullptr : &blocks.back();
}

// The latest incident that calls for a rollback. An earlier one takes its place if the loss was
// still a tenth higher for it, since going back to that state would gain little.
const v1::Event* EventToUndo(const RunView& run) {
  const v1::Event* chosen = nullptr;
  for (auto event = run.drift.events().rbegin(); event != run.drift.events().rend(); ++event) {
    if (event->outcome() != v1::OUTCOME_NOT_RECOVERING ||
        event->severity() != v1::SEVERITY_CRITICAL) {
      continue;
    }
    const Block* then = chosen == nullptr ? nullptr : BlockAt(run, chosen->last_safe_step());
    const double before = LossBefore(*event);
    if (then == nullptr || then->loss - before > 0.1 * std::abs(before)) chosen = &*event;
  }
  return chosen;
}

// The step at which the run resumed when it last rolled back a fault near this one's onset.
std::optional<int64_t> FailedRetry(const v1::Drift& drift, const v1::Event& fault) {
  std::optional<int64_t> resumed;
  for (const v1::Event& event : drift.events()) {
    if (event.outcome() != v1::OUTCOME_ROLLED_BACK || event.id() > fault.id()) continue;
    // The longer a fault took to show, the less is known of where it began.
    const int64_t later = fault.onset_step() - event.detected_step();
    if (fault.onset_step() >= event.resumed_step() && later <= kOnsetSlack) {
      resumed = event.resumed_step();
    }
  }
  return resumed;
}

// The checkpoints that can be loaded and lie on the run's present course, oldest first.
std::vector<const v1::Mark*> LiveCheckpoints(const RunView& run) {
  std::vector<const v1::Event*> undone;
  for (const v1::Event& event : run.drift.events()) {
    if (event.outcome() == v1::OUTCOME_ROLLED_BACK) undone.push_back(&event);
  }
  std::vector<const v1::Mark*> live;
  // Marks do not name their attempt. One that lies in a stretch that was rolled back is trusted
  // only if the marks before it show that the run had gone back by then.
  int64_t reached = -1;
  bool went_back = false;
  for (const v1::Mark& mark : run.marks) {
    const std::string& path =
        mark.has_checkpoint_saved() ? mark.checkpoint_saved() : mark.checkpoint_withdrawn();
    if (!mark.has_move_applied()) {
      std::erase_if(live, [&](const v1::Mark* old) { return old->checkpoint_saved() == path; });
    }
    if (!mark.has_checkpoint_saved() && !IsRollback(mark)) continue;
    std::erase_if(live, [&](const v1::Mark* old) { return old->step() > mark.step(); });
    const auto spoilt = [&](const v1::Mark* checkpoint) {
      return std::ranges::any_of(undone, [&](const v1::Event* event) {
        return checkpoint->step() >= event->onset_step() && checkpoint->step() <= event->end_step();
      });
    };
    if (IsRollback(mark)) std::erase_if(live, spoilt);
    went_back |= IsRollback(mark) || mark.step() <= reached;
    reached = mark.step();
    if (mark.has_checkpoint_saved() && (went_back || !spoilt(&mark))) live.push_back(&mark);
  }
  return live;
}

const v1::Mark* LastBy(const std::vector<const v1::Mark*>& checkpoints, int64_t step) {
  const v1::Mark* last = nullptr;
  for (const v1::Mark* checkpoint : checkpoints) {
    if (checkpoint->step() <= step) last = checkpoint;
  }
  return last;
}

// Half the rate at the onset or, if the rate had just been raised, half of what it was before.
std::optional<double> LowerLr(const RunView& run, const v1::Event& event, int64_t step) {
  const Block* block = BlockAt(run, event.onset_step());
  double lr = block != nullptr ? block->lr : run.snapshot->last()->Get(v1::COLUMN_LR);
  for (const v1::Change& change : run.drift.changes()) {
    if (change.kind() == v1::CHANGE_LR && change.before() > 0 && change.after() > change.before() &&
        change.step() >= std::min(step, event.onset_step() - kOnsetSlack) &&
        change.step() <= event.detected_step()) {
      lr = std::min(lr, change.before());
    }
  }
  return lr > 0 && Usable(lr) ? std::optional(kLrFactor * lr) : std::nullopt;
}

std::string Text(const v1::Rollback& rollback, const v1::Event& event) {
  if (rollback.budget_spent()) {
    return absl::StrCat("stop and look for the cause of the fault at step ",
                        Count(event.onset_step()), ", as the rollback budget of ",
                        rollback.rollback_budget(), " is spent");
  }
  std::string text;
  if (!rollback.checkpoint().empty()) {
    text = absl::StrCat("roll back to checkpoint ", rollback.checkpoint(), " (step ",
                        Count(rollback.step()), ")");
  } else if (event.has_last_safe_step()) {
    text = absl::StrCat("roll back to step ", Count(rollback.step()), " or earlier");
  } else {
    text = "start again";
  }
  absl::StrAppend(&text, ", which costs ", Count(rollback.steps_lost()),
                  rollback.steps_lost() == 1 ? " step" : " steps", ", and continue at ",
                  rollback.has_lr() ? "lr " + Number(rollback.lr(), 3) : "half the learning rate");
  if (rollback.fault_returned()) {
    absl::StrAppend(&text, ", skipping the data near step ", Count(event.onset_step()),
                    " because the fault returned");
  }
  return text;
}

}  // namespace

std::optional<v1::Rollback> ChooseRollback(const RunView& run) {
  const v1::Event* event = EventToUndo(run);
  if (event == nullptr || run.snapshot->last() == nullptr) return std::nullopt;

  v1::Rollback rollback;
  rollback.set_event_id(event->id());
  const int64_t safe = event->has_last_safe_step() ? event->last_safe_step() : 0;
  const std::vector<const v1::Mark*> checkpoints = LiveCheckpoints(run);
  const v1::Mark* checkpoint = LastBy(checkpoints, safe);
  rollback.set_step(safe);
  if (const std::optional<int64_t> resumed = FailedRetry(run.drift, *event)) {
    rollback.set_fault_returned(true);
    // The checkpoint that was tried lies within one logged row of the resume, unless it is gone.
    if (const v1::Mark* tried = LastBy(checkpoints, *resumed)) {
      const bool gone = *resumed - tried->step() > event->onset_step() - safe;
      const v1::Mark* earlier = gone ? tried : LastBy(checkpoints, tried->step() - 1);
      checkpoint = earlier != nullptr ? earlier : tried;
    }
    const int64_t further = std::max(event->onset_step() - *resumed, kOnsetSlack);
    rollback.set_step(std::max<int64_t>(*resumed - further, 0));
  }
  if (checkpoint != nullptr) {
    rollback.set_step(checkpoint->step());
    rollback.set_checkpoint(checkpoint->checkpoint_saved());
  }
  rollback.set_steps_lost(std::max<int64_t>(run.snapshot->last()->step - rollback.step(), 0));
  if (const std::optional<double> lr = LowerLr(run, *event, rollback.step())) rollback.set_lr(*lr);

  const auto marked = static_cast<int>(std::ranges::count_if(run.marks, IsRollback));
  rollback.set_rollbacks_made(std::max(marked, run.drift.rollbacks()));
  rollback.set_rollback_budget(run.settings.has_rollback_budget() ? run.settings.rollback_budget()
                                                                  : kDefaultRollbackBudget);
  rollback.set_budget_spent(rollback.rollbacks_made() >= rollback.rollback_budget());
  rollback.set_text(Text(rollback, *event));
  return rollback;
}

}  // namespace optatlas
