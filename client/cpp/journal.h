// The append-only file in which a trainer's records wait for the server. docs/formats.md has its
// layout.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/files.h"
#include "optatlas/v1/stream.pb.h"

namespace optatlas {

inline constexpr char kJournalExtension[] = ".journal";
// The most packed points that go into one frame.
inline constexpr size_t kJournalPointBytes = 256 << 10;

// Where the journals for the server at `address` are kept, under the home folder.
Path JournalFolder(const Path& home, absl::string_view address);

// Whether `path` is a regular file that begins as a journal does.
bool IsJournal(const Path& path);

// Frames to append to a journal.
std::string PointsFrame(absl::string_view packed_points);
std::string MessageFrame(const v1::StreamRequest& message);

// Holds the journal's lock, which tells others that its trainer is alive.
class JournalWriter {
 public:
  // A new file in `folder`, named after the writer.
  static absl::StatusOr<JournalWriter> Create(const Path& folder, const v1::Open& open);

  const Path& path() const { return path_; }

  // After a failure, call it again with `frames` that begin with the same bytes.
  absl::Status Append(absl::string_view frames);

 private:
  JournalWriter(Path path, File file) : path_(std::move(path)), file_(std::move(file)) {}

  Path path_;
  File file_;
  uint64_t size_ = 0;
};

class JournalReader {
 public:
  static absl::StatusOr<JournalReader> Open(const Path& path);

  const v1::Open& open() const { return open_; }

  // Null at the end of what has been written; a torn last frame counts as not written yet.
  // DataLoss for damage before that. Successive frames of points come as one batch.
  absl::StatusOr<std::optional<v1::StreamRequest>> Next();
  void Restart() { offset_ = first_offset_; }

  // True only if that is certain: it ran on this host, and no longer holds the lock.
  bool TrainerIsGone() const;

 private:
  explicit JournalReader(File file) : file_(std::move(file)) {}
  absl::StatusOr<std::optional<std::string>> NextFrame();
  absl::Status Damaged(uint64_t offset, absl::string_view cause) const;

  File file_;
  v1::Open open_;
  uint64_t first_offset_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace optatlas
