#pragma once

#include "absl/status/status.h"
#include "grpcpp/support/status.h"

namespace optatlas {

// Request metadata that holds a digest of the run's group, for a proxy to choose a shard by.
inline constexpr char kGroupMetadata[] = "optatlas-group";
// Response metadata of Watch: where the watch began.
inline constexpr char kAfterNoticeMetadata[] = "optatlas-after-notice";

// The two sets of codes have the same numbers.
inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

// Stops gRPC and protobuf from printing errors that they also return, unless GRPC_VERBOSITY is
// set. Call it before there are threads.
void SilenceLibraryLogs();

}  // namespace optatlas
