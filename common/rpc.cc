#include "common/rpc.h"

#include <cstdlib>

#include "google/protobuf/message_lite.h"
#include "google/protobuf/stubs/common.h"

namespace optatlas {

void SilenceLibraryLogs() {
  if (std::getenv("GRPC_VERBOSITY") != nullptr) return;
  setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0);
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler(nullptr);
#endif
}

}  // namespace optatlas
