#include "lib/report/atlas_text.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using Ids = google::protobuf::RepeatedPtrField<std::string>;

// As `optatlas atlas world` takes them.
std::string Set(const Ids& axioms) { return axioms.empty() ? "none" : absl::StrJoin(axioms, ","); }

std::string OrNone(const std::string& text) { return text.empty() ? "no rate" : text; }

std::string Few(const Ids& ids) {
  constexpr int kShown = 6;
  if (ids.size() <= kShown) return absl::StrJoin(ids, " ");
  return absl::StrCat(absl::StrJoin(ids.begin(), ids.begin() + kShown, " "), " and ",
                      ids.size() - kShown, " more");
}

std::vector<std::string> VariantRow(const v1::Variant& variant) {
  return {variant.id(), Set(variant.axioms()), variant.outcome(), variant.method()};
}

std::string Coverage(const v1::World& world) {
  std::string text = absl::StrCat(Set(world.axioms()), " covers ", world.coverage(),
                                  world.coverage() == 1 ? " variant" : " variants");
  if (world.best_outcome().empty()) return text + " and guarantees no rate.\n";
  return absl::StrCat(text, ". Its best outcome is ", world.best_outcome(), ", by ",
                      world.best_variant(), ".\n");
}

std::string SetsText(const google::protobuf::RepeatedPtrField<v1::AxiomSet>& sets) {
  Rows rows;
  for (const v1::AxiomSet& set : sets) rows.push_back({Set(set.axioms()), Few(set.variants())});
  return Table(rows);
}

std::string ProofText(const v1::Guarantee& guarantee) {
  std::string text;
  for (const std::string& link : guarantee.chain()) text += Paragraph(link);
  return text + Paragraph(guarantee.fragile()
                              ? "Fragile: an arbitrarily small change to the function can ruin "
                                "SC- or SC+, on which this rests."
                              : "It rests on continuous conditions only.");
}

}  // namespace

std::string AtlasText(const v1::Ledger& ledger) {
  std::string text = absl::StrCat(ledger.axioms_size(), " axioms\n");
  for (const v1::Axiom& axiom : ledger.axioms()) {
    absl::StrAppend(&text, "  ", axiom.id(), "  ", axiom.name(), " [", axiom.tag(), "]\n",
                    Paragraph(axiom.statement(), 6));
  }
  absl::StrAppend(&text, "\n", ledger.variants_size(), " variants\n");
  for (const v1::Variant& variant : ledger.variants()) {
    absl::StrAppend(&text, "  ", absl::StrJoin(VariantRow(variant), "  "), "\n",
                    Paragraph(variant.statement(), 6));
    if (!variant.rate().empty()) text += Paragraph("Rate: " + variant.rate(), 6);
    if (!variant.also_needs().empty()) text += Paragraph("Also needs " + variant.also_needs(), 6);
  }
  return text;
}

std::string AtlasText(const v1::World& world) {
  Rows literal, implied;
  auto next = world.variants().begin();  // Both lists are in the ledger's order.
  for (const v1::Variant& variant : world.implied().variants()) {
    const bool is_literal = next != world.variants().end() && next->id() == variant.id();
    if (is_literal) ++next;
    (is_literal ? literal : implied).push_back(VariantRow(variant));
  }
  const std::string text = Coverage(world) + Table(literal);
  if (world.implied().axioms_size() == world.axioms_size()) {
    return text + "\nIt implies no other axiom.\n";
  }
  return absl::StrCat(text, "\nWith what it implies, ", Coverage(world.implied()), Table(implied));
}

std::string AtlasText(const v1::Frontiers& frontiers) {
  Rows rows = {{"change", "best outcome", "variants gained or lost"}};
  for (const v1::Frontier& frontier : frontiers.frontiers()) {
    rows.push_back({(frontier.added() ? "+" : "-") + frontier.axiom(),
                    frontier.outcome_before() == frontier.outcome_after()
                        ? "unchanged"
                        : absl::StrCat(OrNone(frontier.outcome_before()), " -> ",
                                       OrNone(frontier.outcome_after())),
                    Few(frontier.variants())});
  }
  return Table(rows, 0);
}

std::string AtlasText(const v1::MinimalSets& sets) {
  if (sets.sets().empty()) return "No variant has this outcome.\n";
  return absl::StrCat("Minimal sets, taken literally\n", SetsText(sets.sets()),
                      "\nCounting the axioms that they imply\n", SetsText(sets.implied_sets()));
}

std::string AtlasText(const v1::WorldClasses& classes) {
  Rows rows = {{"smallest world", "worlds", "coverage"}};
  for (const v1::WorldClass& one : classes.classes()) {
    rows.push_back({Set(one.axioms()), Count(one.worlds()), Count(one.coverage())});
  }
  std::string text = absl::StrCat("The ", Count(classes.world_count()), " worlds fall into ",
                                  Count(classes.class_count()),
                                  " classes by the variants that they cover.\n", Table(rows));
  if (const int rest = classes.class_count() - classes.classes_size(); rest > 0) {
    absl::StrAppend(&text, "  and ", Count(rest), " more\n");
  }
  return text;
}

std::string AtlasText(const v1::WhiteSpaces& spaces) {
  Rows rows;
  for (const v1::WhiteSpace& space : spaces.white_spaces()) {
    rows.push_back({Set(space.axioms()), absl::StrJoin(space.tags(), " with ")});
  }
  return absl::StrCat(spaces.uncovered_pairs(), " pairs of axioms share no variant, and ",
                      rows.size(), " of them cross tags.\n", Table(rows));
}

std::string AtlasText(const v1::Modes& modes) {
  Rows rows = {{"variants", "axioms and their weights"}};
  for (const v1::Mode& mode : modes.modes()) {
    std::vector<std::string> weights;
    weights.reserve(mode.axioms_size());
    for (int i = 0; i < mode.axioms_size(); ++i) {
      weights.push_back(absl::StrFormat("%s %.2f", mode.axioms(i), mode.weights(i)));
    }
    rows.push_back({Count(mode.variants_size()), absl::StrJoin(weights, ", ")});
  }
  return absl::StrCat("These modes reproduce the ledger with R^2 = ", Number(modes.r_squared(), 3),
                      ".\n", Table(rows));
}

std::string AtlasText(const v1::Rates& rates) {
  std::string text = absl::StrCat("No linear rate: ", rates.reason(), ".\n");
  if (rates.has_linear()) {
    // Near 1, the digits of a rate that matter are those of its distance from 1.
    const double gain = 1 - rates.rate();
    text = absl::StrCat("At step size ", Number(rates.step_size()), ", each step multiplies the ",
                        rates.linear().measure(), " by at most ",
                        gain < 1e-3 ? "1 - " + Number(gain) : Number(rates.rate(), 6), ".\n",
                        ProofText(rates.linear()));
  }
  if (rates.has_sublinear()) {
    const v1::Guarantee& slow = rates.sublinear();
    absl::StrAppend(&text, "\nAt step size ", Number(slow.step_size()), ", the ", slow.measure(),
                    " after k steps from a distance R is at most ", Number(slow.coefficient()),
                    " R^2 / k.\n", ProofText(slow));
  }
  std::vector<std::string> constants;
  for (const v1::Constant& constant : rates.constants()) {
    constants.push_back(absl::StrCat(constant.condition(), "(", Number(constant.value()), ")"));
  }
  return absl::StrCat(text, "\nConstants\n", Paragraph(absl::StrJoin(constants, " ")));
}

}  // namespace optatlas
