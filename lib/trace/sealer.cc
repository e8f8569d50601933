#include "lib/trace/sealer.h"

#include <algorithm>
#include <cmath>

#include "lib/trace/packed_point.h"

namespace optatlas {
namespace {

// Weighted by each rank's batch. A value on which the ranks agree comes through exactly.
double MeanOverRanks(const std::map<int, Point>& points, v1::Column column) {
  double mean = 0, total = 0;
  for (const auto& [rank, point] : points) {
    if (!point.Has(column)) continue;
    double weight = point.Get(v1::COLUMN_RANK_BATCH_SIZE);
    if (!std::isnormal(weight) || weight < 0) weight = 1;
    total += weight;
    const double value = point.Get(column);
    const bool finite = std::isfinite(mean) && std::isfinite(value);
    mean += finite ? (value - mean) * (weight / total) : value;
  }
  return mean;
}

Point MergeRanks(int64_t step, const std::map<int, Point>& points, size_t ranks) {
  ColumnSet columns = 0;
  for (const auto& [rank, point] : points) columns |= point.columns();
  Point merged(step);
  ForEachColumn(columns & ~Bit(v1::COLUMN_RANK_BATCH_SIZE),
                [&](v1::Column column) { merged.Set(column, MeanOverRanks(points, column)); });
  // Hosts' clocks differ, so one of them keeps the time.
  merged.Update(points.begin()->second, Bit(v1::COLUMN_WALL_TIME));
  if (merged.Get(v1::COLUMN_SKIPPED, 0) > 0) merged.Set(v1::COLUMN_SKIPPED, 1);

  if (!merged.Has(v1::COLUMN_BATCH_SIZE) && points.size() == ranks) {
    double batch = 0;
    for (const auto& [rank, point] : points) batch += point.Get(v1::COLUMN_RANK_BATCH_SIZE);
    if (batch > 0) merged.Set(v1::COLUMN_BATCH_SIZE, batch);
  }
  return merged;
}

}  // namespace

void Sealer::Add(const Origin& origin, const Point& point, SealedSink& sink) {
  if (Superseded(origin)) return;
  if (origin.attempt > attempt_ || ranks_.size() != static_cast<size_t>(origin.ranks)) {
    Restart(sink);
    sink.BeginAttempt();
    attempt_ = origin.attempt;
    rewinds_ = 0;
    ranks_.assign(origin.ranks, Rank{});
  }
  if (origin.ranks == 1) return sink.Add(point);

  Rank& rank = ranks_[origin.rank];
  const bool training = point.Has(v1::COLUMN_LOSS);
  if (training) {
    if (point.step < rank.last_step && ++rank.rewinds > rewinds_) {
      Restart(sink);
      rewinds_ = rank.rewinds;
    }
    rank.last_step = point.step;
  }
  if (rank.rewinds < rewinds_) return;

  if (point.step > sealed_) {
    if (training) rank.lagging = false;
    Hold(origin.rank, point);
    SealReady(sink);
  } else if (!training && !rank.lagging) {
    AddLate(origin.rank, point, sink);
  }
}

// An evaluation, or more values for the step that was just sealed. Each rank's share of them is
// merged again with the others', so that the order of arrival does not matter.
void Sealer::AddLate(int rank, const Point& point, SealedSink& sink) {
  if (!latest_.empty() && latest_.begin()->second.step != point.step) latest_.clear();
  latest_.try_emplace(rank, point.step).first->second.Update(point);
  Point merged = MergeRanks(point.step, latest_, ranks_.size());
  merged.Keep(point.columns());
  sink.Add(merged);
}

void Sealer::Restart(SealedSink& sink) {
  while (!waiting_.empty()) SealFirst(sink);
  latest_.clear();
  sealed_ = -1;
}

void Sealer::Hold(int rank, const Point& point) {
  const auto [place, added] = waiting_[point.step].try_emplace(rank, point.step);
  place->second.Update(point);
  waiting_points_ += added ? 1 : 0;
}

bool Sealer::HoldsUp(const Rank& rank, int64_t step) const {
  return !rank.lagging && (rank.rewinds < rewinds_ || rank.last_step < step);
}

void Sealer::SealReady(SealedSink& sink) {
  if (waiting_points_ > kMaxWaiting) return SealThrough(waiting_.begin()->first, sink);
  while (!waiting_.empty()) {
    // Going on from the last slow rank makes the search constant for each point, on average.
    for (size_t tried = 0; tried < ranks_.size(); ++tried, ++slow_rank_) {
      slow_rank_ %= ranks_.size();
      if (HoldsUp(ranks_[slow_rank_], waiting_.begin()->first)) return;
    }
    SealFirst(sink);
  }
}

void Sealer::SealThrough(int64_t step, SealedSink& sink) {
  bool any_reached = false;
  for (const Rank& rank : ranks_) any_reached |= !rank.lagging && !HoldsUp(rank, step);
  for (Rank& rank : ranks_) rank.lagging |= any_reached && HoldsUp(rank, step);
  while (!waiting_.empty() && waiting_.begin()->first <= step) SealFirst(sink);
  SealReady(sink);
}

void Sealer::SealFirst(SealedSink& sink) {
  auto& [step, points] = *waiting_.begin();
  std::vector<RankLoss> losses;
  for (const auto& [rank, point] : points) {
    if (point.Has(v1::COLUMN_LOSS)) losses.push_back({rank, point.loss()});
  }
  if (losses.size() > 1) sink.AddRanks(step, losses);
  sink.Add(MergeRanks(step, points, ranks_.size()));
  waiting_points_ -= points.size();
  // A step that has only been evaluated may still be trained.
  if (!losses.empty()) {
    sealed_ = step;
    latest_ = std::move(points);
  }
  waiting_.erase(waiting_.begin());
}

std::optional<std::pair<int64_t, int64_t>> Sealer::WaitingSteps() const {
  if (waiting_.empty()) return std::nullopt;
  return std::pair(waiting_.begin()->first, waiting_.rbegin()->first);
}

storage::SavedSealer Sealer::Save() const {
  storage::SavedSealer saved;
  saved.set_attempt(attempt_);
  saved.set_rewinds(rewinds_);
  saved.set_sealed(sealed_);
  for (const Rank& rank : ranks_) {
    auto& entry = *saved.add_ranks();
    entry.set_last_step(rank.last_step);
    entry.set_rewinds(rank.rewinds);
    entry.set_lagging(rank.lagging);
  }
  const auto save = [&](const PointsByRank& points) {
    for (const auto& [rank, point] : points) {
      char bytes[kMaxPackedPointSize];
      saved.mutable_waiting()->append(bytes, PackPoint(point, bytes));
      saved.add_waiting_ranks(rank);
    }
  };
  save(latest_);
  for (const auto& [step, points] : waiting_) save(points);
  return saved;
}

Sealer Sealer::Restore(const storage::SavedSealer& saved) {
  Sealer sealer;
  sealer.attempt_ = saved.attempt();
  sealer.rewinds_ = saved.rewinds();
  sealer.sealed_ = saved.sealed();
  for (const auto& rank : saved.ranks()) {
    sealer.ranks_.push_back({rank.last_step(), rank.rewinds(), rank.lagging()});
  }
  absl::string_view bytes = saved.waiting();
  Point point;
  for (int rank : saved.waiting_ranks()) {
    if (!UnpackPoint(bytes, point)) break;
    if (point.step > sealer.sealed_) {
      sealer.Hold(rank, point);
    } else {
      sealer.latest_[rank] = point;
    }
  }
  return sealer;
}

}  // namespace optatlas
