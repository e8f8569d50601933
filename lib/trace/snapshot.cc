#include "lib/trace/snapshot.h"

#include <algorithm>
#include <utility>

#include "lib/base/branchless.h"

namespace optatlas {
namespace {

// Compacting frees a quarter of the blocks, so that its cost is constant for each point.
constexpr size_t kBlocksAfterCompaction = Snapshot::kMaxBlocks * 3 / 4;

PartialMean MeanOf(double value) { return Usable(value) ? PartialMean{value, 1} : PartialMean{}; }

double Square(double value) { return value * value; }

// A setting that is not a usable number leaves the one before it in force.
double Setting(double value, double before) { return Usable(value) && value >= 0 ? value : before; }

}  // namespace

[[gnu::flatten]] void Snapshot::Append(const Point& point) {
  columns_ |= point.columns();
  last_is_sample_ = Usable(point.loss());
  if (!last_is_sample_) {
    last_ = point;
    if (unusable_rows_++ == 0) first_unusable_step_ = point.step;
    last_unusable_step_ = point.step;
    return;
  }
  if (size_ == kMaxBlocks) Compact();
  blocks_[size_] = BlockOf(point);
  ++size_;
  rows_ += 1;
  samples_.Append(point);
  if (const double now = point.Get(v1::COLUMN_WALL_TIME); Usable(now)) last_wall_time_ = now;
}

Block Snapshot::BlockOf(const Point& point) const {
  static constexpr Block kNone;
  const Block& before = size_ == 0 ? kNone : blocks_[size_ - 1];
  const double loss = point.loss();
  const double change = size_ == 0 ? 0 : loss - before.last_loss;
  const auto step = static_cast<double>(point.step);
  const auto stride = static_cast<double>(point.step - before.last_step);
  const double lr = Setting(point.Get(v1::COLUMN_LR), before.lr);
  const double batch = Setting(point.Get(v1::COLUMN_BATCH_SIZE), before.max_batch);
  const double grad_square = Square(point.Get(v1::COLUMN_GRAD_NORM));
  const double descent = stride * lr * grad_square;

  double examples = point.Get(v1::COLUMN_EXAMPLES);
  if (!Usable(examples)) {
    examples = std::isnan(before.examples) ? step * batch
                                           : before.examples + (batch > 0 ? stride * batch : 0);
  }
  double seconds = before.seconds;
  if (const double now = point.Get(v1::COLUMN_WALL_TIME); Usable(now)) {
    seconds = std::fmax(seconds, 0) + std::fmax(now - last_wall_time_, 0);
  }
  return {
      .first_step = point.step,
      .last_step = point.step,
      .rows = 1,
      .step = step,
      .loss = loss,
      .last_loss = loss,
      .min_loss = loss,
      .max_loss = loss,
      .rise = PositivePart(change),
      .fall = PositivePart(-change),
      .squared_changes = Square(change),
      .lr = lr,
      .min_lr = lr,
      .max_lr = lr,
      .min_batch = batch,
      .max_batch = batch,
      .cumulative_lr = std::isnan(before.cumulative_lr)
                           ? step * lr
                           : before.cumulative_lr + stride * (before.lr + lr) / 2,
      .examples = examples,
      .seconds = seconds,
      .descent = size_ > 0 && Usable(descent) ? descent : 0,
      .grad_square = MeanOf(grad_square),
      .grad_variance = MeanOf(point.Get(v1::COLUMN_GRAD_VARIANCE)),
      .update_square = MeanOf(Square(point.Get(v1::COLUMN_UPDATE_NORM))),
  };
}

// Neighbours merge while their width w satisfies w * resolution <= min(sqrt(d n), 16 age), with n
// the rows in all, age the rows after them and d the rows to the nearer end. The square root makes
// the number of blocks independent of n; the second bound keeps every recent stretch resolved.
// Both only grow as the run does, so no merge is regretted later.
[[gnu::noinline, gnu::flatten]] void Snapshot::Compact() {
  while (true) {
    const size_t older = size_ - kRecentPoints;
    size_t kept = 0;
    double rows_before = 0;
    for (size_t i = 1; i < older; ++i) {
      const double width = blocks_[kept].rows + blocks_[i].rows;
      const double age = rows_ - rows_before - width;
      const double scaled = width * resolution_;
      if (scaled <= 16 * age && scaled * scaled <= std::min(age, rows_before) * rows_) {
        blocks_[kept].Absorb(blocks_[i]);
      } else {
        rows_before += blocks_[kept].rows;
        if (++kept != i) blocks_[kept] = blocks_[i];
      }
    }
    std::copy(blocks_.data() + older, blocks_.data() + size_, blocks_.data() + kept + 1);
    size_ = kept + 1 + kRecentPoints;
    if (size_ <= kBlocksAfterCompaction) return;
    resolution_ *= 0.95;
  }
}

void Snapshot::AddEvaluation(const Point& point) {
  columns_ |= point.columns() & kEvaluationColumns;
  const Evaluation* latest = evaluations_.latest();
  if (latest != nullptr && point.step < latest->step) return;
  if (latest == nullptr || point.step > latest->step) evaluations_.Append({.step = point.step});
  Evaluation& evaluation = *evaluations_.latest();
  evaluation.eval_loss = point.Get(v1::COLUMN_EVAL_LOSS, evaluation.eval_loss);
  evaluation.objective = point.Get(v1::COLUMN_OBJECTIVE, evaluation.objective);
}

void Snapshot::Rewind(int64_t step) {
  if (std::exchange(last_is_sample_, false)) last_ = samples().back();
  for (; size_ > 0 && blocks_[size_ - 1].last_step >= step; --size_) {
    rows_ -= blocks_[size_ - 1].rows;
  }
  samples_.Rewind(step);
  evaluations_.Rewind(step);
  last_wall_time_ = kNaN;

  if (first_unusable_step_ >= step) unusable_rows_ = 0;
  if (last_unusable_step_ >= step) {
    // Only the ends of the unusable stretch are known, so fall back on its first point.
    unusable_rows_ = std::min<int64_t>(unusable_rows_, 1);
    last_unusable_step_ = first_unusable_step_;
  }

  if (last_.step < step) return;
  last_ = Point();
  if (size_ == 0) return;
  const Block& block = blocks_[size_ - 1];
  last_ = Point(block.last_step, {{v1::COLUMN_LOSS, block.last_loss}});
  if (!std::isnan(block.lr)) last_.Set(v1::COLUMN_LR, block.lr);
  if (!std::isnan(block.max_batch)) last_.Set(v1::COLUMN_BATCH_SIZE, block.max_batch);
}

}  // namespace optatlas
