#include "client/cli/point_pipe.h"

#include <utility>

namespace optatlas {

PointPipe::~PointPipe() {
  if (thread_.joinable()) {
    {
      const std::lock_guard lock(mutex_);
      ended_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }
  Take({filling_.data(), size_});
}

void PointPipe::Send() {
  // A copy, so that the buffer being filled never leaves this core's cache.
  std::string slice(filling_.data(), std::exchange(size_, 0));
  if (!thread_.joinable()) thread_ = std::thread([this] { TakeAll(); });
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return slices_.size() < kMaxSlices; });
  slices_.push_back(std::move(slice));
  changed_.notify_one();
}

void PointPipe::Take(absl::string_view packed) const {
  for (Point point; UnpackPoint(packed, point);) take_(point);
}

void PointPipe::TakeAll() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return ended_ || !slices_.empty(); });
    if (slices_.empty()) return;
    const std::string slice = std::move(slices_.front());
    slices_.pop_front();
    lock.unlock();
    changed_.notify_one();
    Take(slice);
  }
}

}  // namespace optatlas
