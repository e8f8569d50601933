// Files that only their owner may read. Errors name the path.
#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace optatlas {

using Path = std::filesystem::path;

// An open file descriptor.
class File {
 public:
  // `flags` are those of open(2).
  static absl::StatusOr<File> Open(const Path& path, int flags);

  File(File&& other) noexcept : path_(std::move(other.path_)), fd_(std::exchange(other.fd_, -1)) {}
  File& operator=(File&&) = delete;
  ~File();

  const Path& path() const { return path_; }

  // Up to `size` bytes; fewer only at the end of the file.
  absl::StatusOr<std::string> Read(uint64_t offset, size_t size) const;
  absl::Status Write(uint64_t offset, absl::string_view bytes) const;
  absl::Status Sync() const;
  uint64_t Size() const;

  // Takes the file's lock until it is closed. False if another open file has it.
  absl::StatusOr<bool> TryLock() const;
  // As TryLock, for one of any number of locks in a file that is open for writing.
  absl::StatusOr<bool> TryLockByte(uint64_t key) const;

 private:
  File(Path path, int fd) : path_(std::move(path)), fd_(fd) {}
  absl::Status Error(absl::string_view action) const;

  Path path_;
  int fd_;
};

absl::StatusOr<std::string> ReadFile(const Path& path);

enum class IfExists { kReplace, kKeep };

// Readers see all of `contents` or none of it, even after a crash.
absl::Status WriteFile(const Path& path, absl::string_view contents,
                       IfExists if_exists = IfExists::kReplace);

// Creates `folder` and its parents if they are missing.
absl::Status MakeFolder(const Path& folder);

}  // namespace optatlas
