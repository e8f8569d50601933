#include "lib/atlas/queries.h"

#include <algorithm>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "lib/atlas/ledger.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

constexpr size_t kMaxListed = 4096;

// The indices of the variants that hold in `world`.
std::vector<int> Covered(const Ledger& ledger, AxiomMask world) {
  std::vector<int> covered;
  for (int i = 0; i < ledger.rows().variants_size(); ++i) {
    if (Includes(world, ledger.needs(i))) covered.push_back(i);
  }
  return covered;
}

v1::World Describe(const Ledger& ledger, AxiomMask axioms) {
  v1::World world;
  *world.mutable_axioms() = ledger.Ids(axioms);
  for (const int i : Covered(ledger, axioms)) *world.add_variants() = ledger.rows().variants(i);
  world.set_coverage(world.variants_size());
  if (const v1::Variant* best = ledger.Best(axioms)) {
    world.set_best_outcome(best->outcome());
    world.set_best_variant(best->id());
  }
  return world;
}

std::string BestOutcome(const Ledger& ledger, AxiomMask world) {
  const v1::Variant* best = ledger.Best(ledger.Closure(world));
  return best == nullptr ? "" : best->outcome();
}

// The minimal worlds in which one of `variants` holds, once `widen` has been applied to them.
void AddMinimalSets(const Ledger& ledger, const std::vector<int>& variants,
                    absl::FunctionRef<AxiomMask(AxiomMask)> widen,
                    google::protobuf::RepeatedPtrField<v1::AxiomSet>& sets) {
  // Subsets are smaller numbers, so each is settled before the worlds that contain it.
  std::vector<bool> suffices(size_t{ledger.everything()} + 1);
  for (AxiomMask world = 0; world <= ledger.everything(); ++world) {
    for (AxiomMask bit = 1; bit <= world && !suffices[world]; bit <<= 1) {
      suffices[world] = (world & bit) != 0 && suffices[world ^ bit];
    }
    if (suffices[world]) continue;
    const AxiomMask widened = widen(world);
    v1::AxiomSet set;
    for (const int i : variants) {
      if (Includes(widened, ledger.needs(i))) set.add_variants(ledger.rows().variants(i).id());
    }
    if (set.variants().empty()) continue;
    suffices[world] = true;
    *set.mutable_axioms() = ledger.Ids(world);
    if (static_cast<size_t>(sets.size()) < kMaxListed) sets.Add(std::move(set));
  }
}

}  // namespace

absl::StatusOr<v1::Ledger> GetLedger(const v1::Layers& layers) {
  ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Of(layers));
  return ledger.rows();
}

absl::StatusOr<v1::World> DescribeWorld(const v1::WorldQuery& query) {
  ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Of(query.layers()));
  ASSIGN_OR_RETURN(const AxiomMask axioms, ledger.Mask(query.axioms()));
  v1::World world = Describe(ledger, axioms);
  *world.mutable_implied() = Describe(ledger, ledger.Closure(axioms));
  return world;
}

absl::StatusOr<v1::Frontiers> ListFrontiers(const v1::WorldQuery& query) {
  ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Of(query.layers()));
  ASSIGN_OR_RETURN(const AxiomMask world, ledger.Mask(query.axioms()));
  v1::Frontiers frontiers;
  for (int axiom = 0; axiom < ledger.rows().axioms_size(); ++axiom) {
    const AxiomMask bit = AxiomMask{1} << axiom;
    v1::Frontier& frontier = *frontiers.add_frontiers();
    frontier.set_axiom(ledger.rows().axioms(axiom).id());
    frontier.set_added((world & bit) == 0);
    for (const int i : Covered(ledger, world | bit)) {
      if ((ledger.needs(i) & bit) != 0) frontier.add_variants(ledger.rows().variants(i).id());
    }
    frontier.set_outcome_before(BestOutcome(ledger, world));
    frontier.set_outcome_after(BestOutcome(ledger, world ^ bit));
  }
  return frontiers;
}

absl::StatusOr<v1::MinimalSets> ListMinimalSets(const v1::OutcomeQuery& query) {
  ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Of(query.layers()));
  const int outcome = ledger.OutcomeIndex(query.outcome());
  if (outcome < 0) {
    std::string message = absl::StrCat("no outcome is called '", query.outcome(), "'; choose from");
    for (const v1::Conclusion& known : ledger.rows().outcomes()) {
      absl::StrAppend(&message, " ", known.id());
    }
    return absl::InvalidArgumentError(message);
  }
  std::vector<int> variants;
  for (int i = 0; i < ledger.rows().variants_size(); ++i) {
    if (ledger.OutcomeIndex(ledger.rows().variants(i).outcome()) == outcome) variants.push_back(i);
  }
  v1::MinimalSets result;
  AddMinimalSets(
      ledger, variants, [](AxiomMask world) { return world; }, *result.mutable_sets());
  AddMinimalSets(
      ledger, variants, [&](AxiomMask world) { return ledger.Closure(world); },
      *result.mutable_implied_sets());
  return result;
}

// Two worlds cover the same variants exactly when those variants use the same axioms between
// them, so that union names the class and is its smallest world.
absl::StatusOr<v1::WorldClasses> ListClasses(const v1::Layers& layers) {
  ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Of(layers));
  struct Tally {
    AxiomMask smallest = 0;
    int worlds = 0;
    int coverage = 0;
  };
  std::vector<Tally> classes(size_t{ledger.everything()} + 1);
  for (AxiomMask world = 0; world <= ledger.everything(); ++world) {
    const std::vector<int> covered = Covered(ledger, world);
    AxiomMask used = 0;
    for (const int i : covered) used |= ledger.needs(i);
    classes[used] = {used, classes[used].worlds + 1, static_cast<int>(covered.size())};
  }
  v1::WorldClasses result;
  result.set_world_count(static_cast<int>(classes.size()));
  std::erase_if(classes, [](const Tally& tally) { return tally.worlds == 0; });
  result.set_class_count(static_cast<int>(classes.size()));
  std::stable_sort(classes.begin(), classes.end(),
                   [](const Tally& a, const Tally& b) { return a.coverage < b.coverage; });
  classes.resize(std::min(classes.size(), kMaxListed));
  for (const Tally& tally : classes) {
    v1::WorldClass& listed = *result.add_classes();
    *listed.mutable_axioms() = ledger.Ids(tally.smallest);
    listed.set_worlds(tally.worlds);
    listed.set_coverage(tally.coverage);
  }
  return result;
}

absl::StatusOr<v1::WhiteSpaces> ListWhiteSpaces(const v1::Layers& layers) {
  ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Of(layers));
  const auto& axioms = ledger.rows().axioms();
  v1::WhiteSpaces result;
  for (int a = 0; a < axioms.size(); ++a) {
    AxiomMask partners = 0;
    for (int i = 0; i < ledger.rows().variants_size(); ++i) {
      if ((ledger.needs(i) >> a & 1) != 0) partners |= ledger.needs(i);
    }
    for (int b = a + 1; b < axioms.size(); ++b) {
      if ((partners >> b & 1) != 0) continue;
      result.set_uncovered_pairs(result.uncovered_pairs() + 1);
      if (axioms[a].tag() == axioms[b].tag()) continue;
      v1::WhiteSpace& space = *result.add_white_spaces();
      for (const int axiom : {a, b}) {
        space.add_axioms(axioms[axiom].id());
        space.add_tags(axioms[axiom].tag());
      }
    }
  }
  return result;
}

}  // namespace optatlas
