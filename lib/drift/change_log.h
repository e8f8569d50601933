#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lib/drift/recent.h"
#include "lib/trace/block.h"
#include "lib/trace/point.h"
#include "optatlas/v1/drift.pb.h"

namespace optatlas::drift {

// The loss of an earlier attempt around the step at which a run resumes.
struct OldCurve {
  double level = 0;       // At that step.
  double jitter = 0;      // The mean absolute change from row to row.
  double ahead = 0;       // The mean over the rows that a new attempt is first compared on.
  bool overlaps = false;  // Whether the old attempt got that far. If not, `ahead` is the level.
  double error = 0;       // How far that may be off, besides noise.
};

// From the blocks before `bad_step`. Absent if none lies before `step`.
std::optional<OldCurve> OldCurveAt(std::span<const Block> blocks, int64_t step, int64_t bad_step);

// Notices and lists what was changed on purpose: jumps of the learning rate, batch sizes, moves
// and resumes.
class ChangeLog {
 public:
  static constexpr size_t kCapacity = 16;

  // What a point means for the detectors.
  struct Effect {
    // The batch size is unusual, and it is not yet known what that did to the loss.
    bool held = false;
    // The loss should fall for a planned reason.
    bool fall = false;
    // The loss may rise for a planned reason, and its noise grow by this factor.
    std::optional<double> noise_factor;
    // The loss is from now on logged at this many times its former scale.
    std::optional<double> units;
  };

  // `level` and `noise` describe the loss before this point.
  Effect Observe(const Point& point, double level, double noise);

  void NoteMove(int64_t step);
  void Resume(int64_t step, int64_t reached, const std::optional<OldCurve>& old_curve);

  void Describe(v1::Drift& drift) const;

 private:
  enum class Rejoin : uint8_t { kUnknown, kNoCurve, kAtOnce, kLater, kAbove, kBelow };

  struct Entry {
    v1::ChangeKind kind = v1::CHANGE_UNSPECIFIED;
    Rejoin rejoin = Rejoin::kUnknown;
    int64_t step = 0;
    int64_t other_step = 0;  // For a resume, where the old attempt had got to.
    int64_t rejoin_step = 0;
    double before = kNaN;
    double after = kNaN;
    double factor = 1;  // Of a change of units.
  };

  static std::string Text(const Entry& entry);
  Entry& Append(const Entry& entry);
  Entry* LatestResume();
  void ObserveLr(int64_t step, double lr, Effect& effect);
  void ObserveBatch(const Point& point, double level, double noise, Effect& effect);
  void CompareWithOldCurve(int64_t step, double loss);

  Recent<Entry, kCapacity> entries_;
  std::optional<int64_t> move_step_;

  double lr_ = kNaN;
  double lr_change_ = kNaN;  // At the last row. NaN until there is one to compare with.
  double lr_stair_ = 0;      // The last change that was too slight to list.
  double lowest_lr_ = kNaN;  // Since the loss was last excused for a rise.

  double batch_ = kNaN;
  int64_t held_step_ = 0;
  int held_rows_ = 0;
  double held_batch_ = 0;  // Sums over the held rows.
  double held_loss_ = 0;

  std::optional<OldCurve> old_curve_;  // Set until the new attempt has rejoined it.
  int64_t window_step_ = 0;
  int window_rows_ = 0;
  double window_loss_ = 0;
};

}  // namespace optatlas::drift
