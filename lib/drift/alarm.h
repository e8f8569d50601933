// What the detectors have in common.
#pragma once

#include <algorithm>
#include <cstdint>

namespace optatlas::drift {

// Where an excursion began.
struct Onset {
  int64_t step = 0;
  int64_t safe_step = -1;  // The step logged before it, or -1 if there is none.
};

// A detector's finding: a signal left its usual value.
struct Alarm {
  Onset onset;
  double before = 0;
  double value = 0;
};

// The weight of the newest of `age` values in a mean over about the last `window`. A young mean
// weighs its values by the cube of their position, which forgets the violent start of a run.
inline double Gain(double window, double age) {
  return age + 3 >= 4 * window ? 1 / window : 4 / (age + 3);
}

// Page's cumulative sum (Biometrika, 1954): S = max(0, S + increment). Each stretch above zero is
// an excursion. Those that came back to zero were harmless, so the largest of them measures the
// run's autocorrelation, sawtooth and tails without a model of any of them; and a fault that is
// still building up cannot raise its own bar.
class Cusum {
 public:
  double sum() const { return sum_; }
  bool at_rest() const { return sum_ == 0; }
  // Of the current excursion.
  const Onset& onset() const { return onset_; }
  double rows() const { return rows_; }
  // The highest that a finished excursion went. It fades.
  double record() const { return record_; }

  void Add(double increment, const Onset& here) {
    if (record_ > 1e-9) record_ *= 1 - 1 / kRecordMemory;  // Denormals are slow.
    if (sum_ == 0) {
      if (increment <= 0) return;
      onset_ = here;
      rows_ = 0;
    }
    rows_ += 1;
    sum_ = std::max(0.0, sum_ + increment);
    peak_ = std::max(peak_, sum_);
    if (sum_ == 0) {
      record_ = std::max(record_, peak_);
      peak_ = 0;
    }
  }

  // Ends the excursion without learning from it.
  void Abandon() { sum_ = peak_ = 0; }

  // Ends an excursion that raised an alarm. Settle() says later whether it was harmless after all.
  void Raise() {
    if (alarmed_at_ == 0) alarmed_at_ = peak_;
    Abandon();
  }
  void Settle(bool harmless) {
    if (harmless) record_ = std::max(record_, alarmed_at_);
    alarmed_at_ = 0;
  }

 private:
  // In rows: long enough to span many epochs, short enough to follow a run's phases.
  static constexpr double kRecordMemory = 5000;

  double sum_ = 0;
  double peak_ = 0;
  double record_ = 0;
  double alarmed_at_ = 0;
  double rows_ = 0;
  Onset onset_;
};

}  // namespace optatlas::drift
