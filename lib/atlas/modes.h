#pragma once

#include "absl/status/statusor.h"
#include "optatlas/v1/atlas.pb.h"

namespace optatlas {

// The recurring patterns of axioms, by nonnegative factorisation of the ledger. The factors are
// not unique: these are the best of a fixed set of starts, so a query always gives the same ones.
absl::StatusOr<v1::Modes> FindModes(const v1::ModesQuery& query);

}  // namespace optatlas
