#include "server/rpc/atlas_service.h"

#include "common/rpc.h"
#include "lib/atlas/conditions.h"
#include "lib/atlas/modes.h"
#include "lib/atlas/queries.h"

namespace optatlas {
namespace {

template <typename Answer>
grpc::Status Reply(absl::StatusOr<Answer> result, Answer* answer) {
  if (!result.ok()) return ToGrpc(result.status());
  *answer = *std::move(result);
  return grpc::Status::OK;
}

}  // namespace

grpc::Status AtlasService::GetLedger(Context*, const v1::Layers* layers, v1::Ledger* answer) {
  return Reply(optatlas::GetLedger(*layers), answer);
}

grpc::Status AtlasService::DescribeWorld(Context*, const v1::WorldQuery* query, v1::World* answer) {
  return Reply(optatlas::DescribeWorld(*query), answer);
}

grpc::Status AtlasService::ListFrontiers(Context*, const v1::WorldQuery* query,
                                         v1::Frontiers* answer) {
  return Reply(optatlas::ListFrontiers(*query), answer);
}

grpc::Status AtlasService::ListMinimalSets(Context*, const v1::OutcomeQuery* query,
                                           v1::MinimalSets* answer) {
  return Reply(optatlas::ListMinimalSets(*query), answer);
}

grpc::Status AtlasService::ListClasses(Context*, const v1::Layers* layers,
                                       v1::WorldClasses* answer) {
  return Reply(optatlas::ListClasses(*layers), answer);
}

grpc::Status AtlasService::ListWhiteSpaces(Context*, const v1::Layers* layers,
                                           v1::WhiteSpaces* answer) {
  return Reply(optatlas::ListWhiteSpaces(*layers), answer);
}

grpc::Status AtlasService::FindModes(Context*, const v1::ModesQuery* query, v1::Modes* answer) {
  return Reply(optatlas::FindModes(*query), answer);
}

grpc::Status AtlasService::DeriveRates(Context*, const v1::RateQuery* query, v1::Rates* answer) {
  return Reply(optatlas::DeriveRates(*query), answer);
}

}  // namespace optatlas
