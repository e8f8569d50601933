// A stretch of a run's log as bytes. The layout is in storage.proto.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/trace/sealer.h"
#include "optatlas/storage/storage.pb.h"

namespace optatlas {

// Takes the entries of a run's log in order.
class EntrySink {
 public:
  virtual ~EntrySink() = default;
  virtual void Add(const Origin& origin, const Point& point) = 0;
  // A mark, settings or a seal.
  virtual void Add(const storage::Span& entry) = 0;
};

Origin OriginOf(const storage::Span& span);
storage::Span SpanFrom(const Origin& origin);

class ChunkBuilder final : public EntrySink {
 public:
  void Add(const Origin& origin, const Point& point) override;
  void Add(const storage::Span& entry) override;

  std::string Encode();

 private:
  storage::Chunk chunk_;
  storage::Span* open_span_ = nullptr;
  int64_t last_step_ = 0;
  std::array<std::vector<uint64_t>, kColumnCount> values_;
};

// Passes on the chunk's entries numbered from `first` to before `end`, and returns how many it has.
absl::StatusOr<uint64_t> DecodeChunk(absl::string_view bytes, uint64_t first, uint64_t end,
                                     EntrySink& sink);

// Zstandard, with a checksum.
std::string Compress(absl::string_view bytes);
absl::StatusOr<std::string> Decompress(absl::string_view bytes);

}  // namespace optatlas
