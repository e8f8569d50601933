#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "optatlas/v1/atlas.pb.h"

namespace optatlas {

// A world, or any other set of axioms. Bit i stands for the ledger's axiom i.
using AxiomMask = uint32_t;

constexpr bool Includes(AxiomMask set, AxiomMask subset) { return (subset & ~set) == 0; }

using AxiomIds = google::protobuf::RepeatedPtrField<std::string>;

// Layers of axioms and theorems, checked and indexed. Immutable, so any thread may read it.
class Ledger {
 public:
  // Queries visit every world, so these bound the work that one of them can ask for.
  static constexpr int kMaxAxioms = 16;
  static constexpr int kMaxRows = 256;

  // Fails, naming the row, if the caller's rows repeat an id or use one that no layer defines.
  static absl::StatusOr<Ledger> Of(const v1::Layers& layers);

  // The core and the deep-learning layer: what reports use.
  static const Ledger& BuiltIn();

  const v1::Ledger& rows() const { return rows_; }
  AxiomMask everything() const { return (AxiomMask{1} << rows_.axioms_size()) - 1; }

  // The axioms of the variant at `index`.
  AxiomMask needs(int index) const { return needs_[index]; }

  // Ids may be in either case.
  absl::StatusOr<AxiomMask> Mask(const AxiomIds& ids) const;
  AxiomIds Ids(AxiomMask axioms) const;

  // These give -1 for an unknown id.
  int AxiomIndex(absl::string_view id) const;
  int VariantIndex(absl::string_view id) const;
  int OutcomeIndex(absl::string_view id) const;

  // `world` with every axiom that it implies.
  AxiomMask Closure(AxiomMask world) const;

  // The fastest variant that holds in `world`, needs nothing more and deals with each of its
  // obstacles. Null if there is none.
  const v1::Variant* Best(AxiomMask world) const;

 private:
  struct Rule {
    AxiomMask given = 0;
    AxiomMask implies = 0;
  };

  Ledger() = default;
  absl::Status Index();
  absl::Status CheckMoves() const;
  bool DealsWithObstacles(AxiomMask needs, AxiomMask world) const;

  v1::Ledger rows_;
  std::vector<AxiomMask> needs_;
  std::vector<Rule> rules_;
};

// Reads rows in protobuf text format or, if they start with a brace, in JSON.
absl::StatusOr<v1::Ledger> ParseRows(absl::string_view text);

}  // namespace optatlas
