#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "lib/trace/point.h"
#include "lib/trace/rank_loss.h"
#include "optatlas/storage/storage.pb.h"

namespace optatlas {

// Who logged an entry.
struct Origin {
  int rank = 0;
  int ranks = 1;  // More than `rank`.
  uint64_t attempt = 0;

  bool operator==(const Origin&) const = default;
};

// Takes the one sequence of points that analysis reads.
class SealedSink {
 public:
  virtual ~SealedSink() = default;
  virtual void BeginAttempt() {}
  virtual void AddRanks(int64_t /*step*/, std::span<const RankLoss> /*losses*/) {}
  virtual void Add(const Point& point) = 0;
};

// Turns the points of all writers, in the order of their arrival, into one sequence. It leaves out
// older attempts, and seals each step once, when every rank has passed it. A point that comes
// after that changes nothing.
class Sealer {
 public:
  // With more points waiting than this, the oldest step is sealed without its missing ranks.
  static constexpr size_t kMaxWaiting = 200'000;

  void Add(const Origin& origin, const Point& point, SealedSink& sink);

  // Seals the waiting steps up to `step`. Ranks that have not reached it are no longer waited
  // for, until they catch up.
  void SealThrough(int64_t step, SealedSink& sink);

  uint64_t attempt() const { return attempt_; }
  bool Superseded(const Origin& origin) const { return origin.attempt < attempt_; }

  // The first and the last step that wait for a rank.
  std::optional<std::pair<int64_t, int64_t>> WaitingSteps() const;

  storage::SavedSealer Save() const;
  static Sealer Restore(const storage::SavedSealer& saved);

 private:
  struct Rank {
    int64_t last_step = -1;
    uint32_t rewinds = 0;  // Ranks rewind together, so this tells a slow rank from a resumed one.
    bool lagging = false;
  };
  using PointsByRank = std::map<int, Point>;

  void AddLate(int rank, const Point& point, SealedSink& sink);
  void Restart(SealedSink& sink);
  void Hold(int rank, const Point& point);
  bool HoldsUp(const Rank& rank, int64_t step) const;
  void SealReady(SealedSink& sink);
  void SealFirst(SealedSink& sink);

  uint64_t attempt_ = 0;
  uint32_t rewinds_ = 0;
  int64_t sealed_ = -1;
  std::vector<Rank> ranks_;
  std::map<int64_t, PointsByRank> waiting_;
  PointsByRank latest_;  // Of the step that was last sealed, or last had a late value.
  size_t waiting_points_ = 0;
  size_t slow_rank_ = 0;  // Where to go on looking for a rank that holds up the first step.
};

}  // namespace optatlas
