#pragma once

#include "client/cpp/client.h"
#include "common/program/command.h"

namespace optatlas {

// Adds --server and --group. Pass `options` to Client::Connect.
inline void AddServerFlags(Command& command, ClientOptions& options) {
  command.Text("--server", options.server,
               "HOST:PORT; by default OPTATLAS_SERVER, or this machine's");
  command.Text("--group", options.group, "The sweep or project; by default OPTATLAS_GROUP");
}

// Exactly one of the two says which run is meant.
inline absl::Status RequireFileOrRun(const std::string& file, const std::string& run) {
  if (file.empty() != run.empty()) return absl::OkStatus();
  return UsageError("give either a FILE or --run NAME");
}

}  // namespace optatlas
