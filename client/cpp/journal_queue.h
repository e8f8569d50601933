#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/cpp/journal.h"
#include "lib/trace/point.h"

namespace optatlas {

// A bounded queue in front of a journal, and the thread that writes it out. Thread-safe.
class JournalQueue {
 public:
  struct Options {
    size_t capacity_bytes;
    bool blocking;  // When the queue is full, wait rather than drop the point.
    std::function<void(const absl::Status&)> on_failure;  // Of a write, which is tried again.
  };

  JournalQueue(JournalWriter journal, Options options);
  // Tries once more to write what is queued.
  ~JournalQueue();

  void Add(const Point& point);
  // Never dropped.
  void Add(const v1::StreamRequest& message);

  // Starts a write now, and returns how many records have been queued in all.
  uint64_t Hurry();
  uint64_t dropped() const;

 private:
  struct Piece {
    std::string bytes;
    bool points = false;  // Packed points, which still need their frame.
  };

  void WriteLoop();

  JournalWriter journal_;
  const Options options_;

  mutable std::mutex mutex_;
  std::condition_variable wanted_;
  std::condition_variable room_;
  std::vector<Piece> queue_;
  size_t held_bytes_ = 0;  // Queued or being written.
  uint64_t records_ = 0;
  uint64_t dropped_ = 0;
  bool hurry_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace optatlas
