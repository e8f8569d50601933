// Detectors for what is logged beside the loss. Each raises its alarm once, and then stays
// active() until the signal is back to normal.
#pragma once

#include <optional>
#include <span>

#include "lib/drift/cusum.h"
#include "lib/trace/rank_loss.h"

namespace optatlas::drift {

// Detects a norm that stays at many times its usual size.
class NormWatch {
 public:
  // `norm` is positive and usable. It is judged in proportion to `unit`, which is too.
  std::optional<Alarm> Observe(double norm, double unit, const Onset& here);
  bool active() const { return active_; }

 private:
  uint64_t rows_ = 0;
  double usual_ = 0;      // About the geometric mean.
  double spread_ = 0;     // About the mean absolute deviation of the logarithm.
  double reference_ = 0;  // What was usual when the excursion began.
  Cusum excess_;
  int calm_rows_ = 0;
  bool active_ = false;
};

// Detects a rising share of skipped updates.
class SkipWatch {
 public:
  std::optional<Alarm> Observe(bool skipped, const Onset& here);
  bool active() const { return active_; }
  // Over the last few dozen rows.
  double share() const { return recent_share_; }

 private:
  double rows_ = 0;
  double usual_share_ = 0;
  double recent_share_ = 0;
  double skips_ = 0;  // In the excursion.
  Cusum evidence_;
  bool active_ = false;
};

// Detects one rank whose loss stays far from the others', in time linear in the ranks.
class RankWatch {
 public:
  // The alarm's values are the usual spread among the ranks, and this rank's distance from them.
  std::optional<Alarm> Observe(int64_t step, std::span<const RankLoss> losses);
  bool active() const { return active_; }
  // The rank that has left the others.
  int suspect() const { return suspect_; }
  // The distance of the farthest rank from the others, at the latest step.
  double gap() const { return gap_; }

 private:
  double rows_ = 0;
  double spread_ = 0;
  double gap_ = 0;
  int64_t step_ = -1;
  int suspect_ = -1;
  int strikes_ = 0;
  Onset onset_;
  bool active_ = false;
};

}  // namespace optatlas::drift
