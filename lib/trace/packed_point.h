// A point as bytes, little-endian: the step (int64), its ColumnSet (uint32), then a double for
// each column that it has.
#pragma once

#include <bit>
#include <cstring>

#include "absl/strings/string_view.h"
#include "lib/trace/point.h"

namespace optatlas {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kPackedPointHeadSize = sizeof(int64_t) + sizeof(ColumnSet);
inline constexpr size_t kMaxPackedPointSize = kPackedPointHeadSize + sizeof(double) * kColumnCount;

// Writes up to kMaxPackedPointSize bytes, and returns how many.
inline size_t PackPoint(const Point& point, char* bytes) {
  const ColumnSet columns = point.columns();
  std::memcpy(bytes, &point.step, sizeof(int64_t));
  std::memcpy(bytes + sizeof(int64_t), &columns, sizeof columns);
  size_t size = kPackedPointHeadSize;
  ForEachColumn(columns, [&](v1::Column column) {
    const double value = point.Get(column);
    std::memcpy(bytes + size, &value, sizeof value);
    size += sizeof value;
  });
  return size;
}

// Takes a point off the front of `bytes`, or returns false if they do not begin with one.
inline bool UnpackPoint(absl::string_view& bytes, Point& point) {
  if (bytes.size() < kPackedPointHeadSize) return false;
  ColumnSet columns = 0;
  std::memcpy(&columns, bytes.data() + sizeof(int64_t), sizeof columns);
  const size_t size = kPackedPointHeadSize + sizeof(double) * std::popcount(columns);
  if ((columns & ~kAllColumns) != 0 || bytes.size() < size) return false;
  std::memcpy(&point.step, bytes.data(), sizeof(int64_t));
  point.Keep(0);
  const char* next = bytes.data() + kPackedPointHeadSize;
  ForEachColumn(columns, [&](v1::Column column) {
    double value = 0;
    std::memcpy(&value, next, sizeof value);
    point.Set(column, value);
    next += sizeof value;
  });
  bytes.remove_prefix(size);
  return true;
}

}  // namespace optatlas
