// Points to and from the columnar form in which they travel.
#pragma once

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/trace/point.h"

namespace optatlas {

class BatchBuilder {
 public:
  void Add(const Point& point);
  int size() const { return batch_.steps_size(); }

  // Leaves the builder empty.
  v1::Batch Take();

 private:
  v1::Batch batch_;
  std::array<v1::Series*, kColumnCount> series_{};
};

// Passes on each row of `batch` or, if its columns do not fit its rows, none.
absl::Status ForEachPoint(const v1::Batch& batch, absl::FunctionRef<void(const Point&)> take);

// Sums up a writer's records, however they were batched, to tell one file from another. It guards
// against accidents, not against forgery.
class RecordDigest {
 public:
  explicit RecordDigest(uint64_t value = 0) : value_(value) {}

  void Add(const Point& point);
  void AddOther() { Mix(~uint64_t{0}); }  // A mark, settings, or a row of a malformed batch.
  uint64_t value() const { return value_; }

 private:
  void Mix(uint64_t word) {
    value_ = (value_ + word + 1) * 0x9E3779B97F4A7C15;
    value_ ^= value_ >> 29;
  }

  uint64_t value_;
};

}  // namespace optatlas
