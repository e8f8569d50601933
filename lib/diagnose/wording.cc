#include "lib/diagnose/wording.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/text.h"
#include "lib/diagnose/estimate.h"

namespace optatlas::diagnosis {
namespace {

std::string PowerText(const v1::Ceiling& ceiling) {
  return absl::StrCat("step^-", Number(ceiling.exponent().value(), 2));
}

// " Log lr and grad_norm to `purpose`.", naming whichever is missing.
std::string LogMore(const Snapshot& snapshot, absl::string_view purpose) {
  std::vector<std::string> missing;
  for (const v1::Column column : {v1::COLUMN_LR, v1::COLUMN_GRAD_NORM}) {
    if (!snapshot.Has(column)) missing.push_back(ColumnName(column));
  }
  return missing.empty()
             ? ""
             : absl::StrCat(" Log ", absl::StrJoin(missing, " and "), " to ", purpose, ".");
}

std::string WhyLabelled(const Snapshot& snapshot, const Regime& regime,
                        const v1::Ceiling& ceiling) {
  const std::string power = absl::StrCat("The gap falls as ", PowerText(ceiling));
  const std::string gains = absl::StrCat(
      ", and each step gains ", Number(ceiling.descent_ratio(), 2), " times lr * grad_norm^2, as ");
  const std::string confirm = LogMore(snapshot, "confirm the mechanism");
  switch (ceiling.label()) {
    case v1::CEILING_CURVATURE:
      return absl::StrCat("The gap shrinks by the same factor at every step",
                          regime.rounding_step ? ", until rounding hides it." : ".");
    case v1::CEILING_SUBLINEAR:
      return ceiling.has_descent_ratio()
                 ? absl::StrCat(power, gains, "in plain gradient descent.")
                 : absl::StrCat(power,
                                " and never speeds up, which is consistent with plain "
                                "gradient descent on a smooth convex loss.",
                                confirm);
    case v1::CEILING_ACCELERATED:
      return ceiling.has_descent_ratio()
                 ? absl::StrCat(power, gains, "only momentum can.")
                 : absl::StrCat(power, regime.ripples ? " with ripples" : "",
                                ", which is consistent with an accelerated method.", confirm);
    case v1::CEILING_NONSMOOTH:
      return ceiling.has_descent_ratio()
                 ? absl::StrCat(power,
                                " like the learning rate, and the steps undo each other, as "
                                "they do across a kink.")
                 : absl::StrCat(power, ", which is consistent with a subgradient method.", confirm);
    default:
      return absl::StrCat(
          "The loss scatters about one level, with no trend or shift that stands out. A descent "
          "slower than the scatter would look the same.",
          snapshot.Has(v1::COLUMN_LR) ? "" : " Log lr to rule out a schedule.");
  }
}

bool Flagged(const v1::Ceiling& ceiling, v1::CeilingLabel label, v1::FitFlag flag) {
  return std::any_of(ceiling.templates().begin(), ceiling.templates().end(), [&](const auto& fit) {
    return fit.label() == label && std::count(fit.flags().begin(), fit.flags().end(), flag) > 0;
  });
}

// The step at which a regime that began at `step` covers the windows.
std::string StepCovering(const Regime& regime, int64_t step) {
  return StepsText(static_cast<double>(regime.run_start) +
                   static_cast<double>(step - regime.run_start) / (1 - kLevelShare));
}

std::string WhyNoTemplate(const Snapshot& snapshot, const Regime& regime,
                          const v1::Ceiling& ceiling, v1::Phase phase) {
  const std::string wait = absl::StrCat(
      " Ask again near step ", StepsText(2 * static_cast<double>(snapshot.last()->step)), ".");
  std::vector<std::string> fitting;
  for (const v1::TemplateFit& fit : ceiling.templates()) {
    if (fit.flags().empty()) fitting.push_back(Words(v1::CeilingLabel_Name(fit.label())));
  }
  const std::string log_more = LogMore(snapshot, "tell the mechanisms apart");
  const std::string remedy = log_more.empty() ? wait : log_more;
  if (fitting.size() > 1) {
    return absl::StrCat("The ", absl::StrJoin(fitting, " and "), " templates fit alike.", remedy);
  }
  if (fitting.size() == 1) {
    return absl::StrCat("The ", fitting[0],
                        " template fits, but not clearly enough across windows and resamples.",
                        wait);
  }
  if (regime.scatter > 0 && phase == v1::PHASE_DESCENDING) {
    return absl::StrCat(
        "The loss scatters, which rules out the smooth rates, and it is still falling, which rules "
        "out a noise floor. A label comes once it has been level for ",
        Percent(kTrendShare), " of the run.");
  }
  if (regime.scatter > 0 && !Flagged(ceiling, v1::CEILING_NOISE, v1::FIT_POOR)) {
    return absl::StrCat(
        "The loss came down so gradually that it is probably still falling under its scatter.",
        wait);
  }
  if (regime.scatter > 0) {
    return absl::StrCat("The loss scatters, and drifts or shifts too much to be at a noise floor.",
                        wait);
  }
  if (Flagged(ceiling, v1::CEILING_SUBLINEAR, v1::FIT_TOO_SHORT) && regime.run_start > 1) {
    return absl::StrCat(
        "The rate is not linear, and a power law shows only once the steps have "
        "grown fourfold. Ask again near step ",
        StepsText(4 * regime.blocks.front().step), ".");
  }
  return absl::StrCat("The loss follows none of the textbook rates.", remedy);
}

std::string WhyUnlabelled(const Snapshot& snapshot, const Regime& regime, const Clues& clues,
                          const v1::Ceiling& ceiling, v1::Phase phase) {
  if (phase == v1::PHASE_DIVERGED) {
    return "A run that has diverged has no rate. Resume it from before the rise, with a lower "
           "learning rate.";
  }
  if (phase == v1::PHASE_WARMING_UP) {
    return "The learning rate is still rising. A label needs it to hold for most of the run.";
  }
  if (regime.quantum == 0 && phase != v1::PHASE_STARTING) {
    return "The loss has never changed. Check that the updates are applied, and that the right "
           "column is read as the loss.";
  }
  if (regime.rounding_step) {
    return "The loss reached the precision with which it is logged before its rate showed. Log it "
           "more often, or with more digits.";
  }
  // A schedule that is logged with few digits moves in jumps.
  const bool just_changed = regime.change && regime.Last(kLevelShare).empty();
  if (just_changed ? !SteadyLr(Between(snapshot.blocks(), regime.change->step / 4 * 3,
                                       regime.change->step / 20 * 19))
                   : !clues.steady_lr) {
    return absl::StrCat(
        "The learning rate follows a schedule, so the loss mixes progress with a change in its "
        "noise. A label needs one rate to hold for the last ",
        Percent(kLevelShare), " of the run.");
  }
  if (just_changed) {
    return absl::StrCat("At step ", Count(regime.change->step), " ", regime.change->what,
                        ", and no window may straddle that. If nothing else changes, ask again at "
                        "step ",
                        StepCovering(regime, regime.change->step), ".");
  }
  const double needed = regime.scatter > 0 ? kFewestLevelRows / kLevelShare : kFewestSmoothRows;
  if (const auto points = static_cast<double>(snapshot.points()); points < needed) {
    return absl::StrCat("There are too few points. Log ", StepsText(needed - points), " more.");
  }
  if (phase == v1::PHASE_UNSTABLE) {
    return "The templates describe a loss that falls or holds its level. Ask again once this one "
           "has settled, or lower the learning rate.";
  }
  return WhyNoTemplate(snapshot, regime, ceiling, phase);
}

}  // namespace

std::string CeilingClause(const v1::Ceiling& ceiling) {
  const std::string rate = absl::StrCat("the gap to the minimum falls as ", PowerText(ceiling));
  const bool confirmed = ceiling.has_descent_ratio();
  switch (ceiling.label()) {
    case v1::CEILING_CURVATURE:
      return absl::StrCat("curvature limits this run: each step closes ",
                          Percent(1 - ceiling.contraction().value()), " of the gap to the minimum");
    case v1::CEILING_SUBLINEAR:
      return absl::StrCat(confirmed ? "flat directions limit this run: "
                                    : "the rate is that of gradient descent on a flat loss: ",
                          rate);
    case v1::CEILING_ACCELERATED:
      return absl::StrCat(confirmed ? "the run is at the limit of acceleration: "
                                    : "the rate is that of an accelerated method: ",
                          rate);
    default:
      return absl::StrCat(confirmed ? "kinks in the loss limit this run: "
                                    : "the rate is that of a loss with kinks: ",
                          rate);
  }
}

std::string OverfittingClause(const v1::Overfitting& overfitting) {
  const double rise = overfitting.eval_loss() - overfitting.best_eval_loss();
  return absl::StrCat(
      "the run is overfitting: the training loss falls, but the held-out loss has "
      "risen from ",
      LossText(overfitting.best_eval_loss(), rise), " at step ", Count(overfitting.best_step()),
      " to ", LossText(overfitting.eval_loss(), rise));
}

std::string IncidentName(v1::EventKind kind) {
  return kind == v1::EVENT_NON_FINITE ? "non-finite value" : Words(v1::EventKind_Name(kind));
}

std::string Reason(const RunView& run, const Regime& regime, const Clues& clues,
                   const v1::Ceiling& ceiling, v1::Phase phase) {
  if (ceiling.label() != v1::CEILING_UNDETERMINED) {
    return WhyLabelled(*run.snapshot, regime, ceiling);
  }
  std::string reason = WhyUnlabelled(*run.snapshot, regime, clues, ceiling, phase);
  if (ceiling.has_exponent()) {
    absl::StrAppend(&reason, " The nearest power law is ", PowerText(ceiling), ".");
  }
  return reason;
}

std::string TargetText(const v1::Ceiling& ceiling) {
  const v1::Target& target = ceiling.target();
  const std::string loss = Number(target.loss(), 7);
  if (target.has_reached_step()) {
    return absl::StrCat("The loss reached ", loss, " at step ", Count(target.reached_step()), ".");
  }
  if (target.has_steps()) {
    const v1::Estimate& steps = target.steps();
    return absl::StrCat("At this rate, ", loss, " is ", StepsText(steps.value()), " steps away (",
                        StepsText(steps.low()), " to ",
                        steps.has_high() ? StepsText(steps.high()) : "never", ").");
  }
  if (!ceiling.has_floor()) {
    return absl::StrCat("The loss has not reached ", loss,
                        ", and no steady rate says when it will.");
  }
  const double floor = ceiling.floor().value();
  return absl::StrCat("Without a change, ", loss, " is out of reach: the loss tends to ",
                      LossText(floor, floor - target.loss()), ".");
}

}  // namespace optatlas::diagnosis
