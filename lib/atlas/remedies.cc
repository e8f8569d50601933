#include "lib/atlas/remedies.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "lib/atlas/conditions.h"
#include "lib/atlas/dynamics.h"
#include "lib/atlas/verdicts.h"
#include "lib/base/text.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

// A smaller rise in the step size is not worth a change, and one under fivefold not a pilot.
constexpr double kWorthRaising = 1.25;
constexpr double kWorthPilot = 5;
// An estimated f* can inflate the probes by about a tenth.
constexpr double kRefutingExcess = 1.15;

struct Smoothness {
  double value = kNaN;
  v1::StepBasis basis = v1::STEP_BASIS_TRAJECTORY;

  bool certified() const { return basis != v1::STEP_BASIS_TRAJECTORY; }
};

// The least L that the trajectory allows. It leaves out SC+, which one narrow band of high
// curvature can inflate without slowing any step size.
double SeenSmoothness(const Trajectory& path, const Geometry& geometry, const v1::Probes& probes) {
  double least = geometry.recent_curvature;
  for (const char* condition : {"PL+", "*SC+", "RSI+", "EB+", "QG+"}) {
    least = std::fmax(least, ProbedConstant(probes, condition));
  }
  // By the descent lemma, a step below 2/L cannot raise the loss.
  if (path.diverging && path.is_exact() && !path.has_momentum)
    least = std::fmax(least, 2 / path.lr);
  return least;
}

Smoothness ChooseSmoothness(const RunView& run, double seen) {
  Smoothness chosen{seen};
  if (const double sharpness = RecentSharpness(run); sharpness > 0) {
    chosen = {std::fmax(sharpness, seen), v1::STEP_BASIS_MEASURED_SHARPNESS};
  }
  const double supplied = run.settings.smoothness();
  const bool refuted = seen > kRefutingExcess * supplied;
  if (supplied > 0 && !refuted && (!chosen.certified() || supplied < chosen.value)) {
    chosen = {supplied, v1::STEP_BASIS_SUPPLIED_SMOOTHNESS};
  }
  return chosen;
}

std::optional<v1::Guarantee> GuaranteeFor(const Smoothness& l, const v1::Theory& theory) {
  v1::RateQuery query;
  const auto know = [&](const char* condition, double value) {
    v1::Constant& constant = *query.add_known();
    constant.set_condition(condition);
    constant.set_value(value);
  };
  know("PL+", l.value);
  if (l.certified()) know("SC+", l.value);
  if (Supports(theory, kConvex)) query.set_assume(v1::SHAPE_STAR_CONVEX);
  if (Supports(theory, kPl)) {
    for (const char* condition : {"*SC-", "PL-", "RSI-", "EB-", "QG-"}) {
      const double mu = ProbedConstant(theory.probes(), condition);
      if (mu > 0) know(condition, std::min(mu, l.value));
    }
  }
  const absl::StatusOr<v1::Rates> rates = DeriveRates(query);
  if (rates.ok() && rates->has_linear()) return rates->linear();
  if (rates.ok() && rates->has_sublinear()) return rates->sublinear();
  return std::nullopt;
}

// Whether today's step is so long that the sharpest direction, not the flattest, sets the pace.
// Along it each step multiplies the error by 1 - lr curvature.
bool Overshoots(const Trajectory& path, const Geometry& geometry, const v1::Theory& theory) {
  if (path.diverging) return true;
  if (path.has_momentum || theory.at_edge_of_stability()) return false;
  const double factor = path.lr * geometry.recent_curvature - 1;
  const v1::Guarantee& guarantee = theory.step().guarantee();
  return factor > 0.5 && factor * factor > (guarantee.has_rate() ? guarantee.rate() : 0.98);
}

std::string BasisText(const Smoothness& l) {
  const char* source = l.basis == v1::STEP_BASIS_SUPPLIED_SMOOTHNESS ? "the supplied L is "
                       : l.certified() ? "the measured sharpness puts L at "
                                       : "the trajectory shows that L is at least ";
  return source + Number(l.value, 3);
}

void Set(v1::Remedy& remedy, double value, bool needs_pilot, std::string text) {
  if (Usable(value)) remedy.set_value(value);
  remedy.set_needs_pilot(needs_pilot);
  remedy.set_text(std::move(text));
}

// T18. Under convexity each such step brings the minimiser closer, whatever L is.
void OfferPolyak(const Trajectory& path, const Geometry& geometry, v1::Theory& theory) {
  // With f* too low the gap outlasts the gradient, and the step grows without bound.
  const bool closing = geometry.gradient_near && geometry.gradient_near->latest < 1.25;
  if (!path.f_star || !closing || path.has_momentum || Contradicts(theory, kConvex)) return;
  const double step = path.gaps.back().gap / path.gaps.back().grad_square;
  if (!Usable(step)) return;
  const bool vouched =
      theory.step().basis() != v1::STEP_BASIS_TRAJECTORY && step * theory.step().smoothness() <= 1;
  Set(*theory.mutable_remedies()->mutable_polyak_step(), step, step > path.lr && !vouched,
      absl::StrCat("f* is known, so Polyak steps of gap / |gradient|^2 (now ", Number(step, 3),
                   ") would need no tuning"));
}

// Section F of the study of condition numbers: for a positive loss that is quadratic near its
// minimum and linear far away, these steps are gradient descent on its square, which grows
// quadratically everywhere. The multiplier gives today's step at the minimum.
void OfferLossProportional(const Trajectory& path, const Block& last, v1::Theory& theory) {
  const double floor = path.f_star.value_or(last.min_loss);
  const double multiplier = (theory.has_step() ? theory.step().lr() : path.lr) / floor;
  if (!Supports(theory, kLipschitz) || !Supports(theory, kSmooth) || !(floor > 0) ||
      !(multiplier > 0) || !Usable(multiplier)) {
    return;
  }
  Set(*theory.mutable_remedies()->mutable_loss_proportional_step(), multiplier, true,
      absl::StrCat("the loss grows only linearly far from its minimum, so lr = ",
                   Number(multiplier, 3), " x loss would cross that stretch at a linear rate"));
}

// T30. The gradient has all but vanished, yet the loss curves downwards or is far above f*.
void OfferPerturbation(const RunView& run, const Trajectory& path, v1::Theory& theory) {
  const auto blocks = run.snapshot->blocks();
  double steepest = 0;
  for (const Block& block : blocks) steepest = std::fmax(steepest, block.grad_square.value());
  const double flatness = blocks.back().grad_square.value() / steepest;
  const double gap = blocks.back().loss - path.f_star.value_or(kNaN);
  const bool far_above = gap > 0.01 * (blocks.front().loss - path.f_star.value_or(kNaN)) && gap > 0;
  const auto latest = Latest(path.secants, 3);
  const bool concave = latest.size() == 3 && std::all_of(latest.begin(), latest.end(),
                                                         [](const Secant& s) { return s.concave; });
  if (!(concave && flatness < 1e-4) && !(far_above && flatness < 1e-8)) return;
  // A kick of this length costs at most 1% of the gap.
  const double radius = std::sqrt(0.02 * gap / ProbedConstant(theory.probes(), "SC+"));
  Set(*theory.mutable_remedies()->mutable_perturb(), radius, true,
      absl::StrCat("the gradient has all but vanished ",
                   concave ? "where the loss curves downwards" : "well above f*",
                   ", so this may be a saddle that a small random kick would leave"));
}

// T39. The curvature falls with the gap, as on x^4, so a fixed step is ever more timid.
void OfferMirrorDescent(const Geometry& geometry, v1::Theory& theory) {
  const double range = ProbedConstant(theory.probes(), "SC+") / geometry.recent_curvature;
  const auto& kl = geometry.gradient_near;
  // At an exponent of 1 the cause is a spread of eigenvalues, which no radial reference cures.
  if (!Contradicts(theory, kPl) || Contradicts(theory, kConvex) || !kl || kl->high > 0.9 ||
      !(range > 30) || !Usable(range)) {
    return;
  }
  Set(*theory.mutable_remedies()->mutable_mirror_descent(), kNaN, true,
      absl::StrCat("the curvature fell ", Number(range, 2),
                   "-fold along the way, so mirror descent may suit it better than a fixed step"));
}

// T37. Clipping one step in ten removes the tail and leaves the typical step unbiased.
void OfferClip(const RunView& run, v1::Theory& theory) {
  std::vector<double> norms;
  for (const Block& block : Latest(run.snapshot->blocks(), Snapshot::kRecentPoints)) {
    if (block.grad_square.count > 0) norms.push_back(std::sqrt(block.grad_square.value()));
  }
  const double level = Quantile(norms, 0.9);
  if (run.settings.clip_norm() > 0 || !(level > 0)) return;
  Set(*theory.mutable_remedies()->mutable_clip(), level, false,
      absl::StrCat("the gradient noise has heavy tails (index ",
                   Number(theory.probes().tail_index().value(), 2),
                   "), so clip the gradient's norm at ", Number(level, 2)));
}

}  // namespace

void AdviseStepSize(const RunView& run, const Trajectory& path, const Geometry& geometry,
                    v1::Theory& theory) {
  if (!path.gradient_method || !(path.lr > 0) || Contradicts(theory, kSmooth)) return;
  const double seen = SeenSmoothness(path, geometry, theory.probes());
  const Smoothness l = ChooseSmoothness(run, seen);
  // With noise, 1/L is only a cap, unless strong growth makes 1/(L rho) the best step (T42).
  if (!path.is_exact() && !(Supports(theory, kStrongGrowth) && l.certified())) return;
  const double target = path.is_exact() ? 1 / l.value
                                        : (1 - run.settings.momentum()) /
                                              (l.value * theory.probes().strong_growth().high());
  if (!(target > 0) || !Usable(target)) return;

  v1::StepAdvice& step = *theory.mutable_step();
  step.set_current_lr(path.lr);
  step.set_basis(l.basis);
  step.set_smoothness(l.value);
  if (path.is_exact()) {
    if (auto guarantee = GuaranteeFor(l, theory)) *step.mutable_guarantee() = *std::move(guarantee);
  }
  const bool raise = l.certified() && !path.diverging && target > kWorthRaising * path.lr;
  const bool lower = path.is_exact() && target < path.lr && Overshoots(path, geometry, theory);
  step.set_lr(raise || lower ? target : path.lr);
  // The sharpest directions die out first, so a trace that misses its opening steps says nothing.
  const bool seen_from_start = !path.secants.empty() && path.secants.front().step <= 2;
  if (seen_from_start && !lower && !path.diverging && !path.has_momentum &&
      1 / seen > kWorthPilot * step.lr() && Usable(1 / seen)) {
    step.set_pilot_lr(1 / seen);
  }
  step.set_text(raise || lower
                    ? absl::StrCat(raise ? "raise" : "lower", " lr from ", Number(path.lr, 3),
                                   " to ", Number(target, 3), ", since ", BasisText(l))
                    : absl::StrCat("keep lr at ", Number(path.lr, 3), "; ", BasisText(l)));
}

void FindRemedies(const RunView& run, const Trajectory& path, const Geometry& geometry,
                  v1::Theory& theory) {
  if (theory.heavy_tails()) OfferClip(run, theory);
  if (!path.is_exact() || path.diverging) return;
  OfferPerturbation(run, path, theory);
  if (!path.gradient_method || theory.remedies().has_perturb()) return;
  OfferPolyak(path, geometry, theory);
  OfferLossProportional(path, run.snapshot->blocks().back(), theory);
  OfferMirrorDescent(geometry, theory);
}

}  // namespace optatlas
