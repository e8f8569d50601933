#pragma once

#include <cstdint>
#include <optional>

#include "lib/drift/alarm.h"

namespace optatlas::drift {

// How the loss rose.
enum class Shape : uint8_t { kJump, kShift, kRamp };

struct LossAlarm : Alarm {
  Shape shape = Shape::kJump;
  double noise = 0;  // The standard deviation of one point before the onset.
};

// Detects rises of the loss and growth of its noise. A falling loss never raises an alarm.
// Everything is counted in logged rows, and measured against the run's own noise.
class LossWatch {
 public:
  struct Alarms {
    std::optional<LossAlarm> rise;
    std::optional<Alarm> noise;
  };

  // Takes the next loss, which is usable. `coarse` says that the row stands for several steps.
  Alarms Observe(double loss, const Onset& here, bool coarse);

  // Something was changed on purpose, which may raise the loss and multiply its noise by up to
  // `noise_factor`. For a while only a blow-up raises an alarm, and both are learnt afresh.
  void Excuse(double noise_factor = 1);
  void EndExcuse() { excused_rows_ = 0; }

  // The latest incident is over. If it passed by itself, its like is normal for this run.
  void Settle(bool harmless);

  // The run went back to where its loss was `level` and changed by `jitter` a row.
  void Rewind(double level, double jitter);

  double level() const { return level_; }
  // The latest loss, with an outlier pulled in.
  double typical() const { return typical_; }
  double start() const { return start_; }
  // The standard deviation of one point about the level.
  double noise() const;
  // The mean absolute change from one row to the next.
  double jitter() const { return jitter_; }

 private:
  // The upper tail of the residuals, in standard deviations.
  class Tail {
   public:
    // Minus the log of the chance of a residual above `z`.
    double Surprise(double z) const;
    void Learn(double z);

   private:
    double rows_ = 0;
    double exceedances_ = 0;
    double log_excess_ = 0;
  };

  std::optional<LossAlarm> FindJump(double loss, const Onset& here, bool coarse);
  std::optional<LossAlarm> FindShift(double clipped, const Onset& here);
  std::optional<LossAlarm> FindRamp(const Onset& here);
  std::optional<LossAlarm> FindBlowUp(double loss, const Onset& here);
  std::optional<Alarm> FindNoise(double change, const Onset& here);
  double Track(double loss);
  void Rebase(double level);
  double Caution() const;

  double rows_ = 0;
  double level_age_ = 0;
  double noise_age_ = 0;
  int excused_rows_ = 0;

  double start_ = 0;  // The highest of the first losses.
  double last_ = 0;
  double before_last_ = 0;
  double typical_ = 0;
  double white_ = 0;
  double growth_level_ = 0;
  double level_ = 0;  // Follows the loss closely.
  double mean_ = 0;   // Follows it slowly.
  double deviation_ = 0;
  double jitter_ = 0;
  double sigma_ = 0;
  int outside_ = 0;  // Rows in succession far above the level or, if negative, far below.
  Tail tail_;

  // Each test holds its reference still while an excursion lasts.
  Cusum jump_;
  double jump_level_ = 0;
  double jump_sigma_ = 0;
  double jump_largest_ = 0;
  double jump_worst_ = 0;

  Cusum shift_;
  double shift_mean_ = 0;
  double shift_sigma_ = 0;
  double shift_total_ = 0;

  double lowest_mean_ = 0;
  Onset ramp_onset_;

  double lowest_level_ = 0;
  double lowest_sigma_ = 0;
  Onset blow_up_onset_;
  int blown_rows_ = 0;

  Cusum growth_;
  double growth_jitter_ = 0;
  double growth_total_ = 0;
};

}  // namespace optatlas::drift
