#pragma once

#include <cstdint>
#include <optional>

#include "lib/drift/cusum.h"
#include "lib/drift/loss_level.h"

namespace optatlas::drift {

// How the loss rose.
enum class Shape : uint8_t { kJump, kShift, kRamp };

struct LossAlarm : Alarm {
  Shape shape = Shape::kJump;
  double sigma = 0;  // The standard deviation of one loss before the onset.
};

// Detects rises of the loss and growth of its noise. A falling loss never raises an alarm.
// Everything is counted in logged rows, and measured against the run's own noise. After an alarm
// the new level is the reference, so a further rise raises another.
class LossWatch {
 public:
  struct Alarms {
    std::optional<LossAlarm> rise;
    std::optional<Alarm> noise;  // Its values are mean absolute changes from row to row.
  };

  // Takes the next loss, which is usable. `coarse` says that the row stands for many steps.
  // The result is valid until the next call.
  const Alarms& Observe(double loss, const Onset& here, bool coarse);

  // Something was changed on purpose that should lower the loss.
  void ExpectFall();

  // Something was changed on purpose that may raise the loss, and multiply its noise by
  // `noise_factor`. For a while only a blow-up raises an alarm.
  void Excuse(double noise_factor = 1);
  void EndExcuse() { excused_rows_ = 0; }

  // An incident is over. If it passed by itself, its like is normal for this run.
  void Settle(bool harmless);

  // The run went back to where its loss was `level` and changed by `jitter` a row.
  void Rewind(double level, double jitter);

  const LossLevel& loss() const { return loss_; }

 private:
  // What was normal when an excursion began.
  struct Reference {
    double value = 0;
    double sigma = 1;
    double wander = 1;
  };

  // Each fills in `alarms_` if it finds something.
  void FindJump(double loss, const Onset& here, bool coarse);
  void FindShift(const Onset& here);
  void FindCreep(const Onset& here);
  void FindBlowUp(const Onset& here);
  void FindNoise(double change, const Onset& here);

  void Rebase(double level);

  Alarms alarms_;
  LossLevel loss_;
  Tail tail_;
  int excused_rows_ = 0;
  uint64_t alert_rows_ = 0;

  Cusum jump_;
  Reference jump_reference_;
  double jump_largest_ = 0;  // Increment.
  double jump_worst_ = 0;    // Loss.

  // For large shifts in one lane, and for small in the other.
  Cusum shifts_;
  Pair shift_reference_{};
  Pair shift_per_sigma_{};
  Pair shift_wander_{};
  Pair shift_total_{};  // Of the excess over the reference.

  double lowest_mean_ = 0;
  Onset creep_onset_;

  Reference lowest_;  // Level.
  Onset blow_up_onset_;
  int64_t raised_rows_ = 0;  // Since that onset.
  int blown_rows_ = 0;

  Cusum growth_;
  double most_jitter_ = 1e101;  // From before a change that cannot have raised it.
  Pair growth_jitter_{};
  Pair growth_start_{};  // The mean and the loss.
  Pair growth_total_{};  // Of the changes, as multiples of the usual one.
};

}  // namespace optatlas::drift
