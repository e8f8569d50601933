#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "lib/trace/rank_loss.h"
#include "lib/trace/snapshot.h"
#include "optatlas/v1/drift.pb.h"

namespace optatlas {

// Watches a run's training points for trouble, in constant time and space for each.
class Monitor {
 public:
  // Takes the next training point. Its lr and batch size are filled in if they were ever logged.
  // `history` holds the points before it.
  void Observe(const Point& point, const Snapshot& history);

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
  uint64_t revision_ = 0;
};

static_assert(std::is_trivially_copyable_v<Monitor>, "it is cached as its bytes");
static_assert(sizeof(Monitor) <= size_t{16} * 1024, "it is copied for every batch");

}  // namespace optatlas
