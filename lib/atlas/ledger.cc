#include "lib/atlas/ledger.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "lib/atlas/ledger_data.h"
#include "lib/base/json.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

// Answers repeat ids and tags thousands of times, so their length bounds an answer's.
constexpr size_t kMaxIdLength = 32;

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int, const std::string& message) override {
#else
  void RecordError(int line, int, absl::string_view message) override {
#endif
    if (text.empty()) text = absl::StrCat("line ", line + 1, ": ", message);
  }

  std::string text;
};

template <typename Rows>
int IndexOf(const Rows& rows, absl::string_view id) {
  for (int i = 0; i < rows.size(); ++i) {
    if (absl::EqualsIgnoreCase(rows[i].id(), id)) return i;
  }
  return -1;
}

template <typename Rows>
absl::Status CheckIds(const Rows& rows, absl::string_view kind) {
  for (int i = 0; i < rows.size(); ++i) {
    const std::string& id = rows[i].id();
    if (id.empty() || id.size() > kMaxIdLength) {
      return absl::InvalidArgumentError(
          absl::StrCat("each ", kind, " needs an id of 1 to ", kMaxIdLength, " characters"));
    }
    if (IndexOf(rows, id) != i) {
      return absl::InvalidArgumentError(absl::StrCat(kind, " ", id, " is defined twice"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSize(const v1::Ledger& rows) {
  const int longest = std::max(
      {rows.variants_size(), rows.implications_size(), rows.outcomes_size(), rows.moves_size()});
  if (rows.axioms_size() <= Ledger::kMaxAxioms && longest <= Ledger::kMaxRows) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("the layers may hold ", Ledger::kMaxAxioms,
                                                 " axioms in all, and ", Ledger::kMaxRows,
                                                 " of each other kind of row"));
}

absl::Status InRow(absl::string_view row, absl::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(row, ": ", problem));
}

}  // namespace

absl::StatusOr<v1::Ledger> ParseRows(absl::string_view text) {
  v1::Ledger rows;
  if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "{")) {
    RETURN_IF_ERROR(FromJson(text, rows));
    return rows;
  }
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(std::string(text), &rows)) {
    return absl::InvalidArgumentError(error.text);
  }
  return rows;
}

absl::StatusOr<Ledger> Ledger::Of(const v1::Layers& layers) {
  static const v1::Ledger kCore = ParseRows(kCoreLayer).value();
  static const v1::Ledger kDeepLearning = ParseRows(kDeepLearningLayer).value();
  Ledger ledger;
  ledger.rows_ = kCore;
  if (layers.deep_learning()) ledger.rows_.MergeFrom(kDeepLearning);
  ledger.rows_.MergeFrom(layers.rows());
  RETURN_IF_ERROR(ledger.Index());
  return ledger;
}

const Ledger& Ledger::BuiltIn() {
  static const Ledger kLedger = [] {
    v1::Layers layers;
    layers.set_deep_learning(true);
    return Of(layers).value();
  }();
  return kLedger;
}

absl::Status Ledger::Index() {
  RETURN_IF_ERROR(CheckSize(rows_));
  RETURN_IF_ERROR(CheckIds(rows_.axioms(), "axiom"));
  RETURN_IF_ERROR(CheckIds(rows_.outcomes(), "outcome"));
  RETURN_IF_ERROR(CheckIds(rows_.variants(), "variant"));
  for (const v1::Axiom& axiom : rows_.axioms()) {
    if (axiom.tag().empty() || axiom.tag().size() > kMaxIdLength) {
      return InRow(axiom.id(), "it needs a short tag, such as \"curvature\"");
    }
  }
  for (const v1::Variant& variant : rows_.variants()) {
    const absl::StatusOr<AxiomMask> needs = Mask(variant.axioms());
    if (!needs.ok()) return InRow(variant.id(), needs.status().message());
    if (*needs == 0) return InRow(variant.id(), "it needs at least one axiom");
    if (OutcomeIndex(variant.outcome()) < 0) {
      return InRow(variant.id(), absl::StrCat("no outcome is called '", variant.outcome(), "'"));
    }
    needs_.push_back(*needs);
  }
  for (const v1::Implication& implication : rows_.implications()) {
    ASSIGN_OR_RETURN(const AxiomMask given, Mask(implication.given()));
    const int implied = AxiomIndex(implication.implies());
    if (implied < 0) {
      return InRow("an implication",
                   absl::StrCat("no axiom is called '", implication.implies(), "'"));
    }
    rules_.push_back({given, AxiomMask{1} << implied});
  }
  return CheckMoves();
}

absl::Status Ledger::CheckMoves() const {
  for (const v1::MoveLink& link : rows_.moves()) {
    const std::string row = absl::StrCat("move ", absl::StrJoin(link.moves(), ", "));
    if (!link.adds_axiom().empty() && AxiomIndex(link.adds_axiom()) < 0) {
      return InRow(row, absl::StrCat("no axiom is called '", link.adds_axiom(), "'"));
    }
    for (const std::string& id : link.variants()) {
      if (VariantIndex(id) < 0) return InRow(row, absl::StrCat("no variant is called '", id, "'"));
    }
  }
  return absl::OkStatus();
}

int Ledger::AxiomIndex(absl::string_view id) const { return IndexOf(rows_.axioms(), id); }
int Ledger::VariantIndex(absl::string_view id) const { return IndexOf(rows_.variants(), id); }
int Ledger::OutcomeIndex(absl::string_view id) const { return IndexOf(rows_.outcomes(), id); }

absl::StatusOr<AxiomMask> Ledger::Mask(const AxiomIds& ids) const {
  AxiomMask axioms = 0;
  for (const std::string& id : ids) {
    const int index = AxiomIndex(id);
    if (index < 0) {
      return absl::InvalidArgumentError(absl::StrCat("no axiom is called '", id,
                                                     "'; the chosen layers have ",
                                                     absl::StrJoin(Ids(everything()), ", ")));
    }
    axioms |= AxiomMask{1} << index;
  }
  return axioms;
}

AxiomIds Ledger::Ids(AxiomMask axioms) const {
  AxiomIds ids;
  for (int i = 0; i < rows_.axioms_size(); ++i) {
    if ((axioms >> i & 1) != 0) *ids.Add() = rows_.axioms(i).id();
  }
  return ids;
}

AxiomMask Ledger::Closure(AxiomMask world) const {
  for (AxiomMask before = ~world; before != world;) {
    before = world;
    for (const Rule& rule : rules_) {
      if (Includes(world, rule.given)) world |= rule.implies;
    }
  }
  return world;
}

bool Ledger::DealsWithObstacles(AxiomMask needs, AxiomMask world) const {
  for (int i = 0; i < rows_.axioms_size(); ++i) {
    if ((world >> i & 1) == 0 || !rows_.axioms(i).obstacle()) continue;
    bool dealt_with = false;
    for (int j = 0; j < rows_.axioms_size(); ++j) {
      dealt_with |= (needs >> j & 1) != 0 && rows_.axioms(j).tag() == rows_.axioms(i).tag();
    }
    if (!dealt_with) return false;
  }
  return true;
}

const v1::Variant* Ledger::Best(AxiomMask world) const {
  const v1::Variant* best = nullptr;
  int best_speed = 0;
  for (int i = 0; i < rows_.variants_size(); ++i) {
    const v1::Variant& variant = rows_.variants(i);
    if (!Includes(world, needs_[i]) || !variant.also_needs().empty()) continue;
    const int speed = rows_.outcomes(OutcomeIndex(variant.outcome())).speed();
    if (speed > best_speed && DealsWithObstacles(needs_[i], world)) {
      best = &variant;
      best_speed = speed;
    }
  }
  return best;
}

}  // namespace optatlas
