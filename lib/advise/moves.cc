#include "lib/advise/moves.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/advise/solver_moves.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

// Beyond this size no run that the constants were fitted on says what Adam or SVRG would do.
constexpr double kSmallModel = 1e6;

std::string Change(absl::string_view setting, double from, double factor, bool next_run) {
  if (std::isnan(from)) return absl::StrCat("multiply the ", setting, " by ", Number(factor, 2));
  return absl::StrCat(factor > 1 ? "raise the " : "lower the ", next_run ? "peak " : "", setting,
                      " from ", Number(from, 3), " to ", Number(from * factor, 3));
}

std::string BatchChange(double from, double to, double factor) {
  if (std::isnan(from)) return Change("batch size", from, factor, false);
  return absl::StrCat(factor > 1 ? "raise" : "lower", " the batch size from ",
                      Count(WholeSteps(from)), " to ", Count(WholeSteps(to)));
}

// Why a higher rate, or a smaller batch, cannot be trusted to stay stable.
void CheckStability(const Situation& situation, Move& move) {
  const LossModel& model = situation.model;
  const v1::StepAdvice& step = situation.report.theory().step();
  const bool higher_lr = move.effect.lr_factor > 1;
  const double smoothness = std::max(step.smoothness(), situation.run.settings.smoothness());
  // The limit on lr * L. Nesterov's method has the lower one.
  const double limit = model.traits().ceiling == v1::CEILING_ACCELERATED ? 4.0 / 3 : 2;
  if (higher_lr && model.traits().solver() && move.lr * smoothness >= limit) {
    move.objection = absl::StrCat("a step above ", Number(limit / smoothness, 3), " is unstable");
  } else if (higher_lr && situation.report.theory().at_edge_of_stability()) {
    move.doubt = "the run is at the edge of stability";
  } else if (model.traits().solver() || model.traits().interpolates) {
    if (higher_lr && !(move.lr <= step.lr() * (1 + 1e-9))) {
      move.doubt = "no known bound on the curvature shows that this step is stable";
    }
  } else if (!model.floor().from_run()) {
    move.doubt = "nothing logged shows that the run would stay stable";
  }
}

// The plan ends at less than half the peak rate, which leaves little to average away.
bool EndsDecayed(const Situation& situation) {
  return situation.plan.curve.At(static_cast<double>(situation.plan.horizon)) <
         situation.model.dynamics().reference_lr / 2;
}

// The mean of the last fifth of the weights lags them by a tenth of the steps, and keeps the
// noise of the flattest directions.
Move Averaging(const Situation& situation) {
  return {.name = "iterate_averaging",
          .action = absl::StrCat("average the weights from step ", Count(situation.StepAt(0.8)),
                                 " on, and use the average"),
          .effect = {.speed = 0.9, .noise = 0.4, .speed_spread = 0.05, .noise_spread = 0.4},
          .trouble = kTroubleOfCode,
          .bytes_per_parameter = 4,
          .needs_end = true};
}

void AddSgdMoves(const Situation& situation, std::vector<Move>& moves) {
  Move& adam = moves.emplace_back(Unmodelled("switch_adam", ""));
  adam.action = absl::StrCat("switch to Adam at a learning rate of ", Number(kAdamLr));
  adam.lr = kAdamLr;
  adam.bytes_per_parameter = 8;
  if (const std::optional<Effect> effect = AdamEffect(situation.model, situation.calibration)) {
    adam.effect = *effect;
    adam.modelled = true;
  }
  if (situation.report.theory().interpolation() ||
      situation.model.traits().parameters > kSmallModel) {
    return;
  }
  // It takes three gradients for each step. It removes the noise of a convex finite sum but not
  // that of a deep network, and a trace cannot tell which this is.
  Move& svrg = moves.emplace_back(
      Unmodelled("variance_reduction", "use a variance-reduced gradient, such as SVRG's"));
  svrg.effect.speed = 1.0 / 3;
  svrg.effect.noise = 0.3;
  svrg.bytes_per_parameter = 8;
}

void AddRemedies(const Situation& situation, std::vector<Move>& moves) {
  const v1::Remedies& remedies = situation.report.theory().remedies();
  const auto add = [&](bool applies, const char* name, const v1::Remedy& remedy,
                       const char* setting) {
    if (!applies) return;
    Move& move = moves.emplace_back(Unmodelled(name, remedy.text()));
    if (!remedy.needs_pilot() && remedy.has_value()) {
      move.setting = setting;
      move.value = remedy.value();
    }
  };
  add(remedies.has_clip(), "clipping", remedies.clip(), "clip_norm");
  add(remedies.has_polyak_step(), "polyak_step", remedies.polyak_step(), "lr");
  add(remedies.has_loss_proportional_step(), "loss_proportional_step",
      remedies.loss_proportional_step(), "lr_per_loss");
  add(remedies.has_perturb(), "perturbation", remedies.perturb(), "");
  add(remedies.has_mirror_descent(), "mirror_descent", remedies.mirror_descent(), "");

  const auto& events = situation.report.events();
  const auto spikes = std::count_if(events.begin(), events.end(), [](const v1::Event& event) {
    return event.kind() == v1::EVENT_SPIKE || event.kind() == v1::EVENT_NORM_BLOW_UP;
  });
  if (!remedies.has_clip() && spikes > 1 && !situation.run.settings.has_clip_norm()) {
    moves.push_back(Unmodelled("clipping", "clip the gradient norm, to stop the spikes"));
  }
  if (situation.report.progress().has_overfitting()) {
    moves.push_back(Unmodelled("regularisation", "regularise more, as with weight decay"));
  }
}

}  // namespace

std::span<const absl::string_view> KnownMoves() {
  static constexpr absl::string_view kNames[] = {
      "no_action",         "lr_up",          "lr_down",      "lr_set",
      "lr_cooldown",       "cooldown_later", "batch_double", "batch_halve",
      "switch_adam",       "acceleration",   "restarts",     "variance_reduction",
      "iterate_averaging", "smoothing",      "proximal",     "regularisation",
      "preconditioning",   "clipping",       "polyak_step",  "loss_proportional_step",
      "perturbation",      "mirror_descent", "stop",         "undo",
      "rollback"};
  return kNames;
}

Move Unmodelled(const std::string& name, const std::string& action) {
  return {.name = name,
          .action = action,
          .effect = {.speed_spread = 1.5, .noise_spread = 1, .level_spread = 0.1},
          .modelled = false,
          .trouble = kTroubleOfCode};
}

Move Rescale(const Situation& situation, const std::string& name, double lr_factor,
             double batch_factor) {
  const Traits& traits = situation.model.traits();
  const double rate = lr_factor * traits.RateOfBatch(batch_factor);
  const double spread = situation.calibration.response_spread *
                        std::hypot(std::log(lr_factor), std::log(traits.RateOfBatch(batch_factor)));
  Move move{.name = name,
            .action = "",
            .effect = {.lr_factor = lr_factor,
                       .batch_factor = batch_factor,
                       .speed_spread = spread,
                       .noise_spread = spread},
            .repeatable = true};
  std::vector<std::string> changes;
  if (lr_factor != 1) {
    move.lr = situation.lr() * lr_factor;
    changes.push_back(Change("learning rate", situation.lr(), lr_factor, situation.plan.finished));
  }
  if (batch_factor != 1) {
    move.batch = std::round(traits.batch * batch_factor);
    changes.push_back(BatchChange(traits.batch, move.batch, batch_factor));
    // Smaller batches also use the hardware less well.
    move.trouble = batch_factor > 1 ? kTroubleOfRestart : 2 * kTroubleOfRestart;
  }
  move.action = absl::StrJoin(changes, " and ");
  if (rate > 1 || lr_factor > 1) CheckStability(situation, move);
  if (traits.batch * batch_factor < 1) move.objection = "a batch cannot be smaller than 1";
  return move;
}

Move Cooldown(const Situation& situation, const std::string& name, double start) {
  const std::string end = Count(situation.plan.end());
  const double spread = situation.calibration.response_spread;
  Move move{
      .name = name,
      .action = absl::StrCat("cool the learning rate linearly to zero by step ", end),
      .effect = {.start = start, .cools = true, .speed_spread = spread / 2, .noise_spread = spread},
      .needs_end = true};
  if (start > 0) {
    move.action = absl::StrCat("cool the learning rate linearly to zero from step ",
                               Count(situation.StepAt(start)), " to ", end);
  }
  return move;
}

// Adam divides each coordinate by its noise, so it acts like SGD at the rate
// kAdamLr * sqrt(parameters / variance), with a gain in speed from the rescaling. Its noise
// grows more slowly than that rate, as the gradients shrink where it is high.
std::optional<Effect> AdamEffect(const LossModel& model, const Calibration& calibration) {
  const Traits& traits = model.traits();
  const bool measured = traits.batch_grad_variance > 0;
  const double ratio = (measured ? 1 : calibration.inferred_adam_scale) * kAdamLr *
                       std::sqrt(traits.parameters / BatchGradVariance(traits, calibration)) /
                       (traits.lr / (1 - traits.momentum));
  if (!(ratio > 1e-6 && ratio < 1e6) || traits.parameters > kSmallModel) return std::nullopt;
  const double spread = (measured ? 1.5 : 2.5) * calibration.response_spread;
  return Effect{.speed = calibration.adam_speed * ratio,
                .noise = calibration.adam_noise * std::pow(ratio, 0.6),
                .speed_spread = spread,
                .noise_spread = spread};
}

std::vector<Move> ApplicableMoves(const Situation& situation) {
  const Traits& traits = situation.model.traits();
  const bool has_noise = !traits.solver() || traits.ceiling == v1::CEILING_NONSMOOTH;
  std::vector<Move> moves = {Rescale(situation, "lr_up", 3), Rescale(situation, "lr_down", 0.3)};
  if (has_noise) {
    // The next run needs its full rate for most of the way.
    moves.push_back(Cooldown(situation, "lr_cooldown", situation.plan.finished ? 0.8 : 0));
    if (traits.solver() || !EndsDecayed(situation)) moves.push_back(Averaging(situation));
  }
  if (traits.solver()) {
    AddSolverMoves(situation, moves);
  } else {
    moves.push_back(Rescale(situation, "batch_double", 1, 2));
    moves.push_back(Rescale(situation, "batch_halve", 1, 0.5));
    if (traits.method == Method::kSgd) AddSgdMoves(situation, moves);
  }
  AddRemedies(situation, moves);

  for (const v1::CustomMove& custom : situation.run.settings.costs().custom_moves()) {
    const double lr = custom.has_lr_factor() ? custom.lr_factor() : 1;
    const double batch = custom.has_batch_factor() ? custom.batch_factor() : 1;
    moves.push_back(lr != 1 || batch != 1
                        ? Rescale(situation, custom.name(), lr, batch)
                        : Unmodelled(custom.name(), absl::StrCat("apply ", custom.name())));
  }
  return moves;
}

}  // namespace optatlas
