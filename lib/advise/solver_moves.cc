#include "lib/advise/solver_moves.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

// Nesterov's method at step s shrinks a direction of curvature c as gradient descent does in
// k^2 / 8 steps (Su, Boyd and Candes, 2016). With momentum tuned to the slowest direction, it
// speeds a linear rate r = 2 s c up to sqrt(2 r).
Move Acceleration(const Situation& situation) {
  const v1::RunSettings& settings = situation.run.settings;
  // Gradient descent is stable up to 2/L and momentum only up to about 1/L, so half of a stable
  // step is always safe.
  const double safe =
      settings.has_smoothness() ? 1 / (settings.smoothness() * situation.lr()) : 0.5;
  const double factor = std::isnan(safe) ? 0.5 : std::clamp(safe, 0.5, 1.0);
  Move move{.name = "acceleration",
            .action = "use Nesterov's method",
            .effect = {.lr_factor = factor, .acceleration = 1e12, .speed_spread = 0.4},
            .trouble = kTroubleOfCode,
            .bytes_per_parameter = 8};
  const double rate = -std::log(situation.report.ceiling().contraction().value());
  if (situation.report.ceiling().label() == v1::CEILING_CURVATURE && rate > 0 && Usable(rate)) {
    const double root = std::sqrt(std::min(factor * rate / 2, 1.0));  // Of s c.
    // Critical damping leaves a polynomial factor, which costs about a fifth of the rate.
    move.effect.acceleration = 0.8 / root;
    move.setting = "momentum";
    move.value = (1 - root) / (1 + root);
    absl::StrAppend(&move.action, " with momentum ", Number(move.value, root < 0.01 ? 5 : 3));
  }
  if (factor < 1) {
    move.lr = situation.lr() * factor;
    absl::StrAppend(&move.action, std::isnan(move.lr) ? " at half the step"
                                                      : " at a step of " + Number(move.lr, 3));
  }
  return move;
}

// The steps between the deep troughs of the later part of the run. NaN without three of them.
double RipplePeriod(const Situation& situation) {
  constexpr double kDepth = 5;  // The gap rebounds by this factor only if one direction dominates.
  const double base = situation.model.base();
  std::vector<double> troughs;
  const Block* extreme = nullptr;
  bool falling = true;
  for (const Block& block : LastShare(situation.run.snapshot->blocks(), 0.75)) {
    if (extreme == nullptr || (block.loss < extreme->loss) == falling) extreme = &block;
    const double ratio = (block.loss - base) / (extreme->loss - base);
    if (falling ? ratio > kDepth : ratio < 1 / kDepth) {
      if (falling) troughs.push_back(extreme->step);
      falling = !falling;
      extreme = &block;
    }
  }
  if (troughs.size() < 3) return kNaN;
  return (troughs.back() - troughs.front()) / static_cast<double>(troughs.size() - 1);
}

// From rest, the slowest direction follows 2 J1(z) / z, and the gap ripples as z grows by pi. A
// restart at the first zero, z = 3.83, finds the gap of every faster direction at most e^-4 of
// what it was.
Move Restarts(double ripple_period) {
  if (std::isnan(ripple_period)) {
    return Unmodelled("restarts", "restart the momentum whenever the loss rises");
  }
  const double period = std::round(1.22 * ripple_period);
  return {
      .name = "restarts",
      .action = absl::StrCat("restart the momentum every ", Count(WholeSteps(period)), " steps"),
      .effect = {.contraction = 4 / period, .speed_spread = 0.4},
      .trouble = kTroubleOfRestart,
      .setting = "restart_period",
      .value = period};
}

}  // namespace

void AddSolverMoves(const Situation& situation, std::vector<Move>& moves) {
  const v1::CeilingLabel ceiling = situation.report.ceiling().label();
  if (ceiling == v1::CEILING_NONSMOOTH) {
    // Gradient descent on the best smoothing has the subgradient method's own 1/sqrt(k) bound.
    moves.push_back({.name = "smoothing",
                     .action = "smooth the kinks of the loss, as with a Huber function",
                     .effect = {.speed_spread = 1, .noise_spread = 1},
                     .trouble = kTroubleOfCode});
    moves.push_back(Unmodelled("proximal", "take a proximal step on the nonsmooth term"));
    return;
  }
  const std::string& optimizer = situation.run.settings.optimizer();
  const double ripple_period = RipplePeriod(situation);
  const bool has_momentum = ceiling == v1::CEILING_ACCELERATED || !std::isnan(ripple_period) ||
                            situation.model.traits().momentum > 0 || optimizer == "fista";
  const bool first_order = optimizer != "lbfgs" && optimizer != "cg" && optimizer != "newton";
  if (!first_order) return;
  if (has_momentum) {
    moves.push_back(Restarts(ripple_period));
  } else {
    moves.push_back(Acceleration(situation));
    moves.back().modelled = situation.model.from_ceiling();
  }
  moves.push_back(Unmodelled("preconditioning", "precondition the gradient"));
  if (ceiling == v1::CEILING_SUBLINEAR && !situation.report.progress().has_overfitting()) {
    moves.push_back(Unmodelled("regularisation", "add a small quadratic penalty"));
  }
}

// The two together have the bound 2 sqrt(2) G R / k against the subgradient method's G R / sqrt(k)
// (Nesterov, 2005). Bounds are not forecasts, so the spread is wide.
Move AccelerationAfterSmoothing(const Situation& situation) {
  const auto steps = static_cast<double>(std::max<int64_t>(situation.steps(), 1));
  const double ratio = std::sqrt(8 * (static_cast<double>(situation.plan.end()) + 1)) / steps;
  return {.name = "acceleration",
          .action = "use Nesterov's method on the smoothed loss",
          .effect = {.speed = 1 / (ratio * ratio), .noise = ratio},
          .trouble = kTroubleOfCode,
          .bytes_per_parameter = 8};
}

}  // namespace optatlas
