#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "lib/drift/alarm.h"
#include "lib/drift/loss_watch.h"
#include "optatlas/v1/drift.pb.h"

namespace optatlas::drift {

// What an incident can show in.
enum Signal : uint8_t { kLoss, kNonFinite, kNoise, kGradNorm, kUpdateNorm, kSkips, kRank };
inline constexpr int kSignalCount = kRank + 1;

// A set of signals.
using Signals = uint8_t;
constexpr Signals Only(Signal signal) { return static_cast<Signals>(1 << signal); }

// The state of a run at one row.
struct Reading {
  int64_t step = 0;
  // By signal: the loss, 1 if it is not finite, and so on. NaN where there is no value.
  std::array<double, kSignalCount> values{};
  // The signals, other than the loss, that are not back to normal.
  Signals active = 0;
  // The loss with an outlier pulled in.
  double typical_loss = 0;
  // The loss at the start of the run.
  double start = 0;
  double noise = 0;
};

// One incident, from its first alarm until it is over. It gathers every symptom that comes with it.
class Incident {
 public:
  Incident() = default;
  Incident(uint64_t id, const Onset& onset, int64_t detected_step)
      : id_(id), onset_(onset), detected_step_(detected_step) {}

  // Whether an alarm now is more of this incident. An `abrupt` one must follow closely.
  bool Covers(Signal signal, bool abrupt, int64_t row) const;

  // Whether the loss had stayed at several times its former value when `alarm` came.
  bool StillWrecked(const LossAlarm& alarm) const;

  // Each adds a symptom, at the run's `row`.
  void Add(Signal signal, const Alarm& alarm, int64_t row);
  void Add(const LossAlarm& alarm, int64_t row);
  void Blame(int rank) { rank_ = rank; }

  // Updates the outcome of an incident that is not over, once for each row. What happens once it
  // is no longer the `latest` is not laid at its door.
  void Follow(const Reading& reading, bool latest);

  // The run, which had reached `reached`, goes on from `step`. Returns whether that undoes this.
  bool Resume(int64_t step, int64_t reached);

  // The loss is now logged in units that are `factor` times as large a number.
  void Rescale(double factor);

  bool over() const {
    return outcome_ == v1::OUTCOME_RECOVERED || outcome_ == v1::OUTCOME_ROLLED_BACK;
  }
  v1::Outcome outcome() const { return outcome_; }
  int64_t onset_step() const { return onset_.step; }

  // Whether the kind, severity or outcome differs from that at the last call.
  bool TakeNews() {
    const int verdict = (Kind() * 8 + severity_) * 8 + outcome_;
    return std::exchange(verdict_, verdict) != verdict;
  }

  v1::Event Describe() const;

 private:
  struct Symptom {
    double before = 0;
    double worst = 0;
  };

  v1::EventKind Kind() const;
  bool Has(Signal signal) const { return (signals_ & Only(signal)) != 0; }
  void NoteWorst(const Reading& reading);
  void FollowLoss(const Reading& reading, bool latest);
  void GiveUp(bool critical);

  uint64_t id_ = 0;
  Onset onset_;
  int64_t detected_step_ = 0;
  int64_t end_step_ = 0;
  int64_t resumed_step_ = 0;
  int64_t last_alarm_row_ = 0;
  int64_t rows_ = 0;  // Since it was detected.
  std::array<Symptom, kSignalCount> symptoms_{};
  v1::Severity severity_ = v1::SEVERITY_WARNING;
  v1::Outcome outcome_ = v1::OUTCOME_OPEN;
  int verdict_ = 0;
  int rank_ = -1;
  int non_finite_rows_ = 0;  // In succession.
  Signals signals_ = 0;
  Signals active_ = 0;

  // The course of the loss, if it rose.
  Shape shape_ = Shape::kJump;
  int lost_rows_ = 0;
  int hopeless_rows_ = 0;  // In succession.
  int64_t loss_rows_ = 0;
  int64_t window_end_ = 0;
  int64_t calm_step_ = 0;
  double noise_ = 0;
  double tolerance_ = 0;
  double calm_ = 0;
  double hopeless_rise_ = 0;  // The sum over the later half of those rows less the earlier.
  double window_excess_ = 0;
  double earlier_excess_ = 0;
};

}  // namespace optatlas::drift
