#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "lib/drift/monitor.h"
#include "lib/trace/run_view.h"

namespace optatlas {

// A run as analysis knows it, built up from its points, marks and settings in order. Files, the
// server, replay and solvers in process all go through here, so they agree. Not thread-safe.
//
//   RunState run;
//   for (...) run.Add(Point(step, {{v1::COLUMN_LOSS, loss}}));
//   absl::StatusOr<v1::Report> report = MakeReport(run.View());
class RunState {
 public:
  // The newest this many marks are kept.
  static constexpr size_t kMaxMarks = 256;

  // A repeat of the last training step updates that point, and an earlier one is a resume. A point
  // without a loss is neither. The step is not negative.
  void Add(const Point& point);

  // Each rank's own loss at `step`. Call it before adding the point that they merge into.
  void AddRanks(int64_t step, std::span<const RankLoss> losses);

  // The next training point begins a new attempt, even if its step does not go back.
  void BeginAttempt() { core_->new_attempt = true; }
  bool attempt_has_points() const { return last() != nullptr && !core_->new_attempt; }

  void Add(const v1::Mark& mark);
  void Update(const v1::RunSettings& settings);

  RunView View() const;

  // These cost far less than a view. The revision changes whenever the events do.
  uint64_t DriftRevision() const { return CurrentMonitor().revision(); }
  v1::Drift Drift() const { return CurrentMonitor().Describe(); }
  const v1::RunSettings& settings() const { return settings_; }
  const std::vector<v1::Mark>& marks() const { return marks_; }
  int64_t points() const { return core_->snapshot.points() + (last() != nullptr ? 1 : 0); }
  // The latest training point. Null if there is none.
  const Point* last() const { return core_->open.columns() != 0 ? &core_->open : nullptr; }

  // The windows and detectors as bytes that only the same build can restore.
  absl::string_view Bytes() const;
  absl::Status Restore(absl::string_view bytes, const v1::RunSettings& settings,
                       std::vector<v1::Mark> marks);

 private:
  struct Core {
    Snapshot snapshot;
    Monitor monitor;
    Point open;   // The latest training point, which a repeat of its step may still update.
    Point early;  // Values that came ahead of their step's loss.
    bool new_attempt = false;
  };

  void AddWithoutLoss(const Point& point);
  void CloseOpenPoint();
  Monitor CurrentMonitor() const;

  std::unique_ptr<Core> core_ = std::make_unique<Core>();
  v1::RunSettings settings_;
  std::vector<v1::Mark> marks_;
};

}  // namespace optatlas
