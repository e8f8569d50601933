#include "client/readers/step_clock.h"

#include <algorithm>
#include <limits>

#include "absl/numeric/int128.h"

namespace optatlas {
namespace {

int64_t Clamped(absl::int128 step) {
  return static_cast<int64_t>(
      std::clamp<absl::int128>(step, 0, std::numeric_limits<int64_t>::max()));
}

}  // namespace

void StepClock::Shift(int64_t epochs, int64_t length) {
  epoch_length_ = length;
  offset_ = Clamped(offset_ + absl::int128(epochs) * length);
}

std::optional<int64_t> StepClock::Advance(const Reading& now) {
  from_epoch_zero_ |= now.epoch == 0;
  if (!last_) {
    if (counter_ == Counter::kBatchOfEpoch) Shift(now.epoch.value_or(1) - 1, now.total);
    last_ = now;
    return StepOf(now.count);
  }
  Reading& last = *last_;
  if (!now.epoch && !last.epoch && counter_ == Counter::kNamed) {  // As in most logs.
    last.count = now.count;
    last.total = now.total;
    return StepOf(now.count);
  }
  const int64_t epochs = now.epoch && last.epoch ? *now.epoch - *last.epoch : 0;
  // Without a total, the last count stands for the epoch's length; one more if counts start at 0.
  const int64_t length =
      last.total > 0 ? last.total : Clamped(absl::int128(last.count) + (now.count == 0 ? 1 : 0));
  const bool nearly_full = last.total > 0 && last.count >= last.total - last.total / 10;
  if (epochs > 0 && (now.count <= last.count || counter_ == Counter::kBatchOfEpoch)) {
    Shift(epochs, length);
  } else if (epochs > 0) {
    spans_epochs_ = true;
  } else if (epochs < 0) {
    Shift(epochs, epoch_length_);
  } else if (counter_ == Counter::kBar && nearly_full) {
    // A bar is emptied, with the old loss still beside it, before it gets the new epoch's name.
    if (now.epoch && (now.total != last.total || now.count == 0)) return std::nullopt;
    if (now.count < last.count && !last.epoch) Shift(1, length);
  }
  last_ = now;
  return StepOf(now.count);
}

int64_t StepClock::StepOf(int64_t count) const { return Clamped(absl::int128(offset_) + count); }

int64_t StepClock::planned_steps() const {
  if (!last_) return 0;
  if (epoch_length_ == 0) return !last_->epoch || spans_epochs_ ? last_->total : 0;
  if (!last_->epoch || last_->epochs == 0) return 0;
  // "Epoch 0/9" and "epoch 0/10" both occur, so the end of a run from epoch 0 is not known.
  if (from_epoch_zero_) return 0;
  return Clamped(offset_ + (absl::int128(last_->epochs) - *last_->epoch + 1) * epoch_length_);
}

}  // namespace optatlas
