#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/program/process.h"

namespace optatlas {

// A folder that is removed, with all it holds, when this object goes.
class ScratchFolder {
 public:
  static absl::StatusOr<ScratchFolder> Create();
  ScratchFolder(ScratchFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ~ScratchFolder();

  const Path& path() const { return path_; }

 private:
  explicit ScratchFolder(Path path) : path_(std::move(path)) {}

  Path path_;
};

// An optatlas-server of one's own, on free loopback ports.
struct ServerProcess {
  // `home` gets its token, its data and its log. `flags` may name other ports. Returns once it
  // serves; if it exits instead, the error is its last words.
  static absl::StatusOr<ServerProcess> Start(const Path& program, const Path& home,
                                             const std::vector<std::string>& flags = {});

  std::unique_ptr<Process> process;
  std::string address;
  std::string http_address;  // With its scheme.
  std::string token;
};

}  // namespace optatlas
