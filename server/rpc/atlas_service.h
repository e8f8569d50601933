#pragma once

#include "optatlas/v1/atlas_service.grpc.pb.h"

namespace optatlas {

// The queries of lib/atlas over gRPC. It has no state, and Ledger's limits bound each call's work.
class AtlasService final : public v1::Atlas::Service {
 public:
  using Context = grpc::ServerContext;

  grpc::Status GetLedger(Context*, const v1::Layers* layers, v1::Ledger* answer) override;
  grpc::Status DescribeWorld(Context*, const v1::WorldQuery* query, v1::World* answer) override;
  grpc::Status ListFrontiers(Context*, const v1::WorldQuery* query, v1::Frontiers* answer) override;
  grpc::Status ListMinimalSets(Context*, const v1::OutcomeQuery* query,
                               v1::MinimalSets* answer) override;
  grpc::Status ListClasses(Context*, const v1::Layers* layers, v1::WorldClasses* answer) override;
  grpc::Status ListWhiteSpaces(Context*, const v1::Layers* layers,
                               v1::WhiteSpaces* answer) override;
  grpc::Status FindModes(Context*, const v1::ModesQuery* query, v1::Modes* answer) override;
  grpc::Status DeriveRates(Context*, const v1::RateQuery* query, v1::Rates* answer) override;
};

}  // namespace optatlas
