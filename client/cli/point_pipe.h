#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "lib/trace/packed_point.h"

namespace optatlas {

// Hands points in order to `take` on another thread, through a bounded queue. A short series
// starts no thread.
class PointPipe {
 public:
  explicit PointPipe(std::function<void(const Point&)> take) : take_(std::move(take)) {}
  // Returns once every point is taken.
  ~PointPipe();

  void Add(const Point& point) {
    size_ += PackPoint(point, filling_.data() + size_);
    if (size_ >= kSliceBytes) Send();
  }

 private:
  static constexpr size_t kSliceBytes = 256 << 10;
  static constexpr size_t kMaxSlices = 16;
  static constexpr size_t kCacheLine = 64;

  void Send();
  void Take(absl::string_view packed) const;
  void TakeAll();

  std::string filling_ = std::string(kSliceBytes + kMaxPackedPointSize, '\0');
  size_t size_ = 0;

  // Apart from what is written for each point, which would slow the other thread's reads.
  alignas(kCacheLine) const std::function<void(const Point&)> take_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> slices_;
  bool ended_ = false;
  std::thread thread_;
};

}  // namespace optatlas
