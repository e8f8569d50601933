#pragma once

#include "lib/base/branchless.h"
#include "lib/drift/alarm.h"

namespace optatlas::drift {

// Page's cumulative sum (Biometrika, 1954): S = max(0, S + increment). Each stretch above zero is
// an excursion. Those that came back to zero were harmless, so the largest of them measures the
// run's autocorrelation, sawtooth and tails without a model of any of them; and a fault that is
// still building up cannot raise its own bar.
// It keeps two sums for the price of one, in lanes. A test that needs only one keeps them equal.
class Cusum {
 public:
  double sum(int lane = 0) const { return sum_[lane]; }
  bool at_rest() const { return sum_[0] <= 0; }
  auto lanes_at_rest() const { return sum_ == 0; }
  // Of the current excursion.
  Onset onset(int lane = 0) const { return {step_[lane], safe_step_[lane]}; }
  double rows(int lane = 0) const { return rows_[lane]; }
  // The highest that a finished excursion went. It fades.
  double record(int lane = 0) const { return record_[lane]; }

  // For one sum that is nearly always at rest.
  void Add(double increment, const Onset& here) {
    if (increment > 0 || !at_rest()) [[unlikely]]
      Add(Both(increment), here);
  }
  void Add(Pair increments, const Onset& here) {
    const auto first = lanes_at_rest();
    step_ = first ? Both(here.step) : step_;
    safe_step_ = first ? Both(here.safe_step) : safe_step_;
    rows_ = (first ? Pair{} : rows_) + 1;
    sum_ = Max(sum_ + increments, Pair{});
    const Pair finished = lanes_at_rest() ? peak_ : Pair{};
    record_ = Max(record_, finished);
    peak_ = Max(peak_ - finished, sum_);
  }

  // Call it for each row that the test sees, with their count so far. A record never quite reaches
  // zero, as denormals are slow.
  void Fade(uint64_t rows) {
    constexpr int kRowsPerFade = 64;
    if (rows % kRowsPerFade == 0) record_ = record_ * (1 - kRowsPerFade / kRecordMemory) + 1e-100;
  }

  // Ends the excursions without learning from them.
  void Abandon() { sum_ = peak_ = Pair{}; }

  // Ends them for an alarm in `lane`. Settle() says later whether that was harmless after all.
  void Raise(int lane = 0) {
    if (alarmed_at_[lane] == 0) alarmed_at_[lane] = peak_[lane];
    Abandon();
  }
  void Settle(bool harmless) {
    if (harmless) record_ = Max(record_, alarmed_at_);
    alarmed_at_ = Pair{};
  }

 private:
  // In rows: long enough to span many epochs, short enough to follow a run's phases.
  static constexpr double kRecordMemory = 5000;

  Pair sum_{};
  Pair peak_{};
  Pair record_{};
  Pair alarmed_at_{};
  Pair rows_{};
  IntegerPair step_{};
  IntegerPair safe_step_{};
};

}  // namespace optatlas::drift
