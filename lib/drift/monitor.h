#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "lib/drift/change_log.h"
#include "lib/drift/incident.h"
#include "lib/drift/loss_watch.h"
#include "lib/drift/recent.h"
#include "lib/drift/step_watches.h"
#include "lib/trace/rank_loss.h"
#include "lib/trace/snapshot.h"
#include "optatlas/v1/drift.pb.h"

namespace optatlas {

// Watches a run's training points for trouble, in constant time and space for each.
class Monitor {
 public:
  // This many incidents are kept. Beyond that, the oldest that recovered is forgotten.
  static constexpr size_t kMaxIncidents = 24;

  // Takes the next training point. Its lr and batch size are filled in if they were ever logged.
  void Observe(const Point& point);

  // Takes each rank's own loss, in rank order, before the point that they merge into.
  void ObserveRanks(int64_t step, std::span<const RankLoss> losses);

  // The next point will be at `step`, in a new attempt. `history` still holds the old attempt.
  void Resume(int64_t step, const Snapshot& history);

  // The trainer applied a move on purpose after `step`.
  void NoteMove(int64_t step);

  // Grows whenever an event is raised, or its kind, severity or outcome changes.
  uint64_t revision() const { return revision_; }

  v1::Drift Describe() const;

 private:
  // The ranks run a step ahead of the points, so what they show waits for its point.
  struct RankFinding {
    int64_t step = 0;
    int rank = 0;
    drift::Alarm alarm;
  };

  void ObserveLoss(const Point& point, const drift::Onset& here);
  void ObserveNonFinite(bool skipped, const drift::Onset& here);
  void ObserveNorms(const Point& point, const drift::Onset& here);
  // The incident that an alarm belongs to, which may be a new one.
  drift::Incident& IncidentFor(drift::Signal signal, const drift::Onset& onset, bool abrupt);
  void Raise(drift::Signal signal, const std::optional<drift::Alarm>& alarm);
  void FollowIncidents(const Point& point);

  drift::ChangeLog changes_;
  drift::LossWatch loss_;
  drift::NormWatch grad_norm_;
  drift::NormWatch update_norm_;
  drift::SkipWatch skips_;
  drift::RankWatch ranks_;

  int64_t rows_ = 0;
  int64_t step_ = -1;  // Of the latest point.
  std::optional<RankFinding> departed_rank_;
  std::optional<RankFinding> non_finite_rank_;
  int non_finite_rows_ = 0;  // In succession, up to a limit.
  drift::Onset non_finite_onset_;
  std::optional<double> quiet_jitter_;  // From before the noise grew, until it is back.
  std::optional<int64_t> fault_step_;   // The onset of what was rolled back, until it is reached.

  drift::Recent<drift::Incident, kMaxIncidents> incidents_;
  bool following_ = false;  // Whether any incident is not over.
  uint64_t events_ = 0;
  int rollbacks_ = 0;
  uint64_t revision_ = 0;
};

static_assert(std::is_trivially_copyable_v<Monitor>, "it is cached as its bytes");
static_assert(sizeof(Monitor) <= size_t{16} * 1024, "it is copied for every batch");

}  // namespace optatlas
