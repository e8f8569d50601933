#include "lib/atlas/verdicts.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "lib/atlas/dynamics.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

using Evidence = v1::AxiomEvidence;

constexpr size_t kFewestSecants = 8;
// The exponent of the gradient against the gap is 0 at a kink and 1/2 on a bowl.
constexpr double kLevelKl = 0.15;
constexpr double kRisingKl = 0.35;

Evidence Judged(v1::Verdict verdict, std::string reason) {
  Evidence evidence;
  evidence.set_verdict(verdict);
  evidence.set_reason(std::move(reason));
  return evidence;
}
Evidence For(std::string reason) { return Judged(v1::VERDICT_SUPPORTED, std::move(reason)); }
Evidence Against(std::string reason) { return Judged(v1::VERDICT_CONTRADICTED, std::move(reason)); }
Evidence Open(std::string reason) { return Judged(v1::VERDICT_NOT_OBSERVABLE, std::move(reason)); }

// Each verdict may lean on those that are already in the theory.
class Judge {
 public:
  Judge(const RunView& run, v1::CeilingLabel ceiling, const Trajectory& path,
        const Geometry& geometry, const v1::Theory& theory)
      : run_(run), ceiling_(ceiling), path_(path), geometry_(geometry), theory_(theory) {}

  Evidence Convex() const {
    const auto concave = std::count_if(path_.secants.begin(), path_.secants.end(),
                                       [](const Secant& secant) { return secant.concave; });
    if (concave >= 3) return Against("the loss curves downwards along some steps");
    for (const DistancePoint& point : path_.distances) {
      // Half the gap leaves room for an f* that is a little off.
      if (point.product < 0.5 * point.gap && !geometry_.other_minimiser) {
        return Against("a tangent passes above the minimum");
      }
    }
    if (concave == 0 && path_.secants.size() >= kFewestSecants &&
        !std::isnan(ProbedConstant(probes(), "SC-"))) {
      return For("no step met negative curvature");
    }
    return NeedsExact({v1::COLUMN_SECANT_PRODUCT, v1::COLUMN_PARAM_CHANGE_NORM});
  }

  Evidence Smooth() const {
    const auto& near = geometry_.gradient_near;
    // Far from its minimum a smooth loss can have a level gradient too, but then it does not
    // chatter.
    if (path_.is_exact() && path_.chatters) {
      if (near && near->high < kLevelKl)
        return Against("the gradient does not shrink with the gap");
      if (geometry_.stretch && geometry_.stretch->high < -0.5) {
        return Against("the gradient jumps by as much however short the step");
      }
    }
    if (ceiling_ == v1::CEILING_NONSMOOTH)
      return Against("the run has the rate of a loss with kinks");
    if (!std::isnan(RecentSharpness(run_))) return For("the measured sharpness is finite");
    if (run_.settings.has_smoothness()) return For("a bound L was supplied");
    const double least =
        std::fmax(ProbedConstant(probes(), "SC+"), ProbedConstant(probes(), "PL+"));
    const bool steady =
        path_.is_exact() && !path_.chatters && path_.secants.size() >= kFewestSecants;
    if (steady || (near && near->low > kRisingKl)) {
      return For(
          absl::StrCat("the curvature seen stays bounded; L is at least ", Number(least, 3)));
    }
    if (ceiling_ != v1::CEILING_UNDETERMINED && ceiling_ != v1::CEILING_NOISE) {
      return For("the run has the rate of a smooth loss");
    }
    if (path_.is_noisy()) return Needs({v1::COLUMN_SHARPNESS});
    return NeedsExact({v1::COLUMN_GRAD_CHANGE_NORM, v1::COLUMN_PARAM_CHANGE_NORM});
  }

  Evidence Pl() const {
    if (geometry_.plateau) return Against("the gradient all but vanishes far above the minimum");
    if (Degenerate()) {
      return Against(absl::StrCat("|gradient|^2 / (2 gap) fell to ", Constant("PL-"),
                                  " and is still falling",
                                  path_.f_star ? ", or f* is set too low" : ""));
    }
    if (LinearKl())
      return For(absl::StrCat("|gradient|^2 / (2 gap) stays above ", Constant("PL-")));
    if (ceiling_ == v1::CEILING_CURVATURE) return For("the run has the linear rate that PL gives");
    return NeedsGap({v1::COLUMN_GRAD_NORM});
  }

  // Also the local error bound: near the minimisers, each implies the other.
  Evidence QuadraticGrowth() const {
    // The distance falls as gap^(1/p), and 1/p = 1 - theta.
    if (const auto& slope = geometry_.distance_near; slope && !geometry_.other_minimiser) {
      if (1 - slope->low < kLinearKl) {
        return For(absl::StrCat("2 gap / distance^2 stays above ", Constant("QG-")));
      }
      if (1 - std::max(slope->high, slope->latest) > kDegenerateKl && slope->decades >= 1 &&
          !Supports(theory_, kPl)) {
        return Against("the gap closes far faster than the squared distance");
      }
    }
    if (Supports(theory_, kPl) || LinearKl()) return For("PL near the minimum implies it");
    if (Degenerate() && Supports(theory_, kConvex)) {
      return Against("a convex loss that fails PL near its minimum fails this too");
    }
    return NeedsGap({v1::COLUMN_SOLUTION_DISTANCE});
  }

  Evidence StronglyConvex() const {
    if (geometry_.other_minimiser) return Against("the run is heading for a second minimiser");
    for (const AxiomNumber weaker : {kConvex, kPl, kQuadraticGrowth}) {
      if (Contradicts(theory_, weaker)) return Against(absl::StrCat("it implies A", weaker));
    }
    if (geometry_.distance_near && Supports(theory_, kConvex) && Supports(theory_, kPl) &&
        ProbedConstant(probes(), "SC-") > 0) {
      return For(absl::StrCat("the curvature along each step was at least ", Constant("SC-")));
    }
    // Descent never moves along a flat direction, so only the distance can tell this from PL.
    return NeedsExact({v1::COLUMN_SOLUTION_DISTANCE, v1::COLUMN_SECANT_PRODUCT});
  }

  Evidence Lipschitz() const {
    if (Contradicts(theory_, kConvex)) return Against("it implies A1");
    if (ceiling_ == v1::CEILING_NONSMOOTH) return For("the run has the subgradient method's rate");
    if (const auto& far = geometry_.gradient_far; far && far->decades >= 1) {
      if (far->high < kLevelKl) return For("the gradient levels off at large gaps");
      if (far->low > kRisingKl)
        return Against("the gradient grows with the gap, with no cap in sight");
    }
    return NeedsGap({v1::COLUMN_GRAD_NORM});
  }

  // A7 and A10 are the two sides of a tail index of 2.
  Evidence Tails(bool heavy) const {
    if (path_.is_exact()) return Open("the gradients are exact");
    if (!probes().has_tail_index()) return Needs({v1::COLUMN_GRAD_NORM});
    const v1::Estimate& index = probes().tail_index();
    std::string reason = absl::StrCat("the gradient's tail index is ", Number(index.value(), 2));
    if (index.low() <= 2 && index.high() >= 2) return Open(reason + ", too near 2 to tell");
    return theory_.heavy_tails() == heavy ? For(reason) : Against(reason);
  }

  Evidence Composite() const {
    if (OptimizerIs(run_.settings, {"ista", "prox"}))
      return For("the optimizer takes proximal steps");
    return Open("no trace shows how the loss is put together");
  }

  Evidence RelativelySmooth() const {
    if (Supports(theory_, kSmooth)) return For("A2 implies it");
    if (OptimizerIs(run_.settings, {"mirror"})) return For("the optimizer is mirror descent");
    return Open("it depends on a reference function, which no trace holds");
  }

  Evidence StrongGrowth() const {
    if (path_.is_exact()) return Open("the gradients are exact");
    if (theory_.interpolation() && probes().strong_growth().has_high()) {
      return For(absl::StrCat("the noise vanishes with the gradient; rho is about ",
                              Number(probes().strong_growth().value(), 2)));
    }
    if (ceiling_ == v1::CEILING_NOISE && !theory_.interpolation()) {
      return Against("the noise holds the loss on a floor");
    }
    return Needs({v1::COLUMN_GRAD_NORM, v1::COLUMN_GRAD_VARIANCE, v1::COLUMN_BATCH_SIZE});
  }

  Evidence ScaleInvariant() const {
    if (run_.settings.has_scale_invariant()) {
      return (run_.settings.scale_invariant() ? For : Against)("the run's settings say so");
    }
    const double share = NormGrowthShare(run_, path_);
    if (std::abs(share - 1) < 0.02) return For("each update is orthogonal to the parameters");
    // An undeclared weight decay would shrink the parameters too.
    if (std::abs(share - 1) > 0.5 && (share > 1 || run_.settings.has_weight_decay())) {
      return Against("the updates are not orthogonal to the parameters");
    }
    return Needs({v1::COLUMN_PARAM_NORM, v1::COLUMN_UPDATE_NORM});
  }

  Evidence LipschitzHessian() const {
    if (Contradicts(theory_, kSmooth)) return Against("the gradient itself jumps");
    const auto values = PositiveValues(run_.snapshot->samples(), v1::COLUMN_SHARPNESS);
    const auto jump = std::adjacent_find(values.begin(), values.end(), [](double a, double b) {
      return std::max(a, b) > 2 * std::min(a, b);
    });
    if (values.size() >= kFewestSecants && jump == values.end()) {
      return For("the sharpness changes gradually");
    }
    return Needs({v1::COLUMN_SHARPNESS});
  }

 private:
  const v1::Probes& probes() const { return theory_.probes(); }

  std::string Constant(absl::string_view condition) const {
    return Number(ProbedConstant(probes(), condition), 3);
  }

  bool LinearKl() const {
    const auto& near = geometry_.gradient_near;
    return near && near->high < kLinearKl && !std::isnan(ProbedConstant(probes(), "PL-"));
  }

  // Noise and momentum's ripples also bend the exponent, so only a steady descent counts.
  bool Degenerate() const {
    const auto& near = geometry_.gradient_near;
    return path_.is_exact() && !path_.chatters && ceiling_ != v1::CEILING_CURVATURE && near &&
           near->decades >= 1 && std::min(near->low, near->latest) > kDegenerateKl &&
           !std::isnan(ProbedConstant(probes(), "PL-"));
  }

  Evidence Needs(std::initializer_list<v1::Column> columns) const {
    Evidence evidence = Open("what was logged does not settle it");
    for (const v1::Column column : columns) {
      if (!run_.snapshot->Has(column)) evidence.add_log(ColumnName(column));
    }
    return evidence;
  }

  Evidence NeedsExact(std::initializer_list<v1::Column> columns) const {
    return path_.is_noisy() ? Open("sampling noise hides it") : Needs(columns);
  }

  Evidence NeedsGap(std::initializer_list<v1::Column> columns) const {
    if (path_.is_noisy()) {
      return WithFStar(
          Needs({v1::COLUMN_GRAD_NORM, v1::COLUMN_GRAD_VARIANCE, v1::COLUMN_BATCH_SIZE}));
    }
    return WithFStar(Needs(columns));
  }

  Evidence WithFStar(Evidence evidence) const {
    if (!run_.settings.has_f_star()) evidence.add_log("f_star");
    return evidence;
  }

  const RunView& run_;
  v1::CeilingLabel ceiling_;
  const Trajectory& path_;
  const Geometry& geometry_;
  const v1::Theory& theory_;
};

}  // namespace

void JudgeAxioms(const RunView& run, v1::CeilingLabel ceiling, const Trajectory& path,
                 const Geometry& geometry, v1::Theory& theory) {
  for (int axiom = kConvex; axiom <= kLipschitzHessian; ++axiom) theory.add_axioms();
  const auto set = [&](AxiomNumber axiom, Evidence evidence) {
    evidence.set_axiom(absl::StrCat("A", axiom));
    *theory.mutable_axioms(axiom - 1) = std::move(evidence);
  };
  const Judge judge(run, ceiling, path, geometry, theory);
  set(kConvex, judge.Convex());
  set(kSmooth, judge.Smooth());
  set(kPl, judge.Pl());
  set(kQuadraticGrowth, judge.QuadraticGrowth());
  set(kErrorBound, theory.axioms(kQuadraticGrowth - 1));
  set(kStronglyConvex, judge.StronglyConvex());
  set(kLipschitz, judge.Lipschitz());
  set(kBoundedVariance, judge.Tails(/*heavy=*/false));
  set(kHeavyTails, judge.Tails(/*heavy=*/true));
  set(kComposite, judge.Composite());
  set(kRelativelySmooth, judge.RelativelySmooth());
  set(kStrongGrowth, judge.StrongGrowth());
  set(kScaleInvariant, judge.ScaleInvariant());
  set(kLipschitzHessian, judge.LipschitzHessian());
  for (const Evidence& evidence : theory.axioms()) {
    if (evidence.verdict() == v1::VERDICT_SUPPORTED) theory.add_world(evidence.axiom());
  }
}

}  // namespace optatlas
