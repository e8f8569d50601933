#include "lib/advise/outcomes.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/advise/moves.h"
#include "lib/base/text.h"
#include "lib/forecast/forecast.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

// Each costs a fit of the loss model.
constexpr size_t kMostOutcomes = 2;
// A move is judged over this share of the run before it, and over at least this many points.
constexpr double kWindowShare = 0.1;
constexpr double kFewestPoints = 40;
// After this many windows the run has moved on, and undoing is no longer urged.
constexpr double kUndoWindows = 4;

// A cooldown pays late, so it is judged when the rate has lost this share of itself.
constexpr double kCooledShare = 0.8;
// Undoing a sound move costs more than living with a doubtful one, so harm must pass the 90%
// interval by this share of its width. That leaves about one false verdict in a hundred.
constexpr double kHarmMargin = 0.2;

// A move, and the step at which the next change ended its trial.
struct Application {
  const v1::Mark* mark;
  std::optional<int64_t> ended;
};

// Averaging and stopping leave the logged loss as it is; the others return to an earlier state.
bool CanBeJudged(const std::string& move) {
  return move != "rollback" && move != "undo" && move != "stop" && move != "no_action" &&
         move != "iterate_averaging";
}

std::vector<Application> Applications(const RunView& run) {
  std::vector<Application> applications;
  for (const v1::Mark& mark : run.marks) {
    if (!mark.has_move_applied()) continue;
    // A resume from before a move has taken its points away.
    std::erase_if(applications,
                  [&](const Application& a) { return a.mark->step() >= mark.step(); });
    if (!applications.empty() && !applications.back().ended)
      applications.back().ended = mark.step();
    if (CanBeJudged(mark.move_applied()) && mark.step() >= 0 &&
        mark.step() < std::numeric_limits<int64_t>::max()) {
      applications.push_back({&mark, std::nullopt});
    }
  }
  const size_t older = applications.size() - std::min(applications.size(), kMostOutcomes);
  return {applications.begin() + static_cast<std::ptrdiff_t>(older), applications.end()};
}

RunView Before(const RunView& run, int64_t step) {
  auto snapshot = std::make_shared<Snapshot>(*run.snapshot);
  snapshot->Rewind(step + 1);
  RunView before = run;
  before.snapshot = std::move(snapshot);
  std::erase_if(before.marks, [&](const v1::Mark& mark) { return mark.step() >= step; });
  before.drift.clear_events();
  for (const v1::Event& event : run.drift.events()) {
    if (event.detected_step() <= step) *before.drift.add_events() = event;
  }
  return before;
}

// The loss that `model` expects over `stretches` of what the run really did.
double Predicted(const RunView& run, const LossModel& model, const Plan& plan, const Effect& effect,
                 std::span<const Block> stretches) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  const std::vector<Leg> legs = LegsOf(run, model.traits(), plan.curve.At(0));
  // After a switch of optimizer the legs are in the new one's units.
  const size_t first = model.history().size();
  const double units = model.history().back().lr / legs[first - 1].lr;
  const Dynamics& dynamics = model.dynamics();
  Position position = model.now();
  double sum = 0;
  size_t next = first;
  for (const Block& stretch : stretches) {
    for (; next < blocks.size() && blocks[next].step <= stretch.step; ++next) {
      const double lr = legs[next].lr * (Usable(units) ? units : 1);
      position = dynamics.Advance(position, legs[next].steps * effect.speed * dynamics.Speed(lr),
                                  effect.noise * dynamics.Noise(lr));
    }
    sum += stretch.rows * model.Loss(position).value();
  }
  return sum / TotalRows(stretches);
}

// Sets the gains of `outcome` from the blocks of `judged`.
void Measure(const RunView& run, const LossModel& model, const Plan& plan,
             std::span<const Block> judged, const Calibration& calibration,
             v1::MoveOutcome& outcome) {
  const std::vector<Block> stretches = Regroup(judged, 8);
  std::vector<double> ahead(stretches.size());
  for (size_t i = 0; i < ahead.size(); ++i) {
    ahead[i] = stretches[i].step - static_cast<double>(plan.now);
  }
  const std::vector<Position> positions = Follow(model, plan, ahead);
  const Block seen = Merge(judged);
  double forecast = 0, reach = 0;
  for (size_t i = 0; i < stretches.size(); ++i) {
    const v1::Estimate loss = model.Loss(positions[i]);
    forecast += loss.value() * stretches[i].rows / seen.rows;
    reach += (loss.high() - loss.low()) / 2 * stretches[i].rows / seen.rows;
  }
  const double error = std::sqrt(seen.squared_changes / 2) / seen.rows;
  reach = std::hypot(reach, kZ90 * error, calibration.luck * model.RemovableNoise().value());
  const double gain = forecast - seen.loss;
  *outcome.mutable_realised_gain() = EstimateOf(gain, gain - reach, gain + reach);

  // The model follows a change in the logged rate or batch size, and a switch to Adam.
  const Traits& before = model.traits();
  const bool rescaled = std::abs(seen.lr / plan.curve.At(ahead[ahead.size() / 2]) - 1) > 0.02 ||
                        std::abs(seen.max_batch / before.batch - 1) > 0.02;
  std::optional<Effect> effect = rescaled ? std::optional(Effect()) : std::nullopt;
  if (outcome.move() == "switch_adam") effect = AdamEffect(model, calibration);
  if (effect)
    outcome.set_predicted_gain(forecast - Predicted(run, model, plan, *effect, stretches));
}

std::string Describe(const v1::MoveOutcome& outcome) {
  const std::string opening =
      absl::StrCat(outcome.move(), ", applied at step ", Count(outcome.applied_step()), ", ");
  if (!outcome.settled()) {
    return absl::StrCat(opening, "is being judged until step ", Count(outcome.judged_step()), ".");
  }
  if (!outcome.has_realised_gain()) {
    return absl::StrCat(opening, outcome.harmful() ? "was followed by a loss that is not finite."
                                                   : "has too few points around it to be judged.");
  }
  const v1::Estimate& gain = outcome.realised_gain();
  return absl::StrCat(
      opening, outcome.harmful() ? "did harm: it gained " : "gained ", Number(gain.value(), 2),
      " (", Number(gain.low(), 2), " to ", Number(gain.high(), 2), ") by step ",
      Count(outcome.judged_step()),
      outcome.has_predicted_gain()
          ? absl::StrCat(", against a predicted ", Number(outcome.predicted_gain(), 2))
          : "",
      ".");
}

// Nothing if the settings are back already.
std::optional<v1::Recommendation> Undo(const RunView& run, const v1::MoveOutcome& outcome,
                                       double planned_lr) {
  const Block& last = run.snapshot->blocks().back();
  v1::Recommendation undo;
  undo.set_move("undo");
  undo.set_reason(outcome.text());
  std::string text = absl::StrCat("undo ", outcome.move(), ", which did harm");
  if (outcome.has_previous_lr() && std::abs(last.lr / planned_lr - 1) > 0.02) {
    undo.set_lr(planned_lr);
    absl::StrAppend(&text, ", and return to a learning rate of ", Number(planned_lr, 3));
  }
  if (outcome.has_previous_batch_size() && last.max_batch != outcome.previous_batch_size()) {
    undo.set_batch_size(outcome.previous_batch_size());
    absl::StrAppend(&text, undo.has_lr() ? " and" : ", and return to", " a batch size of ",
                    Count(WholeSteps(undo.batch_size())));
  }
  const bool sets_logged_setting =
      (outcome.move().starts_with("lr_") && outcome.has_previous_lr()) ||
      (outcome.move().starts_with("batch_") && outcome.has_previous_batch_size());
  if (sets_logged_setting && !undo.has_lr() && !undo.has_batch_size()) return std::nullopt;
  undo.set_text(text);
  return undo;
}

// The steps over which the move at `mark` is judged. `past` is the run up to it.
double WindowOf(const RunView& run, const v1::Mark& mark, std::span<const Block> past) {
  const auto logged = static_cast<double>(mark.step() - past.front().first_step);
  const double usual =
      std::max({kWindowShare * logged, kFewestPoints * logged / TotalRows(past), 1.0});
  if (mark.move_applied() != "lr_cooldown") return usual;
  double cooling = 0;
  for (const Block& block : Between(run.snapshot->blocks(), mark.step() + 1)) {
    const double lost = 1 - block.lr / past.back().lr;
    if (lost > 0) cooling = (block.step - static_cast<double>(mark.step())) * kCooledShare / lost;
    if (lost >= kCooledShare) break;
  }
  return std::max(usual, cooling);
}

void Judge(const RunView& run, const Application& application, bool finished,
           const Calibration& calibration, Review& review) {
  const int64_t step = application.mark->step(), now = run.snapshot->last()->step;
  const RunView before = Before(run, step);
  const std::span<const Block> past = before.snapshot->blocks();
  if (past.empty()) return;
  const int64_t room = std::numeric_limits<int64_t>::max() - step;
  const double window = WindowOf(run, *application.mark, past);
  const int64_t end =
      std::min({step + WholeSteps(window, room), application.ended.value_or(step + room),
                finished ? std::max(now, step) : step + room});

  v1::MoveOutcome& outcome = review.outcomes.emplace_back();
  outcome.set_move(application.mark->move_applied());
  outcome.set_applied_step(step);
  outcome.set_judged_step(end);
  outcome.set_settled(now >= end || application.ended.has_value());
  if (!std::isnan(past.back().lr)) outcome.set_previous_lr(past.back().lr);
  if (past.back().max_batch > 0) outcome.set_previous_batch_size(past.back().max_batch);

  v1::ReportOptions options;
  options.mutable_advice()->set_horizon(std::max<int64_t>(WholeSteps(kUndoWindows * window), 1));
  const absl::StatusOr<Plan> plan = PlanAhead(before, options);
  const auto judged = Between(run.snapshot->blocks(), step + (end - step) / 2 + 1, end);
  if (outcome.settled() && plan.ok()) {
    ModelEvidence evidence;
    evidence.calibration = calibration;
    const std::optional<LossModel> model = LossModel::Fit(before, *plan, evidence);
    if (model && TotalRows(judged) >= LossModel::kFewestPoints) {
      Measure(run, *model, *plan, judged, calibration, outcome);
      // Where the rate is on its way down, a foreseen setback is repaid by the end.
      const bool decaying =
          outcome.move() == "lr_cooldown" || plan->curve.lr.back() < plan->curve.lr.front();
      const double allowed = decaying ? std::min(outcome.predicted_gain(), 0.0) : 0;
      const v1::Estimate& gain = outcome.realised_gain();
      outcome.set_harmful(gain.high() + kHarmMargin * (gain.high() - gain.low()) < allowed);
    } else {
      outcome.set_harmful(judged.empty() && run.snapshot->last_unusable_step().value_or(0) > step);
    }
  }
  outcome.set_text(Describe(outcome));
  const auto since = static_cast<double>(now - step);
  // By the time that a cooldown is judged, the budget that undoing it would need is spent.
  if (outcome.harmful() && outcome.move() != "lr_cooldown" && !application.ended && !finished &&
      since <= kUndoWindows * window) {
    review.undo = Undo(run, outcome, plan->curve.At(static_cast<double>(now - plan->now)));
  }
}

}  // namespace

Review ReviewMoves(const RunView& run, bool finished, const Calibration& calibration) {
  Review review;
  for (const Application& application : Applications(run)) {
    Judge(run, application, finished, calibration, review);
  }
  return review;
}

}  // namespace optatlas
