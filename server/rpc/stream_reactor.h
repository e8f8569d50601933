#pragma once

#include <atomic>
#include <cstdint>

#include "grpcpp/support/server_callback.h"
#include "optatlas/v1/stream.pb.h"
#include "server/core.h"

namespace optatlas {

// Connects gRPC streams to the recorder, and bounds what they may hold in memory. It must outlive
// its streams.
class StreamHub {
 public:
  using Reactor = grpc::ServerBidiReactor<v1::StreamRequest, v1::StreamResponse>;

  explicit StreamHub(Core& core) : core_(core) {}

  // The reactor frees itself.
  Reactor* Accept();

 private:
  class Stream;

  Core& core_;
  std::atomic<int> streams_ = 0;
  std::atomic<int64_t> queued_bytes_ = 0;
};

}  // namespace optatlas
