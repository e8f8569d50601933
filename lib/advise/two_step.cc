#include "lib/advise/two_step.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/advise/solver_moves.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

constexpr size_t kMostPlans = 3;
// A second move that lowers the noise waits for this share of the steps ahead.
constexpr double kSecondStart = 0.6;
// A plan must beat its better half by this factor to be worth the second change.
constexpr double kMargin = 1.1;

struct Pair {
  const Appraisal* first;
  Move second;
  double gain = 0;
};

// What could follow `first`.
std::vector<Move> Sequels(const Situation& situation, const Appraisal& first,
                          std::span<const Appraisal> appraisals) {
  if (first.move.name == "smoothing") return {AccelerationAfterSmoothing(situation)};
  std::vector<Move> sequels;
  for (const Appraisal& other : appraisals) {
    const std::string& name = other.move.name;
    if (!other.open || name == first.move.name) continue;
    if (name == "lr_cooldown") {
      sequels.push_back(Cooldown(situation, name, kSecondStart));
    } else if (name == "batch_double" && first.move.effect.batch_factor == 1) {
      Move& later = sequels.emplace_back(other.move);
      later.effect.start = kSecondStart;
      absl::StrAppend(&later.action, " at step ", Count(situation.StepAt(kSecondStart)));
    }
  }
  return sequels;
}

v1::TwoStepPlan PlanOf(const Appraiser& appraiser, const Pair& pair) {
  const Move& first = pair.first->move;
  const Draws gains = appraiser.simulator().Gains(first, &pair.second);
  v1::TwoStepPlan plan;
  plan.set_first(first.name);
  plan.set_second(pair.second.name);
  plan.set_second_step(appraiser.situation().StepAt(pair.second.effect.start));
  *plan.mutable_gain() = Summarise(gains);
  plan.set_cost(appraiser.budget().Cost(first, &pair.second));
  *plan.mutable_roi() = ReturnOn(plan.gain(), plan.cost());
  plan.set_eligible(appraiser.Convincing(gains));
  plan.set_first_enables_second(!pair.first->ranked.eligible());
  plan.set_text(absl::StrCat(first.action, ", then ", pair.second.action));
  return plan;
}

}  // namespace

void ListPlans(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
               v1::Guidance& guidance) {
  const Simulator& simulator = appraiser.simulator();
  double best_single = 0;
  for (const Appraisal& single : appraisals) {
    if (single.ranked.eligible()) best_single = std::max(best_single, single.ranked.gain().value());
  }
  std::vector<Pair> pairs;
  for (const Appraisal& first : appraisals) {
    const Move& move = first.move;

    if (!first.open || first.gains.empty() || !appraiser.Trusted(move) || move.needs_end ||
        move.name == "lr_set") {
      continue;
    }
    for (Move& second : Sequels(appraiser.situation(), first, appraisals)) {
      if (appraiser.budget().VetoOf(move, &second)) continue;
      const double gain = simulator.CentralGain(move, &second);
      // Without smoothing there is nothing to accelerate, so that pair has no rival in one step.
      const double rival =
          move.name == "smoothing" ? 0 : std::max(simulator.CentralGain(second), best_single);
      if (gain > kMargin * std::max(first.ranked.gain().value(), rival)) {
        pairs.push_back({&first, std::move(second), gain});
      }
    }
  }
  std::stable_sort(pairs.begin(), pairs.end(),
                   [](const Pair& a, const Pair& b) { return a.gain > b.gain; });

  std::vector<v1::TwoStepPlan> plans;
  for (size_t i = 0; i < std::min(pairs.size(), kMostPlans); ++i) {
    plans.push_back(PlanOf(appraiser, pairs[i]));
  }
  std::stable_sort(plans.begin(), plans.end(), [](const auto& a, const auto& b) {
    return std::pair(a.eligible(), a.roi().value()) > std::pair(b.eligible(), b.roi().value());
  });
  for (v1::TwoStepPlan& plan : plans) *guidance.add_plans() = std::move(plan);
}

}  // namespace optatlas
