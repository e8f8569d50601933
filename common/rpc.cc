#include "common/rpc.h"

#include <cstdlib>

#include "absl/synchronization/mutex.h"
#include "google/protobuf/message_lite.h"
#include "google/protobuf/stubs/common.h"

namespace optatlas {

void QuietenLibraries() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  if (std::getenv("GRPC_VERBOSITY") != nullptr) return;
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler(nullptr);
#endif
}

}  // namespace optatlas
