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

// Turns off the libraries' aids to debugging: the search for deadlocks that Debian's Abseil makes
// at every lock and, unless GRPC_VERBOSITY is set, the printing of errors that they also return.
// Call it before there are threads.
void QuietenLibraries();

}  // namespace optatlas
