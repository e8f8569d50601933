#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "lib/trace/block.h"
#include "lib/trace/point.h"
#include "lib/trace/thinned.h"

namespace optatlas {

// Whether a value can enter statistics. One whose square would overflow counts as infinite.
inline constexpr double kUsableBelow = 1e100;
inline bool Usable(double value) { return std::abs(value) < kUsableBelow; }

// Held-out metrics at a step. What was not logged is NaN.
struct Evaluation {
  int64_t step = 0;
  double eval_loss = kNaN;
  double objective = kNaN;
};

// The sliding window over a run, of one size whatever the run's length. It holds the latest
// points as they came and the others in blocks. Blocks are narrow near both ends of the run, where
// the loss moves fastest or matters most, and at their widest about 1/200 of it.
// It depends only on the sequence of calls. Every span is valid until the next change.
class Snapshot {
 public:
  // A run of up to this many points keeps each in a block of its own.
  static constexpr size_t kMaxBlocks = 1000;
  // In any run, at least this many of the latest points do, except just after a rewind.
  static constexpr size_t kRecentPoints = 128;

  // Adds a training point, whose step is beyond every earlier one.
  void Append(const Point& point);

  // Adds the evaluation columns of `point`. One older than the latest evaluation is ignored.
  void AddEvaluation(const Point& point);

  // Drops everything from `step` on, and with it the block that `step` falls in.
  void Rewind(int64_t step);

  // The points with a usable loss, oldest first.
  std::span<const Block> blocks() const { return {blocks_.data(), size_}; }

  // Whole points with a usable loss, evenly spread over the run and ending with the latest.
  std::span<const Point> samples() const { return samples_.items(); }

  std::span<const Evaluation> evaluations() const { return evaluations_.items(); }

  // The latest training point, usable or not. Null if there is none.
  const Point* last() const {
    if (last_is_sample_) return &samples().back();
    return last_.columns() == 0 ? nullptr : &last_;
  }

  // Training points so far, usable or not.
  int64_t points() const { return static_cast<int64_t>(rows_) + unusable_rows_; }

  // Every column that was ever logged.
  ColumnSet columns() const { return columns_; }
  bool Has(v1::Column column) const { return (columns_ & Bit(column)) != 0; }

  // The latest step whose loss was not usable.
  std::optional<int64_t> last_unusable_step() const {
    return unusable_rows_ > 0 ? std::optional(last_unusable_step_) : std::nullopt;
  }

 private:
  Block BlockOf(const Point& point) const;
  void Compact();

  std::array<Block, kMaxBlocks> blocks_;
  size_t size_ = 0;
  double rows_ = 0;
  double resolution_ = 400;  // See Compact(). It only ever falls.

  Thinned<Point, 160> samples_;
  Thinned<Evaluation, 256> evaluations_;
  bool last_is_sample_ = false;  // Otherwise it is `last_`.
  Point last_;
  double last_wall_time_ = kNaN;
  ColumnSet columns_ = 0;

  int64_t unusable_rows_ = 0;
  int64_t first_unusable_step_ = 0;
  int64_t last_unusable_step_ = 0;
};

static_assert(sizeof(Snapshot) < size_t{256} * 1024);
static_assert(std::is_trivially_copyable_v<Snapshot>, "it is cached as its bytes");

}  // namespace optatlas
