#include "lib/atlas/ledger.h"

#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "lib/advise/moves.h"
#include "lib/atlas/modes.h"
#include "lib/atlas/queries.h"
#include "lib/report/atlas_text.h"

namespace optatlas {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::UnorderedElementsAre;

v1::WorldQuery In(absl::string_view axioms) {
  v1::WorldQuery query;
  for (const auto id : absl::StrSplit(axioms, ',')) query.add_axioms(std::string(id));
  return query;
}

template <typename Rows>
std::vector<std::string> AxiomsOf(const Rows& rows) {
  std::vector<std::string> sets;
  for (const auto& row : rows) sets.push_back(absl::StrJoin(row.axioms(), ","));
  return sets;
}

v1::Layers WithRows(absl::string_view text) {
  v1::Layers layers;
  *layers.mutable_rows() = ParseRows(text).value();
  return layers;
}

TEST(Ledger, HasThePapersTheoremsEachDescribed) {
  const v1::Ledger core = GetLedger({}).value();
  EXPECT_EQ(core.axioms_size(), 9);
  EXPECT_EQ(core.variants_size(), 48);
  std::set<std::string> theorems;
  for (const v1::Variant& variant : core.variants()) {
    theorems.insert(variant.id().substr(0, variant.id().find('/')));
  }
  EXPECT_EQ(theorems.size(), 35);
  const v1::Ledger& all = Ledger::BuiltIn().rows();
  EXPECT_EQ(all.axioms_size(), 14);
  EXPECT_EQ(all.variants_size(), 54);
  for (const v1::Variant& variant : all.variants()) {
    EXPECT_FALSE(variant.statement().empty() || variant.method().empty() || variant.rate().empty());
  }
}

TEST(Ledger, ExplainsEveryBuiltInMoveThatChangesTheMethod) {
  std::set<std::string> linked = {"no_action", "stop", "undo", "rollback"};
  for (const v1::MoveLink& link : Ledger::BuiltIn().rows().moves()) {
    linked.insert(link.moves().begin(), link.moves().end());
  }
  EXPECT_EQ(linked, std::set<std::string>(KnownMoves().begin(), KnownMoves().end()));
}

TEST(Worlds, AreCoveredLiterallyAndByImplication) {
  const v1::World convex = DescribeWorld(In("A1,a2")).value();
  EXPECT_EQ(convex.coverage(), 10);
  EXPECT_EQ(convex.best_outcome(), "accelerated");
  EXPECT_THAT(AtlasText(convex), HasSubstr("A1,A2 covers 10 variants"));
  EXPECT_EQ(DescribeWorld(In("A1,A2,A3,A4,A5,A6,A7,A8,A9"))->coverage(), 48);
  const v1::World strong = DescribeWorld(In("A2,A3")).value();
  EXPECT_THAT(strong.implied().axioms(), ElementsAre("A1", "A2", "A3", "A4", "A5", "A9"));
  EXPECT_GT(strong.implied().coverage(), strong.coverage());
  EXPECT_THAT(DescribeWorld(In("A12")).status().message(), HasSubstr("no axiom is called 'A12'"));
}

TEST(Worlds, FrontiersShowWhereOneAxiomChangesTheRegime) {
  const auto frontiers = ListFrontiers(In("A2,A4"))->frontiers();
  EXPECT_EQ(frontiers[6].outcome_before(), "linear");
  EXPECT_EQ(frontiers[6].outcome_after(), "noise-floor");
  EXPECT_FALSE(frontiers[3].added());
  EXPECT_EQ(frontiers[3].outcome_after(), "descent");
  EXPECT_THAT(frontiers[3].variants(), testing::Contains("T6"));
}

TEST(Worlds, FallInto172Classes) {
  const v1::WorldClasses classes = ListClasses({}).value();
  EXPECT_EQ(classes.class_count(), 172);
  int worlds = 0;
  for (const v1::WorldClass& one : classes.classes()) worlds += one.worlds();
  EXPECT_EQ(worlds, 512);
}

TEST(Worlds, MinimalSetsHaveNoSufficientSubset) {
  v1::OutcomeQuery query;
  query.set_outcome("linear");
  const v1::MinimalSets sets = ListMinimalSets(query).value();
  EXPECT_THAT(AxiomsOf(sets.sets()), UnorderedElementsAre("A2,A3", "A2,A4", "A1,A5", "A1,A2,A9"));
  EXPECT_THAT(AxiomsOf(sets.implied_sets()), IsSupersetOf({"A3", "A1,A9", "A4,A8"}));
  query.set_outcome("instant");
  EXPECT_THAT(ListMinimalSets(query).status().message(), HasSubstr("choose from linear"));
}

TEST(WhiteSpaces, IncludeThePapersThree) {
  const v1::WhiteSpaces spaces = ListWhiteSpaces({}).value();
  EXPECT_EQ(spaces.uncovered_pairs(), 16);
  EXPECT_THAT(AxiomsOf(spaces.white_spaces()),
              IsSupersetOf({"A7,A8", "A5,A8", "A3,A6", "A4,A6", "A5,A6", "A6,A9"}));
  for (const auto& space : spaces.white_spaces()) EXPECT_NE(space.tags(0), space.tags(1));
}

TEST(Modes, FiveExplainAsMuchAsInThePaperAndNineEverything) {
  v1::ModesQuery query;
  const v1::Modes modes = FindModes(query).value();
  EXPECT_GE(modes.r_squared(), 0.885);
  EXPECT_EQ(modes.modes_size(), 5);
  query.set_rank(9);
  EXPECT_NEAR(FindModes(query)->r_squared(), 1, 1e-3);
  query.set_rank(10);
  EXPECT_FALSE(FindModes(query).ok());
}

TEST(OwnRows, FillAWhiteSpaceInEitherFormat) {
  for (const char* text :
       {R"(variants { id: "U1" axioms: ["A7", "A8"] outcome: "inverse-root" })",
        R"({"variants": [{"id": "U1", "axioms": ["A7", "A8"], "outcome": "inverse-root"}]})"}) {
    v1::WorldQuery query = In("A7,A8");
    EXPECT_EQ(DescribeWorld(query)->implied().best_variant(), "");
    *query.mutable_layers() = WithRows(text);
    EXPECT_EQ(DescribeWorld(query)->implied().best_variant(), "U1");
    EXPECT_EQ(ListWhiteSpaces(query.layers())->uncovered_pairs(), 15);
  }
}

TEST(OwnRows, AreRefusedWithTheCause) {
  const auto error = [](absl::string_view text) {
    return std::string(Ledger::Of(WithRows(text)).status().message());
  };
  EXPECT_THAT(error(R"(variants { id: "T3" })"), HasSubstr("T3 is defined twice"));
  EXPECT_THAT(error(R"(variants { id: "U" axioms: "B" })"), HasSubstr("U: no axiom is called 'B'"));
  EXPECT_THAT(error(R"(variants { id: "U" axioms: "A1" })"), HasSubstr("no outcome"));
  EXPECT_THAT(error(R"(axioms { id: "B" })"), HasSubstr("tag"));
  EXPECT_THAT(error(R"(implications { implies: "B" })"), HasSubstr("no axiom is called 'B'"));
  EXPECT_THAT(error("axioms: [{}, {}, {}, {}, {}, {}, {}, {}]"), HasSubstr("16 axioms"));
  EXPECT_THAT(ParseRows("\nvariant {}").status().message(), HasSubstr("line 2"));
}

}  // namespace
}  // namespace optatlas
