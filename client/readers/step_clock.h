#pragma once

#include <cstdint>
#include <optional>

namespace optatlas {

// Turns a counter that may start again in each epoch into steps that run on. It looks only at the
// past, so a log that grows keeps its steps.
class StepClock {
 public:
  enum class Counter {
    kNamed,         // "step 50": starts again only if it falls as the epoch rises.
    kBar,           // "50/900": also starts again after it has filled.
    kBatchOfEpoch,  // "[3][50/900]": step (3 - 1) 900 + 50.
  };

  struct Reading {
    int64_t count = 0;
    int64_t total = 0;  // The n of "i/n", or 0.
    std::optional<int64_t> epoch;
    int64_t epochs = 0;  // The n of "epoch i/n", or 0.
  };

  explicit StepClock(Counter counter) : counter_(counter) {}

  // The step of a training record. None if it is from another loop, such as a closing evaluation.
  std::optional<int64_t> Advance(const Reading& now);

  // The step of another record with this count, in the current epoch.
  int64_t StepOf(int64_t count) const;

  // The step at which the counters say that the run ends, or 0.
  int64_t planned_steps() const;

 private:
  void Shift(int64_t epochs, int64_t length);

  Counter counter_;
  std::optional<Reading> last_;
  int64_t offset_ = 0;
  int64_t epoch_length_ = 0;  // Positive once the counter is known to start again.
  bool spans_epochs_ = false;
  bool from_epoch_zero_ = false;
};

}  // namespace optatlas
