#include "client/cpp/journal_queue.h"

#include <chrono>
#include <vector>

#include "lib/trace/packed_point.h"

namespace optatlas {
namespace {

constexpr auto kWritePeriod = std::chrono::milliseconds(100);

}  // namespace

JournalQueue::JournalQueue(JournalWriter journal, Options options)
    : journal_(std::move(journal)),
      options_(std::move(options)),
      thread_([this] { WriteLoop(); }) {}

JournalQueue::~JournalQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wanted_.notify_one();
  thread_.join();
}

void JournalQueue::Add(const Point& point) {
  char bytes[kMaxPackedPointSize];
  const size_t size = PackPoint(point, bytes);
  std::unique_lock lock(mutex_);
  if (held_bytes_ >= options_.capacity_bytes) {
    if (!options_.blocking) {
      ++dropped_;
      return;
    }
    room_.wait(lock, [&] { return held_bytes_ < options_.capacity_bytes; });
  }
  if (queue_.empty() || !queue_.back().points ||
      queue_.back().bytes.size() + size > kJournalPointBytes) {
    const bool burst = !queue_.empty() && queue_.back().points;
    queue_.push_back({.points = true});
    if (burst) queue_.back().bytes.reserve(kJournalPointBytes);
  }
  queue_.back().bytes.append(bytes, size);
  ++records_;
  held_bytes_ += size;
  if (held_bytes_ >= options_.capacity_bytes / 4 && !std::exchange(hurry_, true))
    wanted_.notify_one();
}

void JournalQueue::Add(const v1::StreamRequest& message) {
  std::string frame = MessageFrame(message);
  const std::lock_guard lock(mutex_);
  held_bytes_ += frame.size();
  queue_.push_back({.bytes = std::move(frame)});
  records_ += message.has_close() ? 0 : 1;
}

uint64_t JournalQueue::Hurry() {
  const std::lock_guard lock(mutex_);
  hurry_ = true;
  wanted_.notify_one();
  return records_;
}

uint64_t JournalQueue::dropped() const {
  const std::lock_guard lock(mutex_);
  return dropped_;
}

void JournalQueue::WriteLoop() {
  std::string unwritten;
  size_t unwritten_share = 0;  // Of held_bytes_.
  std::unique_lock lock(mutex_);
  for (bool last = false; !last;) {
    // A disk that has failed is not hurried.
    wanted_.wait_for(lock, kWritePeriod,
                     [&] { return stopping_ || (hurry_ && unwritten.empty()); });
    last = stopping_;
    hurry_ = false;
    const std::vector<Piece> pieces = std::exchange(queue_, {});
    lock.unlock();
    for (const Piece& piece : pieces) {
      unwritten += piece.points ? PointsFrame(piece.bytes) : piece.bytes;
      unwritten_share += piece.bytes.size();
    }
    const absl::Status status = journal_.Append(unwritten);
    if (!status.ok()) options_.on_failure(status);
    lock.lock();
    if (!status.ok()) continue;
    unwritten.clear();
    held_bytes_ -= std::exchange(unwritten_share, 0);
    room_.notify_all();
  }
}

}  // namespace optatlas
