#include "lib/drift/monitor.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace optatlas {
namespace {

using drift::Alarm;
using drift::Incident;
using drift::Only;
using drift::Onset;

// A non-finite loss is routine if its update was skipped, unless this many come in succession.
constexpr int kRoutineNonFiniteRows = 3;
// With a row at least every this many steps, a true spike shows in more than one.
constexpr int64_t kFineStride = 10;
// Noise that grew is back to normal within this factor of what it was.
constexpr double kQuietFactor = 1.25;

bool Positive(double value) { return value > 0 && value < kUsableBelow; }

}  // namespace

// A copy for AVX2 is a tenth faster, and gives the same bits. The loader would pick the
// copy before Clang's sanitizers are ready.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
[[gnu::target_clones("avx2", "default")]]
#endif
[[gnu::flatten]] void
Monitor::Observe(const Point& point) {
  const Onset here = {point.step, step_};
  ++rows_;
  step_ = point.step;
  // An fp16 overflow often shows only as a gradient norm that is not finite.
  const bool skipped =
      point.Get(v1::COLUMN_SKIPPED, 0) > 0 || !Usable(point.Get(v1::COLUMN_GRAD_NORM, 0));

  if (Usable(point.loss())) {
    non_finite_rows_ = 0;
    ObserveLoss(point, here);
    if (!skipped) ObserveNorms(point, here);
  } else {
    changes_.Observe(point, loss_.loss().level(), loss_.loss().sigma());
    ObserveNonFinite(point.Get(v1::COLUMN_SKIPPED, 0) > 0, here);
  }
  if (non_finite_rows_ < kRoutineNonFiniteRows) Raise(drift::kSkips, skips_.Observe(skipped, here));
  if (departed_rank_ && departed_rank_->step <= step_) {
    Raise(drift::kRank, departed_rank_->alarm);
    incidents_.latest()->Blame(departed_rank_->rank);
    departed_rank_.reset();
  }
  if (non_finite_rank_ && non_finite_rank_->step <= step_) non_finite_rank_.reset();
  if (following_) FollowIncidents(point);
}

void Monitor::ObserveLoss(const Point& point, const Onset& here) {
  const drift::ChangeLog::Effect effect =
      changes_.Observe(point, loss_.loss().level(), loss_.loss().sigma());
  if (effect.units) {
    loss_ = {};
    grad_norm_ = update_norm_ = {};
    quiet_jitter_.reset();
    for (Incident& incident : incidents_.items()) {
      if (!incident.over()) incident.Rescale(*effect.units);
    }
  } else if (effect.noise_factor) {
    loss_.Excuse(*effect.noise_factor);
  } else if (effect.fall) {
    loss_.ExpectFall();
  }
  if (fault_step_ && point.step >= *fault_step_) {
    loss_.EndExcuse();
    fault_step_.reset();
  }
  if (effect.held) return;

  const bool coarse =
      point.step - kFineStride > here.safe_step || point.Get(v1::COLUMN_STEPS_AVERAGED, 1) > 1;
  const drift::LossWatch::Alarms& alarms = loss_.Observe(point.loss(), here, coarse);
  if (alarms.rise) {
    const Incident* latest = incidents_.latest();
    const bool abrupt = alarms.rise->shape == drift::Shape::kJump &&
                        (latest == nullptr || !latest->StillWrecked(*alarms.rise));
    IncidentFor(drift::kLoss, alarms.rise->onset, abrupt).Add(*alarms.rise, rows_);
  }
  if (alarms.noise && !quiet_jitter_) quiet_jitter_ = alarms.noise->before;
  Raise(drift::kNoise, alarms.noise);
  if (quiet_jitter_ && loss_.loss().jitter() < kQuietFactor * *quiet_jitter_) quiet_jitter_.reset();
}

void Monitor::ObserveNonFinite(bool skipped, const Onset& here) {
  if (non_finite_rows_ == 0) non_finite_onset_ = here;
  if (non_finite_rows_ == kRoutineNonFiniteRows) return;
  ++non_finite_rows_;
  if (skipped && non_finite_rows_ < kRoutineNonFiniteRows) return;
  Incident& incident = IncidentFor(drift::kNonFinite, non_finite_onset_, false);
  incident.Add(drift::kNonFinite, {non_finite_onset_, 0, 0}, rows_);
  if (non_finite_rank_ && non_finite_rank_->step == step_) incident.Blame(non_finite_rank_->rank);
}

void Monitor::ObserveNorms(const Point& point, const Onset& here) {
  if (const double norm = point.Get(v1::COLUMN_GRAD_NORM); Positive(norm)) {
    Raise(drift::kGradNorm, grad_norm_.Observe(norm, 1, here));
  }
  // Updates follow the learning rate by design.
  const double lr = point.Get(v1::COLUMN_LR, 1);
  if (const double norm = point.Get(v1::COLUMN_UPDATE_NORM); Positive(norm) && Positive(lr)) {
    Raise(drift::kUpdateNorm, update_norm_.Observe(norm, lr, here));
  }
}

void Monitor::ObserveRanks(int64_t step, std::span<const RankLoss> losses) {
  if (const std::optional<Alarm> alarm = ranks_.Observe(step, losses)) {
    departed_rank_ = {step, ranks_.suspect(), *alarm};
  }
  const auto unusable = [](const RankLoss& one) { return !Usable(one.loss); };
  if (!non_finite_rank_ && losses.size() > 1 && std::ranges::count_if(losses, unusable) == 1) {
    non_finite_rank_ = {step, std::ranges::find_if(losses, unusable)->rank, {}};
  }
}

[[gnu::cold, gnu::noinline]] Incident& Monitor::IncidentFor(drift::Signal signal,
                                                            const Onset& onset, bool abrupt) {
  following_ = true;
  Incident* latest = incidents_.latest();
  if (latest != nullptr && latest->Covers(signal, abrupt, rows_)) return *latest;
  return incidents_.Append(Incident(++events_, onset, step_), [](const Incident& old) {
    return old.outcome() == v1::OUTCOME_RECOVERED;
  });
}

void Monitor::Raise(drift::Signal signal, const std::optional<Alarm>& alarm) {
  if (alarm) IncidentFor(signal, alarm->onset, false).Add(signal, *alarm, rows_);
}

[[gnu::noinline]] void Monitor::FollowIncidents(const Point& point) {
  drift::Reading reading = {
      .step = point.step,
      .values = {point.loss(), non_finite_rows_ > 0 ? 1.0 : 0.0, loss_.loss().jitter(),
                 point.Get(v1::COLUMN_GRAD_NORM), point.Get(v1::COLUMN_UPDATE_NORM), skips_.share(),
                 ranks_.gap()},
      .typical_loss = loss_.loss().typical(),
      .start = loss_.loss().start(),
      .noise = loss_.loss().sigma()};
  if (non_finite_rows_ > 0) reading.active |= Only(drift::kNonFinite);
  if (quiet_jitter_) reading.active |= Only(drift::kNoise);
  if (grad_norm_.active()) reading.active |= Only(drift::kGradNorm);
  if (update_norm_.active()) reading.active |= Only(drift::kUpdateNorm);
  if (skips_.active()) reading.active |= Only(drift::kSkips);
  if (ranks_.active()) reading.active |= Only(drift::kRank);

  following_ = false;
  for (Incident& incident : incidents_.items()) {
    if (incident.over()) continue;
    incident.Follow(reading, &incident == incidents_.latest());
    if (incident.TakeNews()) ++revision_;
    if (incident.over()) loss_.Settle(true);
    following_ |= !incident.over();
  }
}

void Monitor::Resume(int64_t step, const Snapshot& history) {
  fault_step_.reset();
  for (Incident& incident : incidents_.items()) {
    if (!incident.Resume(step, step_)) continue;
    if (incident.TakeNews()) ++revision_;
    if (!fault_step_) fault_step_ = incident.onset_step();
  }
  if (fault_step_) ++rollbacks_;

  const std::optional<drift::OldCurve> old_curve = drift::OldCurveAt(
      history.blocks(), step, fault_step_.value_or(std::numeric_limits<int64_t>::max()));
  changes_.Resume(step, step_, old_curve);
  if (old_curve) {
    loss_.Rewind(old_curve->level, old_curve->jitter);
  } else {
    loss_ = {};
  }
  grad_norm_ = update_norm_ = {};
  skips_ = {};
  ranks_ = {};
  departed_rank_.reset();
  non_finite_rows_ = 0;
  if (fault_step_) quiet_jitter_.reset();
  step_ = std::min(step_, step - 1);
}

void Monitor::NoteMove(int64_t step) { changes_.NoteMove(step); }

v1::Drift Monitor::Describe() const {
  v1::Drift drift;
  for (const Incident& incident : incidents_.items()) *drift.add_events() = incident.Describe();
  changes_.Describe(drift);
  drift.set_rollbacks(rollbacks_);
  return drift;
}

}  // namespace optatlas
