#include "lib/drift/change_log.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "lib/trace/snapshot.h"

namespace optatlas::drift {
namespace {

// A setting has changed once it differs by this factor. Less hardly shows in the loss.
constexpr double kChangeFactor = 1.25;
// A new batch size must hold for this many rows, unlike the short batch that ends an epoch.
constexpr int kHeldRows = 5;
// A resumed run is compared with its old curve on means of this many rows.
constexpr int kResumeRows = 16;

bool Differ(double a, double b) { return a > kChangeFactor * b || b > kChangeFactor * a; }

// The first blocks, or with `from_end` the last, that hold kResumeRows rows.
std::span<const Block> Window(std::span<const Block> blocks, bool from_end) {
  size_t count = 0;
  for (double rows = 0; count < blocks.size() && rows < kResumeRows; ++count) {
    rows += blocks[from_end ? blocks.size() - 1 - count : count].rows;
  }
  return from_end ? blocks.last(count) : blocks.first(count);
}

}  // namespace

std::optional<OldCurve> OldCurveAt(std::span<const Block> blocks, int64_t step, int64_t bad_step) {
  const std::span<const Block> earlier = Between(blocks, 0, step - 1);
  if (earlier.empty()) return std::nullopt;
  const std::span<const Block> last = Window(earlier, true);
  const Block before = Merge(last);
  OldCurve curve = {.level = before.loss,
                    .jitter = (before.rise + before.fall) / before.rows,
                    .ahead = before.loss};

  // The curve's fall over one window bounds what is lost by comparing at slightly other steps.
  const std::span<const Block> older = Window(earlier.first(earlier.size() - last.size()), true);
  curve.error =
      older.empty() ? before.max_loss - before.min_loss : std::abs(Merge(older).loss - before.loss);
  const std::span<const Block> next = Window(Between(blocks, step, bad_step - 1), false);
  if (TotalRows(next) >= kResumeRows) {
    curve.ahead = Merge(next).loss;
    curve.overlaps = true;
    if (TotalRows(next) == kResumeRows && next.front().rows == 1) curve.error = 0;
  }
  return curve;
}

ChangeLog::Effect ChangeLog::Observe(const Point& point, double level, double noise) {
  Effect effect;
  if (move_step_ && point.step > *move_step_) {
    move_step_.reset();
    effect.noise_factor = 1;
  }
  if (const double lr = point.Get(v1::COLUMN_LR); lr == lr_) {
    lr_change_ = 0;
  } else if (lr >= 0 && lr < kUsableBelow) {
    ObserveLr(point.step, lr, effect);
  }
  if (!Usable(point.loss())) return effect;
  ObserveBatch(point, level, noise, effect);
  if (old_curve_ && !effect.held && !effect.units) CompareWithOldCurve(point.step, point.loss());
  return effect;
}

void ChangeLog::ObserveLr(int64_t step, double lr, Effect& effect) {
  // A ramp from or to zero has large ratios too, but its increments are alike.
  const double change = std::abs(lr - lr_);
  // So are the stairs of a smooth schedule that is logged to a few decimals.
  const bool stair = std::abs(change - lr_stair_) < 0.01 * change;
  if (Differ(lr, lr_) && change > 3 * lr_change_ && !stair) {
    Append({.kind = v1::CHANGE_LR, .step = step, .before = lr_, .after = lr});
    effect.fall = lr < lr_;
  } else if (change > 0) {
    lr_stair_ = change;
  }
  lr_change_ = change;
  lr_ = lr;
  if (lr > kChangeFactor * lowest_lr_) {
    effect.noise_factor = 1;
    lowest_lr_ = lr;
  } else if (!(lr >= lowest_lr_)) {
    lowest_lr_ = lr;
  }
}

void ChangeLog::ObserveBatch(const Point& point, double level, double noise, Effect& effect) {
  const double batch = point.Get(v1::COLUMN_BATCH_SIZE);
  if (batch != batch_) {  // Nearly every row repeats it, and skips these checks.
    if (!Usable(batch) || batch < 1e-100) return;
    if (std::isnan(batch_)) batch_ = batch;
  }
  if (batch == batch_ || !Differ(batch, batch_)) {
    held_rows_ = 0;
    return;
  }
  if (held_rows_++ == 0) {
    held_step_ = point.step;
    held_batch_ = held_loss_ = 0;
  }
  held_batch_ += batch;
  held_loss_ += point.loss();
  effect.held = held_rows_ < kHeldRows;
  if (effect.held) return;

  held_rows_ = 0;
  Entry entry = {.kind = v1::CHANGE_BATCH_SIZE,
                 .step = held_step_,
                 .before = batch_,
                 .after = held_batch_ / kHeldRows};
  if (!Differ(entry.after, batch_)) return;  // It only varies from step to step.
  batch_ = entry.after;
  const double ratio = entry.after / entry.before;
  const double noise_factor = std::sqrt(std::max(1.0, 1 / ratio));
  if (ratio < 1) effect.noise_factor = noise_factor;
  effect.fall |= ratio > 1;

  const double loss = held_loss_ / kHeldRows;
  const double error = 3 * noise * noise_factor / std::sqrt(kHeldRows);
  for (const double factor : {ratio, 1 / ratio}) {
    const double miss = std::abs(loss / factor - level);
    if (miss < error + 0.05 * std::abs(level) && std::abs(loss - level) > error + miss) {
      entry.kind = v1::CHANGE_UNITS;
      effect.units = entry.factor = factor;
    }
  }
  if (effect.units && old_curve_) {
    old_curve_->ahead *= entry.factor;
    old_curve_->jitter *= entry.factor;
    old_curve_->error *= entry.factor;
    window_rows_ = 0;
  }
  Append(entry);
}

void ChangeLog::CompareWithOldCurve(int64_t step, double loss) {
  if (window_rows_++ == 0) {
    window_step_ = step;
    window_loss_ = 0;
  }
  window_loss_ += loss;
  if (window_rows_ < kResumeRows) return;
  window_rows_ = 0;
  Entry* resume = LatestResume();
  const double mean = window_loss_ / kResumeRows;
  const double gap = mean - old_curve_->ahead;
  // Four standard errors of a difference of two means, and never less than rounding and a
  // different order of the data can explain.
  const double tolerance = old_curve_->error + 0.002 * std::abs(old_curve_->ahead) +
                           4 * old_curve_->jitter * std::sqrt(2.0 / kResumeRows);
  if (resume != nullptr && resume->rejoin == Rejoin::kUnknown) {
    resume->before = old_curve_->ahead;
    resume->after = mean;
    resume->rejoin = gap > tolerance ? Rejoin::kAbove : Rejoin::kAtOnce;
    if (gap < -tolerance && old_curve_->overlaps) resume->rejoin = Rejoin::kBelow;
  } else if (resume != nullptr && gap <= tolerance / 4) {
    resume->rejoin = Rejoin::kLater;
    resume->rejoin_step = window_step_;
  }
  if (resume == nullptr || resume->rejoin != Rejoin::kAbove) old_curve_.reset();
}

void ChangeLog::NoteMove(int64_t step) {
  move_step_ = step;
  Append({.kind = v1::CHANGE_MOVE, .step = step});
}

void ChangeLog::Resume(int64_t step, int64_t reached, const std::optional<OldCurve>& old_curve) {
  Append({.kind = v1::CHANGE_RESUME,
          .rejoin = old_curve ? Rejoin::kUnknown : Rejoin::kNoCurve,
          .step = step,
          .other_step = reached});
  old_curve_ = old_curve;
  window_rows_ = held_rows_ = 0;
  move_step_.reset();
  // The schedule went back with the run.
  lr_ = lr_change_ = lowest_lr_ = kNaN;
}

ChangeLog::Entry& ChangeLog::Append(const Entry& entry) {
  return entries_.Append(entry, [](const Entry& old) {
    return old.kind == v1::CHANGE_LR || old.kind == v1::CHANGE_BATCH_SIZE;
  });
}

ChangeLog::Entry* ChangeLog::LatestResume() {
  Entry* latest = nullptr;
  for (Entry& entry : entries_.items()) {
    if (entry.kind == v1::CHANGE_RESUME) latest = &entry;
  }
  return latest;
}

std::string ChangeLog::Text(const Entry& entry) {
  const std::string at = absl::StrCat(" at step ", Count(entry.step));
  const auto moved = [&](int digits) {
    return absl::StrCat(entry.after > entry.before ? " rose from " : " fell from ",
                        Number(entry.before, digits), " to ", Number(entry.after, digits), at);
  };
  switch (entry.kind) {
    case v1::CHANGE_LR:
      return absl::StrCat("The learning rate", moved(3), ".");
    case v1::CHANGE_BATCH_SIZE:
      return absl::StrCat("The batch size", moved(9), ".");
    case v1::CHANGE_UNITS:
      return absl::StrCat("The batch size", moved(9), " and the loss jumped by a factor of about ",
                          Number(entry.factor, 3),
                          ": likely a change of units, so check how the loss is averaged.");
    case v1::CHANGE_MOVE:
      return absl::StrCat("The trainer applied a move", at, ".");
    default:
      break;
  }
  const std::string resumed =
      absl::StrCat("The run resumed", at, ", having reached ", Count(entry.other_step));
  const std::string losses =
      absl::StrCat(" (loss ", Number(entry.after), " against ", Number(entry.before), ")");
  switch (entry.rejoin) {
    case Rejoin::kAtOnce:
      return absl::StrCat(resumed, ", and rejoined its old curve.");
    case Rejoin::kLater:
      return absl::StrCat(resumed, ", above its old curve", losses, "; it was back at that level ",
                          Count(entry.rejoin_step - entry.step), " steps later.");
    case Rejoin::kAbove:
      return absl::StrCat(resumed, ", and has not rejoined its old curve", losses,
                          ": check that the optimizer state and the data order were restored.");
    case Rejoin::kBelow:
      return absl::StrCat(resumed, ", below its old curve", losses,
                          ": unless the learning rate was lowered, check for repeated data.");
    case Rejoin::kNoCurve:
      return absl::StrCat(resumed, ", and so started over.");
    default:
      return absl::StrCat(resumed, "; too few points followed to compare it with its old curve.");
  }
}

void ChangeLog::Describe(v1::Drift& drift) const {
  for (const Entry& entry : entries_.items()) {
    v1::Change& change = *drift.add_changes();
    change.set_kind(entry.kind);
    change.set_step(entry.step);
    change.set_text(Text(entry));
    if (std::isnan(entry.after)) continue;
    change.set_before(entry.before);
    change.set_after(entry.after);
    if (entry.kind == v1::CHANGE_RESUME) {
      change.set_rejoined(entry.rejoin == Rejoin::kAtOnce || entry.rejoin == Rejoin::kLater);
    }
  }
}

}  // namespace optatlas::drift
