#include "lib/drift/incident.h"

#include <algorithm>
#include <cmath>

#include "lib/drift/event_text.h"
#include "lib/trace/snapshot.h"

namespace optatlas::drift {
namespace {

// An alarm belongs to the incident whose last alarm was at most this many rows ago.
constexpr int64_t kSameIncidentRows = 30;
// While the incident lasts, so does a gradual one for this long: a slow rise keeps raising them.
// A divergence, or a stretch of non-finite losses, takes all gradual ones.
constexpr int64_t kSameTrendRows = 500;

// Rows that an incident gets to show signs of recovery.
constexpr int64_t kPatience = 100;
// It gets only this many if the loss is twice what it was before any training, and is not falling.
constexpr int kHopelessRows = 20;
// Or this many, falling or not, at a hundred times that loss.
constexpr int kLostRows = 30;
// A recovering loss sheds at least this share of its excess each time the incident's age doubles.
constexpr double kLeastRecovery = 0.25;
// The evidence, in standard deviations summed over rows, that the loss is back. It is higher
// after a shift, which may be small enough for noise to hide it for a while.
constexpr double kCalmAfterJump = 8;
constexpr double kCalmAfterShift = 25;

constexpr std::array<const char*, kSignalCount> kSignalNames = {
    "loss", "non_finite_points", "noise", "grad_norm", "update_norm", "skipped_share", "rank_gap"};

}  // namespace

bool Incident::Covers(Signal signal, bool abrupt, int64_t row) const {
  if (outcome_ == v1::OUTCOME_ROLLED_BACK) return false;
  // Noise that stays high explains nothing else.
  const Signals causes = signal == kNoise ? active_ : active_ & ~Only(kNoise);
  const bool trending = !abrupt && causes != 0;
  if (trending && (shape_ == Shape::kRamp || (active_ & Only(kNonFinite)) != 0)) return true;
  return row - last_alarm_row_ <= (trending ? kSameTrendRows : kSameIncidentRows);
}

bool Incident::StillWrecked(const LossAlarm& alarm) const {
  const double before = symptoms_[kLoss].before;
  return !over() && (active_ & Only(kLoss)) != 0 && alarm.before - before > 2 * std::abs(before);
}

void Incident::Add(Signal signal, const Alarm& alarm, int64_t row) {
  if (!Has(signal)) symptoms_[signal] = {alarm.before, alarm.value};
  // Only what came with the first alarm may date the incident.
  if (rows_ <= kSameIncidentRows && alarm.onset.step < onset_.step) onset_ = alarm.onset;
  signals_ |= Only(signal);
  active_ |= Only(signal);
  last_alarm_row_ = row;
  if (over()) outcome_ = v1::OUTCOME_OPEN;
  if (signal == kNonFinite) severity_ = v1::SEVERITY_CRITICAL;
}

void Incident::Add(const LossAlarm& alarm, int64_t row) {
  if (outcome_ == v1::OUTCOME_NOT_RECOVERING && StillWrecked(alarm)) shape_ = Shape::kRamp;
  if ((active_ & Only(kLoss)) == 0) {
    shape_ = alarm.shape;
    noise_ = alarm.sigma;
    tolerance_ = std::min(noise_, (alarm.value - alarm.before) / 2);
    loss_rows_ = 0;
    window_end_ = kPatience / 4;
    window_excess_ = 0;
  }
  calm_ = 0;
  Add(kLoss, alarm, row);
}

void Incident::NoteWorst(const Reading& reading) {
  for (int signal = 0; signal < kSignalCount; ++signal) {
    if ((active_ & Only(static_cast<Signal>(signal))) == 0) continue;
    double& worst = symptoms_[signal].worst;
    const double value = reading.values[signal];
    if (signal == kNonFinite) {
      worst += value;
    } else if (Usable(value)) {
      worst = std::max(worst, value);
    }
  }
}

void Incident::Follow(const Reading& reading, bool latest) {
  ++rows_;
  if (latest) NoteWorst(reading);
  const bool non_finite = (active_ & Only(kNonFinite)) != 0 && reading.values[kNonFinite] > 0;
  non_finite_rows_ = non_finite ? std::min(non_finite_rows_ + 1, 2) : 0;
  // One such loss may be a bad batch that the optimizer passed over. After other trouble it is not.
  if (non_finite && (non_finite_rows_ == 2 || active_ != Only(kNonFinite))) GiveUp(true);

  const Signals others = active_ & ~Only(kLoss);
  if ((others & ~reading.active) != 0) end_step_ = std::max(end_step_, reading.step);
  active_ &= reading.active | Only(kLoss);
  if ((active_ & Only(kLoss)) != 0 && Usable(reading.values[kLoss])) FollowLoss(reading, latest);

  if (active_ == 0) {
    outcome_ = v1::OUTCOME_RECOVERED;
  } else if (rows_ >= kPatience && (active_ & Only(kLoss)) == 0) {
    // With most updates skipped the run has stopped training.
    GiveUp((active_ & Only(kSkips)) != 0 && reading.values[kSkips] > 0.5);
  }
}

void Incident::FollowLoss(const Reading& reading, bool latest) {
  const Symptom& symptom = symptoms_[kLoss];
  const double excess = reading.values[kLoss] - symptom.before;
  if (calm_ == 0) calm_step_ = reading.step;
  calm_ = std::max(0.0, calm_ + std::clamp((tolerance_ - excess) / noise_, -3.0, 2.0));
  if (calm_ > (shape_ == Shape::kJump ? kCalmAfterJump : kCalmAfterShift)) {
    active_ &= ~Only(kLoss);
    if (shape_ == Shape::kRamp && severity_ == v1::SEVERITY_WARNING) shape_ = Shape::kShift;
    end_step_ = std::max(end_step_, calm_step_);
    return;
  }

  const bool untrained =
      reading.values[kLoss] > reading.start + std::abs(reading.start) && excess > 10 * noise_;
  if (!untrained || hopeless_rows_ == kHopelessRows) hopeless_rise_ = hopeless_rows_ = 0;
  if (untrained) hopeless_rise_ += hopeless_rows_++ < kHopelessRows / 2 ? -excess : excess;
  const bool lost = untrained && reading.values[kLoss] > 100 * std::abs(reading.start);
  lost_rows_ = lost ? std::min(lost_rows_ + 1, kLostRows) : 0;
  if (latest &&
      (lost_rows_ == kLostRows || (hopeless_rows_ == kHopelessRows && hopeless_rise_ >= 0))) {
    shape_ = Shape::kRamp;
    GiveUp(true);
  }

  // The mean excess is compared between windows that double in length.
  window_excess_ += reading.typical_loss - symptom.before;
  if (++loss_rows_ < window_end_) return;
  const double mean = window_excess_ / (static_cast<double>(window_end_) / 2);
  if (window_end_ >= kPatience &&
      mean > std::max({tolerance_, reading.noise / 2, (1 - kLeastRecovery) * earlier_excess_})) {
    if (latest && (untrained || mean > (1 + kLeastRecovery) * earlier_excess_ + noise_ / 2)) {
      shape_ = Shape::kRamp;
    } else if (shape_ == Shape::kJump) {
      shape_ = Shape::kShift;
    }
    GiveUp(true);
  }
  earlier_excess_ = mean;
  window_excess_ = 0;
  window_end_ *= 2;
}

void Incident::GiveUp(bool critical) {
  outcome_ = v1::OUTCOME_NOT_RECOVERING;
  if (critical) severity_ = v1::SEVERITY_CRITICAL;
}

bool Incident::Resume(int64_t step, int64_t reached) {
  if (over() || step > onset_.step) return false;
  outcome_ = v1::OUTCOME_ROLLED_BACK;
  resumed_step_ = step;
  end_step_ = reached;
  return true;
}

void Incident::Rescale(double factor) {
  for (const Signal signal : {kLoss, kNoise}) {
    symptoms_[signal].before *= factor;
    symptoms_[signal].worst *= factor;
  }
  for (double* value : {&noise_, &tolerance_, &window_excess_, &earlier_excess_}) *value *= factor;
}

v1::EventKind Incident::Kind() const {
  if (Has(kNonFinite)) return v1::EVENT_NON_FINITE;
  if (Has(kRank)) return v1::EVENT_RANK_DEPARTURE;
  if (Has(kLoss) && shape_ == Shape::kRamp) return v1::EVENT_DIVERGENCE;
  if (Has(kLoss) && shape_ == Shape::kShift) return v1::EVENT_LEVEL_SHIFT;
  if (Has(kSkips)) return v1::EVENT_SKIPPED_STEPS;
  // A spike is noisy and has large gradients, so those name the incident only if they outlast it.
  const Signals lasting = Has(kLoss) && outcome_ != v1::OUTCOME_NOT_RECOVERING ? 0 : signals_;
  if ((lasting & (Only(kGradNorm) | Only(kUpdateNorm))) != 0) return v1::EVENT_NORM_BLOW_UP;
  return (lasting & Only(kNoise)) != 0 ? v1::EVENT_VARIANCE_GROWTH : v1::EVENT_SPIKE;
}

v1::Event Incident::Describe() const {
  v1::Event event;
  event.set_id(id_);
  event.set_kind(Kind());
  event.set_onset_step(onset_.step);
  event.set_detected_step(detected_step_);
  event.set_severity(severity_);
  event.set_outcome(outcome_);
  if (onset_.safe_step >= 0) event.set_last_safe_step(onset_.safe_step);
  if (over()) event.set_end_step(end_step_);
  if (outcome_ == v1::OUTCOME_ROLLED_BACK) event.set_resumed_step(resumed_step_);
  if (rank_ >= 0) event.set_rank(rank_);
  for (int signal = 0; signal < kSignalCount; ++signal) {
    if (!Has(static_cast<Signal>(signal))) continue;
    v1::Symptom& symptom = *event.add_evidence();
    symptom.set_signal(kSignalNames[signal]);
    symptom.set_before(symptoms_[signal].before);
    symptom.set_worst(symptoms_[signal].worst);
  }
  event.set_text(EventText(event));
  return event;
}

}  // namespace optatlas::drift
