#include "server/store/chunk.h"

#include <zstd.h>

#include <bit>
#include <memory>

namespace optatlas {
namespace {

constexpr size_t kWordBytes = sizeof(uint64_t);
constexpr uint64_t kMaxDecompressedBytes = uint64_t{1} << 30;

absl::Status Damaged() { return absl::DataLossError("a stored stretch of the run is damaged"); }

void AppendPlanes(const std::vector<uint64_t>& words, std::string& bytes) {
  const size_t start = bytes.size(), count = words.size();
  bytes.resize(start + kWordBytes * count);
  char* planes = bytes.data() + start;
  uint64_t before = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t change = words[i] ^ std::exchange(before, words[i]);
    for (size_t b = 0; b < kWordBytes; ++b)
      planes[b * count + i] = static_cast<char>(change >> 8 * b);
  }
}

class PlaneReader {
 public:
  PlaneReader() = default;
  PlaneReader(const char* planes, size_t count) : next_(planes), count_(count) {}

  double Next() {
    for (size_t b = 0; b < kWordBytes; ++b) {
      word_ ^= uint64_t{static_cast<unsigned char>(next_[b * count_])} << 8 * b;
    }
    ++next_;
    return std::bit_cast<double>(word_);
  }

 private:
  const char* next_ = nullptr;
  size_t count_ = 0;
  uint64_t word_ = 0;
};

// False if the chunk's parts do not fit each other.
bool FindPlanes(const storage::Chunk& chunk, std::array<PlaneReader, kColumnCount>& readers) {
  int64_t points = 0;
  for (const storage::Span& span : chunk.spans()) {
    if (span.rank() < 0 || span.rank() >= span.ranks()) return false;
    points += span.points();
  }
  if (points != chunk.step_changes_size() || points != chunk.columns_size()) return false;
  std::array<size_t, kColumnCount> counts{};
  for (ColumnSet columns : chunk.columns()) {
    if ((columns & ~kAllColumns) != 0) return false;
    ForEachColumn(columns, [&](v1::Column column) { ++counts[column - 1]; });
  }
  size_t used = 0;
  for (int i = 0; i < kColumnCount && used <= chunk.values().size(); ++i) {
    readers[i] = PlaneReader(chunk.values().data() + used, counts[i]);
    used += kWordBytes * counts[i];
  }
  return used == chunk.values().size();
}

}  // namespace

Origin OriginOf(const storage::Span& span) { return {span.rank(), span.ranks(), span.attempt()}; }

storage::Span SpanFrom(const Origin& origin) {
  storage::Span span;
  span.set_rank(origin.rank);
  span.set_ranks(origin.ranks);
  span.set_attempt(origin.attempt);
  return span;
}

void ChunkBuilder::Add(const Origin& origin, const Point& point) {
  if (open_span_ == nullptr || OriginOf(*open_span_) != origin) {
    open_span_ = chunk_.add_spans();
    *open_span_ = SpanFrom(origin);
  }
  open_span_->set_points(open_span_->points() + 1);
  chunk_.add_step_changes(point.step - std::exchange(last_step_, point.step));
  chunk_.add_columns(point.columns());
  ForEachColumn(point.columns(), [&](v1::Column column) {
    values_[column - 1].push_back(std::bit_cast<uint64_t>(point.Get(column)));
  });
}

void ChunkBuilder::Add(const storage::Span& entry) {
  *chunk_.add_spans() = entry;
  open_span_ = nullptr;
}

std::string ChunkBuilder::Encode() {
  chunk_.clear_values();
  for (const auto& words : values_) AppendPlanes(words, *chunk_.mutable_values());
  return chunk_.SerializeAsString();
}

absl::StatusOr<uint64_t> DecodeChunk(absl::string_view bytes, uint64_t first, uint64_t end,
                                     EntrySink& sink) {
  storage::Chunk chunk;
  std::array<PlaneReader, kColumnCount> readers;
  if (!chunk.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      !FindPlanes(chunk, readers)) {
    return Damaged();
  }
  uint64_t entries = 0;
  const auto wanted = [&] {
    const uint64_t entry = entries++;
    return entry >= first && entry < end;
  };
  int row = 0;
  Point point;
  for (const storage::Span& span : chunk.spans()) {
    if (!span.has_points() && wanted()) sink.Add(span);
    const Origin origin = OriginOf(span);
    for (uint32_t i = 0; i < span.points(); ++i, ++row) {
      if (__builtin_add_overflow(point.step, chunk.step_changes(row), &point.step) ||
          point.step < 0) {
        return Damaged();
      }
      point.Keep(0);
      ForEachColumn(chunk.columns(row),
                    [&](v1::Column column) { point.Set(column, readers[column - 1].Next()); });
      if (wanted()) sink.Add(origin, point);
    }
  }
  return entries;
}

std::string Compress(absl::string_view bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(
      ZSTD_compress2(context.get(), packed.data(), packed.size(), bytes.data(), bytes.size()));
  return packed;
}

absl::StatusOr<std::string> Decompress(absl::string_view bytes) {
  const uint64_t size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size > kMaxDecompressedBytes) return Damaged();  // Its error codes are larger still.
  std::string plain(size, '\0');
  if (ZSTD_decompress(plain.data(), size, bytes.data(), bytes.size()) != size) return Damaged();
  return plain;
}

}  // namespace optatlas
