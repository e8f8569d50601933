#include <algorithm>
#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "common/files.h"
#include "lib/atlas/conditions.h"
#include "lib/atlas/ledger.h"
#include "lib/atlas/modes.h"
#include "lib/atlas/queries.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/report/atlas_text.h"

namespace optatlas {
namespace {

struct Arguments {
  bool json = false;
  bool deep_learning = false;
  std::vector<std::string> row_files;
  std::vector<std::string> axioms;
  v1::OutcomeQuery outcome;
  v1::ModesQuery modes;
  v1::Constant lower;
  v1::Constant upper;
  std::vector<std::string> known;
  std::string assume;
};

// The layers were checked on loading, so only the query can be at fault.
template <typename Answer>
absl::Status Show(const Arguments& arguments, const absl::StatusOr<Answer>& answer) {
  if (!answer.ok()) return UsageError(answer.status().message());
  Print(arguments.json ? ToJson(*answer) : AtlasText(*answer));
  return absl::OkStatus();
}

absl::StatusOr<v1::Layers> LoadLayers(const Arguments& arguments) {
  v1::Layers layers;
  layers.set_deep_learning(arguments.deep_learning);
  for (const std::string& path : arguments.row_files) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
    const absl::StatusOr<v1::Ledger> rows = ParseRows(text);
    if (rows.ok()) layers.mutable_rows()->MergeFrom(*rows);
    const absl::Status status = rows.ok() ? Ledger::Of(layers).status() : rows.status();
    if (!status.ok()) return absl::InvalidArgumentError(absl::StrCat(path, ": ", status.message()));
  }
  return layers;
}

v1::WorldQuery WorldOf(const Arguments& arguments, const v1::Layers& layers) {
  v1::WorldQuery query;
  *query.mutable_layers() = layers;
  for (const std::string& list : arguments.axioms) {
    for (const absl::string_view id :
         absl::StrSplit(list, absl::ByAnyChar(",+ "), absl::SkipEmpty())) {
      query.add_axioms(std::string(id));
    }
  }
  return query;
}

absl::StatusOr<v1::RateQuery> RateQueryOf(const Arguments& arguments) {
  v1::RateQuery query;
  const auto add = [&](const v1::Constant& constant, char side, absl::string_view usage) {
    if (constant.condition().empty() && !constant.has_value()) return absl::OkStatus();
    if (!constant.condition().ends_with(side) || !constant.has_value()) return UsageError(usage);
    *query.add_known() = constant;
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(add(arguments.lower, '-', "give --mu with a --lower condition, such as PL-"));
  RETURN_IF_ERROR(add(arguments.upper, '+', "give --L with an --upper condition, such as SC+"));
  for (const std::string& known : arguments.known) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(known, absl::MaxSplits('=', 1));
    double value = 0;
    if (!absl::SimpleAtod(parts.second, &value)) return UsageError("--known needs CONDITION=X");
    v1::Constant& constant = *query.add_known();
    constant.set_condition(parts.first);
    constant.set_value(value);
  }
  if (query.known().empty()) {
    return UsageError("give some constants, as in --lower PL- --mu 1 --upper SC+ --L 10");
  }
  if (arguments.assume == "convex") {
    query.set_assume(v1::SHAPE_CONVEX);
  } else if (arguments.assume == "star-convex") {
    query.set_assume(v1::SHAPE_STAR_CONVEX);
  } else if (!arguments.assume.empty()) {
    return UsageError("--assume takes convex or star-convex");
  }
  return query;
}

void AddRateCommand(Command& atlas, const std::shared_ptr<Arguments>& arguments) {
  Command rate = atlas.Subcommand("rate", "Derive the best guaranteed rate and its step size");
  Arguments& a = *arguments;
  rate.Text("--lower", *a.lower.mutable_condition(), "SC-, *SC-, PL-, RSI-, EB- or QG-");
  rate.Real(
      "--mu", [&a](double x) { a.lower.set_value(x); }, "The lower condition's constant");
  rate.Text("--upper", *a.upper.mutable_condition(), "SC+, *SC+, PL+, RSI+, EB+ or QG+");
  rate.Real(
      "--L", [&a](double x) { a.upper.set_value(x); }, "The upper condition's constant");
  rate.Texts("--known", a.known, "CONDITION=X, any further constant; repeatable");
  rate.Text("--assume", a.assume, "convex or star-convex");
  rate.Flag("--json", a.json, "Print the answer as JSON");
  rate.OnRun([arguments]() -> absl::Status {
    ASSIGN_OR_RETURN(const v1::RateQuery query, RateQueryOf(*arguments));
    return Show(*arguments, DeriveRates(query));
  });
}

}  // namespace

void AddAtlasCommand(Command& root) {
  Command atlas = root.Subcommand("atlas", "Look up what a set of assumptions guarantees");
  auto arguments = std::make_shared<Arguments>();
  Arguments& a = *arguments;
  const auto add = [&](const std::string& name, const std::string& help, auto ask) {
    Command command = atlas.Subcommand(name, help);
    command.Flag("--deep-learning", a.deep_learning, "Add A10 to A14 and their theorems");
    command.Texts("--rows", a.row_files, "A file of your own axioms and theorems; repeatable");
    command.Flag("--json", a.json, "Print the answer as JSON");
    command.OnRun([arguments, ask]() -> absl::Status {
      ASSIGN_OR_RETURN(const v1::Layers layers, LoadLayers(*arguments));
      return Show(*arguments, ask(layers));
    });
    return command;
  };
  const auto within = [](auto query, const v1::Layers& layers) {
    *query.mutable_layers() = layers;
    return query;
  };

  add("ledger", "List the axioms and the theorems", GetLedger);
  add("world", "Say what a set of axioms guarantees", [&a](const v1::Layers& layers) {
    return DescribeWorld(WorldOf(a, layers));
  }).Texts("AXIOMS", a.axioms, "Such as A1,A2");
  add("frontiers", "Say what one axiom more or less would change", [&a](const v1::Layers& layers) {
    return ListFrontiers(WorldOf(a, layers));
  }).Texts("AXIOMS", a.axioms, "Such as A1,A2");
  add("minimal", "List the least axioms that give an outcome",
      [&a, within](const v1::Layers& layers) { return ListMinimalSets(within(a.outcome, layers)); })
      .Text("OUTCOME", *a.outcome.mutable_outcome(), "linear, accelerated, sublinear, ...");
  add("classes", "Group the worlds by the theorems that they cover", ListClasses);
  add("white-spaces", "List the pairs of axioms that no theorem joins", ListWhiteSpaces);
  add("modes", "Factorise the ledger into recurring patterns",
      [&a, within](const v1::Layers& layers) { return FindModes(within(a.modes, layers)); })
      .Integer(
          "--rank",
          [&a](int64_t x) { a.modes.set_rank(static_cast<int>(std::clamp<int64_t>(x, 0, 1000))); },
          "The number of modes; 5 by default");
  AddRateCommand(atlas, arguments);
}

}  // namespace optatlas
