// The questions that can be put to a ledger. atlas.proto documents the answers. Each fails with
// InvalidArgument if the layers are ill-formed or the query names something that they lack.
#pragma once

#include "absl/status/statusor.h"
#include "optatlas/v1/atlas.pb.h"

namespace optatlas {

absl::StatusOr<v1::Ledger> GetLedger(const v1::Layers& layers);
absl::StatusOr<v1::World> DescribeWorld(const v1::WorldQuery& query);
absl::StatusOr<v1::Frontiers> ListFrontiers(const v1::WorldQuery& query);
absl::StatusOr<v1::MinimalSets> ListMinimalSets(const v1::OutcomeQuery& query);
absl::StatusOr<v1::WorldClasses> ListClasses(const v1::Layers& layers);
absl::StatusOr<v1::WhiteSpaces> ListWhiteSpaces(const v1::Layers& layers);

}  // namespace optatlas
