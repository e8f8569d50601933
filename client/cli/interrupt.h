#pragma once

#include <stop_token>
#include <thread>

#include "absl/time/time.h"
#include "common/program/process.h"
#include "common/sleep.h"

namespace optatlas {

// Turns SIGINT and SIGTERM into a stop request, `grace` after they come. Create it before there are
// other threads.
class Interrupt {
 public:
  explicit Interrupt(absl::Duration grace = absl::ZeroDuration()) {
    HoldStopSignals();
    thread_ = std::jthread([this, grace](const std::stop_token& done) {
      while (!StopSignalled() && SleepFor(absl::Milliseconds(100), done)) continue;
      SleepFor(grace, done);
      stop_.request_stop();
    });
  }

  std::stop_token token() const { return stop_.get_token(); }

 private:
  std::stop_source stop_;
  std::jthread thread_;
};

}  // namespace optatlas
