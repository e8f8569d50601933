#include "lib/atlas/explain.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/atlas/dynamics.h"
#include "lib/atlas/geometry.h"
#include "lib/atlas/ledger.h"
#include "lib/atlas/remedies.h"
#include "lib/atlas/trajectory.h"
#include "lib/atlas/verdicts.h"

namespace optatlas {
namespace {

constexpr AxiomMask MaskOf(AxiomNumber axiom) { return AxiomMask{1} << (axiom - 1); }

// The verdicts as sets of the built-in ledger's axioms.
struct Standing {
  explicit Standing(const v1::Theory& theory) {
    for (int number = kConvex; number <= kLipschitzHessian; ++number) {
      const auto axiom = static_cast<AxiomNumber>(number);
      if (Supports(theory, axiom)) supported |= MaskOf(axiom);
      if (Contradicts(theory, axiom)) excluded |= MaskOf(axiom);
    }
    // Noise whose tail was not measured is taken to be of the usual kind.
    const bool noisy = theory.probes().has_exact_gradients() && !theory.probes().exact_gradients();
    if (noisy && !theory.heavy_tails()) presumed = MaskOf(kBoundedVariance);
    // These describe the setting, so a theorem that needs one unseen is about some other run.
    for (const AxiomNumber axiom : {kBoundedVariance, kComposite, kHeavyTails, kStrongGrowth}) {
      excluded |= MaskOf(axiom) & ~(supported | presumed);
    }
  }

  AxiomMask supported = 0;
  AxiomMask presumed = 0;
  AxiomMask excluded = 0;
};

// Of the variants that explain `ceiling` and that the evidence allows, the one that assumes the
// least and then uses the most of what was seen.
void NameTheorem(v1::CeilingLabel ceiling, v1::Theory& theory) {
  const Ledger& ledger = Ledger::BuiltIn();
  const Standing standing(theory);
  int best = -1;
  std::pair<int, int> best_fit;
  for (int i = 0; i < ledger.rows().variants_size(); ++i) {
    const AxiomMask needs = ledger.needs(i);
    if (ledger.rows().variants(i).ceiling() != ceiling || (needs & standing.excluded) != 0)
      continue;
    const std::pair fit(-std::popcount(needs & ~standing.supported), std::popcount(needs));
    if (best < 0 || fit > best_fit) {
      best = i;
      best_fit = fit;
    }
  }
  if (best < 0) return;
  const v1::Variant& variant = ledger.rows().variants(best);
  v1::TheoremUse& use = *theory.mutable_theorem();
  use.set_variant(variant.id());
  use.set_statement(variant.statement());
  use.set_rate(variant.rate());
  *use.mutable_axioms() = variant.axioms();
  *use.mutable_assumed() = ledger.Ids(ledger.needs(best) & ~standing.supported);
}

const v1::MoveLink* LinkOf(const Ledger& ledger, const std::string& move) {
  for (const v1::MoveLink& link : ledger.rows().moves()) {
    if (std::find(link.moves().begin(), link.moves().end(), move) != link.moves().end()) {
      return &link;
    }
  }
  return nullptr;
}

// The outcome that the run has today: that of its ceiling's theorem, or the best of its world.
std::string PresentOutcome(const Ledger& ledger, const v1::Theory& theory,
                           const Standing& standing) {
  if (theory.has_theorem()) {
    const v1::Variant& cited =
        ledger.rows().variants(ledger.VariantIndex(theory.theorem().variant()));
    if (ledger.rows().outcomes(ledger.OutcomeIndex(cited.outcome())).speed() > 0) {
      return cited.outcome();
    }
  }
  if (const v1::Variant* best = ledger.Best(standing.supported | standing.presumed)) {
    return best->outcome();
  }
  return standing.presumed != 0 ? "noise-floor" : "";
}

v1::MoveTheory Explain(const Ledger& ledger, const v1::MoveLink& link, const Standing& standing,
                       const std::string& outcome) {
  v1::MoveTheory explained;
  explained.set_text(link.text());
  const AxiomMask added =
      link.adds_axiom().empty() ? 0 : AxiomMask{1} << ledger.AxiomIndex(link.adds_axiom());
  if ((added & ~standing.supported) != 0) explained.set_adds_axiom(link.adds_axiom());

  // A move that supplies an axiom supplies what that implies, whatever the trace said before.
  const AxiomMask supplied = ledger.Closure(added);
  const AxiomMask world = standing.supported | standing.presumed | supplied;
  int cited = -1, fewest_assumed = 0;
  for (const std::string& id : link.variants()) {
    const int index = ledger.VariantIndex(id);
    if ((ledger.needs(index) & standing.excluded & ~supplied) != 0) continue;
    const int assumed = std::popcount(ledger.needs(index) & ~world);
    if (cited < 0 || assumed < fewest_assumed) {
      cited = index;
      fewest_assumed = assumed;
    }
  }
  if (cited < 0) return explained;
  const v1::Variant& variant = ledger.rows().variants(cited);
  explained.set_variant(variant.id());
  const auto speed = [&](const std::string& id) {
    return ledger.rows().outcomes(ledger.OutcomeIndex(id)).speed();
  };
  if (!outcome.empty() && speed(variant.outcome()) > speed(outcome)) {
    explained.set_frontier(absl::StrCat(outcome, " -> ", variant.outcome()));
  }
  return explained;
}

}  // namespace

void ProbeGeometry(const RunView& run, const v1::ReportOptions&, v1::Report& report) {
  v1::Theory& theory = *report.mutable_theory();
  v1::Probes& probes = *theory.mutable_probes();
  const v1::CeilingLabel ceiling = report.ceiling().label();
  const Trajectory path = ReadTrajectory(run, ceiling);
  if (path.exact) probes.set_exact_gradients(*path.exact);
  const Geometry geometry = ProbeShape(path, probes);
  ProbeDynamics(run, ceiling, path, theory);
  JudgeAxioms(run, ceiling, path, geometry, theory);
  if (Supports(theory, kScaleInvariant)) ProbeEffectiveLr(run, path, probes);
  if (ceiling != v1::CEILING_UNDETERMINED) NameTheorem(ceiling, theory);
  AdviseStepSize(run, path, geometry, theory);
  FindRemedies(run, path, geometry, theory);
}

void ExplainMoves(const RunView&, v1::Report& report) {
  const Ledger& ledger = Ledger::BuiltIn();
  v1::Theory& theory = *report.mutable_theory();
  const Standing standing(theory);
  const std::string outcome = PresentOutcome(ledger, theory, standing);
  for (const v1::RankedMove& ranked : report.moves()) {
    const v1::MoveLink* link = LinkOf(ledger, ranked.move());
    if (link == nullptr) continue;
    v1::MoveTheory& explained = *theory.add_moves();
    explained = Explain(ledger, *link, standing, outcome);
    explained.set_move(ranked.move());
  }
}

}  // namespace optatlas
