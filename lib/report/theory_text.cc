#include "lib/report/theory_text.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/atlas/ledger.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

std::string Sentence(std::string clause) {
  clause[0] = absl::ascii_toupper(clause[0]);
  return Paragraph(clause + ".");
}

std::string AxiomName(const std::string& id) {
  const Ledger& ledger = Ledger::BuiltIn();
  const int index = ledger.AxiomIndex(id);  // A newer server may know more of them.
  return index < 0 ? id : absl::StrCat(ledger.rows().axioms(index).name(), " (", id, ")");
}

std::string TheoremText(const v1::Theory& theory) {
  const v1::TheoremUse& theorem = theory.theorem();
  std::string text = absl::StrCat(theorem.variant(), ": ", theorem.statement());
  if (!theorem.assumed().empty()) {
    const auto name = [](std::string* out, const std::string& id) { *out += AxiomName(id); };
    absl::StrAppend(&text, " It assumes ", absl::StrJoin(theorem.assumed(), " and ", name), ".");
  }
  return Paragraph(text);
}

// Only the core axioms: the others have findings of their own.
std::string WorldText(const v1::Theory& theory) {
  constexpr int kCoreAxioms = 9;
  std::vector<std::string> supported, contradicted;
  for (int i = 0; i < std::min(theory.axioms_size(), kCoreAxioms); ++i) {
    const v1::AxiomEvidence& evidence = theory.axioms(i);
    if (evidence.verdict() == v1::VERDICT_SUPPORTED) supported.push_back(evidence.axiom());
    // Every bowl contradicts the Lipschitz bound, which is no news.
    if (evidence.verdict() == v1::VERDICT_CONTRADICTED && evidence.axiom() != "A6") {
      contradicted.push_back(AxiomName(evidence.axiom()));
    }
  }
  std::vector<std::string> clauses;
  if (!supported.empty()) clauses.push_back("supports the world " + absl::StrJoin(supported, ","));
  if (!contradicted.empty()) clauses.push_back("contradicts " + absl::StrJoin(contradicted, ", "));
  if (clauses.empty()) return "";
  return Sentence("the region visited " + absl::StrJoin(clauses, " and "));
}

std::string MoveText(const v1::Report& report) {
  for (const v1::MoveTheory& move : report.theory().moves()) {
    if (move.move() != report.recommendation().move() || move.frontier().empty()) continue;
    const std::string adds = move.adds_axiom().empty()
                                 ? ""
                                 : absl::StrCat(" adds ", AxiomName(move.adds_axiom()), " and");
    return Paragraph(absl::StrCat(move.move(), adds, " ", move.text(), " (", move.variant(), ": ",
                                  move.frontier(), ")."));
  }
  return "";
}

}  // namespace

std::string TheoryText(const v1::Report& report) {
  const v1::Theory& theory = report.theory();
  std::string text;
  if (theory.has_theorem()) text = TheoremText(theory);
  if (theory.has_theorem() || theory.probes().exact_gradients()) {
    text += WorldText(theory) + MoveText(report);
  }
  if (theory.heavy_tails()) {
    text += Sentence(absl::StrCat("the gradient noise has heavy tails, of index ",
                                  Number(theory.probes().tail_index().value(), 2), " (T37)"));
  }
  if (theory.interpolation()) {
    text += Sentence("the noise is vanishing with the loss, so it sets no floor (T42)");
  }
  if (theory.at_edge_of_stability()) {
    text += Sentence("the sharpness sits at the edge of stability, so the loss wobbles (T43)");
  }
  if (theory.step().has_pilot_lr()) {
    text += Sentence(absl::StrCat("the curvature seen would allow lr ",
                                  Number(theory.step().pilot_lr(), 3),
                                  ", but sharper directions may be hidden: pilot it first"));
  }
  return text.empty() ? text : "Theory\n" + text;
}

}  // namespace optatlas
