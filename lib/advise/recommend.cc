#include "lib/advise/recommend.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

// What the rate of a diverged run is multiplied by: that of lr_down.
constexpr double kRetreat = 0.3;

v1::Recommendation Make(absl::string_view move, const std::string& text,
                        const std::string& reason) {
  v1::Recommendation recommendation;
  recommendation.set_move(std::string(move));
  recommendation.set_text(text);
  recommendation.set_reason(reason);
  return recommendation;
}

v1::Recommendation Take(const Appraiser& appraiser, const Appraisal& appraisal) {
  const Plan& plan = appraiser.situation().plan;
  const Move& move = appraisal.move;
  const v1::RankedMove& ranked = appraisal.ranked;
  const bool later = move.effect.start > 0;
  v1::Recommendation taken =
      Make(move.name,
           absl::StrCat(plan.finished ? "for the next run, " : (later ? "keep going, then " : ""),
                        move.action),
           "The run's curvature calls for this step.");
  if (ranked.has_gain()) {
    absl::StrAppend(taken.mutable_text(), ", for ",
                    GainText(appraiser.simulator().score(), ranked.gain()));
    taken.set_reason(absl::StrCat(
        "It has the best return on cost of the moves that are likely enough to gain. Its chance "
        "is ",
        ranked.chance_of_gain() > 0.99 ? "over 99%" : Percent(ranked.chance_of_gain()),
        ranked.basis() == v1::BASIS_MEASURED ? ", by its pilot." : ", by the loss model."));
  }
  if (plan.finished || later) return taken;
  if (!std::isnan(move.lr)) taken.set_lr(move.lr);
  if (!std::isnan(move.batch)) taken.set_batch_size(move.batch);
  if (move.effect.cools) taken.set_cooldown_end_step(plan.end());
  return taken;
}

const Appraisal* Find(std::span<const Appraisal> appraisals, absl::string_view name) {
  const auto found = std::find_if(appraisals.begin(), appraisals.end(),
                                  [&](const Appraisal& a) { return a.move.name == name; });
  return found == appraisals.end() ? nullptr : &*found;
}

// For a run with noise to lose and no planned end, the best cooldown to the assumed one, or null.
const Appraisal* ClosingCooldown(const Situation& situation,
                                 std::span<const Appraisal> appraisals) {
  const double gap = situation.model.traits().loss - situation.model.base();
  if (situation.plan.end_known || situation.model.RemovableNoise().low() <= 0.01 * gap) {
    return nullptr;
  }
  const auto best = std::find_if(appraisals.begin(), appraisals.end(), [](const Appraisal& a) {
    return a.move.effect.cools && !a.ranked.has_veto() && a.ranked.gain().value() > 0;
  });
  return best == appraisals.end() ? nullptr : &*best;
}

// The next best thing to a move: a pilot, a plan, or a cooldown when the run ends. May be empty.
std::string Alternative(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
                        const v1::Guidance& guidance) {
  const Situation& situation = appraiser.situation();
  const v1::Remedies& remedies = situation.report.theory().remedies();
  for (const auto& [applies, name] :
       {std::pair(remedies.has_clip(), "clipping"),
        {remedies.has_polyak_step(), "polyak_step"},
        {remedies.has_loss_proportional_step(), "loss_proportional_step"},
        {remedies.has_perturb(), "perturbation"},
        {situation.report.progress().has_overfitting(), "regularisation"}}) {
    const Appraisal* remedy = Find(appraisals, name);
    if (applies && remedy != nullptr && remedy->open && remedy->gains.empty()) {
      return absl::StrCat("try this in a pilot: ", remedy->move.action);
    }
  }
  if (!guidance.plans().empty() && guidance.plans(0).eligible()) {
    return absl::StrCat("no single move is sure to gain, but two are: ", guidance.plans(0).text());
  }
  const bool typical = situation.model.floor().source == v1::SOURCE_PRIOR;
  if (const Appraisal* cooldown = ClosingCooldown(situation, appraisals)) {
    return absl::StrCat("keep going, and end with a cooldown of the learning rate: one to step ",
                        Count(situation.plan.end()), typical ? " typically gives " : " would give ",
                        GainText(appraiser.simulator().score(), cooldown->ranked.gain()));
  }
  // Where nothing is known of the noise, a pilot always has some value, which is no news.
  if (const Appraisal* pilot = Find(appraisals, guidance.pilot_to_run());
      pilot != nullptr && !typical) {
    return absl::StrCat("leave it alone, or try ", pilot->move.name, " in a pilot of ",
                        Count(guidance.pilots(0).steps()), " steps");
  }
  return "";
}

v1::Recommendation LeaveAlone(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
                              const v1::Guidance& guidance) {
  const Situation& situation = appraiser.situation();
  const char* opening =
      situation.plan.finished ? "keep these settings for the next run" : "leave it alone";
  const v1::MoveOutcome* trial = appraiser.OnTrial();
  const std::string general =
      trial != nullptr
          ? absl::StrCat(trial->move(), " is being judged until step ", Count(trial->judged_step()))
          : appraiser.GeneralObjection();
  if (!situation.plan.finished && WasApplied(situation.run, "lr_cooldown") &&
      situation.plan.curve.lr.back() < situation.lr()) {
    return Make("no_action", "let the cooldown finish", "A cooldown pays only near its end.");
  }
  if (!general.empty()) {
    return Make("no_action",
                absl::StrCat(situation.plan.finished ? "no advice for the next run" : opening,
                             ", as ", general),
                absl::StrCat("No move is eligible: ", general, "."));
  }
  std::string text = Alternative(appraiser, appraisals, guidance);
  std::string reason = "No move is expected to gain.";
  std::string why = "no move is expected to gain";
  if (!appraisals.empty() && appraisals.front().ranked.gain().value() > 0) {
    const v1::RankedMove& best = appraisals.front().ranked;
    reason = absl::StrCat("The most promising move is ", best.move(), ", but ",
                          best.has_veto() ? "it is " : "", best.reason(), ".");
    why = best.has_veto() ? "the move that would gain is vetoed" : "no move is sure to gain";
  }
  return Make("no_action", text.empty() ? absl::StrCat(opening, ", as ", why) : text, reason);
}

}  // namespace

bool Listed(const v1::ReportOptions& options, absl::string_view move) {
  const auto& listed = options.advice().moves();
  return listed.empty() || std::count(listed.begin(), listed.end(), move) > 0;
}

bool Allowed(const RunView& run, const v1::ReportOptions& options, absl::string_view move) {
  return Listed(options, move) && !VetoByName(run.settings, move);
}

std::string GainText(v1::Score score, const v1::Estimate& gain) {
  const auto amount = [&](double value) {
    if (score != v1::SCORE_TIME_TO_TARGET) return Number(value, 2);
    return Count(value < 0 ? -WholeSteps(-value) : WholeSteps(value));
  };
  const std::string interval =
      absl::StrCat(" (", amount(gain.low()), " to ", amount(gain.high()), ")");
  if (score == v1::SCORE_TIME_TO_TARGET) {
    return absl::StrCat(amount(gain.value()), " fewer steps to the target", interval);
  }
  return absl::StrCat(score == v1::SCORE_AREA ? "an area under the loss " : "a final loss ",
                      amount(gain.value()), " lower", interval);
}

v1::Recommendation RecommendWithoutModel(const RunView& run, const v1::ReportOptions& options,
                                         const v1::Report& report, bool finished) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  const bool diverged =
      report.progress().phase() == v1::PHASE_DIVERGED || !Usable(run.snapshot->last()->loss());
  if (blocks.empty()) {
    return Make("no_action", "check the data, the initial weights and the learning rate",
                "No logged loss is finite, so there is nothing to judge a move by.");
  }
  if (!diverged) {
    return TotalRows(blocks) < LossModel::kFewestPoints
               ? Make("no_action", "leave it alone until it has logged more",
                      "A forecast needs five finite losses.")
               : Make("no_action", "set a learning rate above zero",
                      "The logged learning rate has been zero throughout.");
  }
  const std::string reason = "A diverged run cannot be forecast, so no gain is given.";
  if (!Allowed(run, options, "lr_down")) {
    return Make("no_action", "none of the moves allowed would bring it back", reason);
  }
  const v1::StepAdvice& step = report.theory().step();
  const double lr =
      step.has_lr() && step.lr() < blocks.back().lr ? step.lr() : kRetreat * blocks.back().lr;
  const std::string rate = lr > 0 ? absl::StrCat("a learning rate of ", Number(lr, 3))
                                  : std::string("a lower learning rate");
  if (finished) return Make("lr_down", absl::StrCat("for the next run, use ", rate), reason);
  // The trainer may already have done as it was told.
  const auto& outcomes = report.guidance().outcomes();
  if (!outcomes.empty() && !outcomes.rbegin()->settled() &&
      outcomes.rbegin()->move() == "lr_down") {
    return Make("no_action", "wait to see whether the lower learning rate brings it back", reason);
  }
  v1::Recommendation restart =
      Make("lr_down", absl::StrCat("restart from before the divergence with ", rate), reason);
  if (lr > 0) restart.set_lr(lr);
  return restart;
}

v1::RankedMove AppraiseStop(const Appraiser& appraiser) {
  const v1::Report& report = appraiser.situation().report;
  v1::RankedMove stop;
  stop.set_move("stop");
  stop.set_cost(0);
  stop.set_basis(v1::BASIS_PREDICTED);
  if (appraiser.simulator().score() == v1::SCORE_FINAL_LOSS) {
    const v1::Estimate fall = Summarise(appraiser.simulator().RemainingFall());
    *stop.mutable_gain() = EstimateOf(-fall.value(), -fall.high(), -fall.low());
  }
  const bool reached = report.ceiling().target().has_reached_step();
  const bool converged = report.progress().phase() == v1::PHASE_CONVERGED;
  stop.set_action(reached     ? "stop the run, as it has reached its target"
                  : converged ? "stop the run, as more steps will gain nothing"
                              : "stop the run");
  if (const auto veto = VetoByName(appraiser.situation().run.settings, "stop")) {
    *stop.mutable_veto() = *veto;
    stop.set_reason(absl::StrCat("vetoed: ", veto->reason()));
  } else if (reached || converged) {
    // What it gains is the cost of the steps that it saves, which is not in the score's units.
    stop.clear_gain();
    stop.set_eligible(true);
  } else {
    stop.set_reason("the run has neither converged nor reached a target");
  }
  return stop;
}

v1::Recommendation Recommend(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
                             const v1::Guidance& guidance) {
  if (!appraisals.empty() && appraisals.front().ranked.eligible()) {
    return Take(appraiser, appraisals.front());
  }
  // A solver's step that is too large to converge well needs no pilot to be cut.
  const Appraisal* step = Find(appraisals, "lr_set");
  if (step != nullptr && step->open && !step->move.modelled) return Take(appraiser, *step);
  return LeaveAlone(appraiser, appraisals, guidance);
}

}  // namespace optatlas
