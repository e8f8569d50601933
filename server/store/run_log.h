// Each run's append-only log: every entry of every writer, in the order of arrival. All else that
// is known of a run's points is a function of it, so a position in it pins an audit record.
#pragma once

#include <cstdint>
#include <string>

#include "lib/report/run_state.h"
#include "lib/trace/sealer.h"
#include "server/store/chunk.h"
#include "server/store/database.h"

namespace optatlas {

// A run's row number in the database.
using RunKey = int64_t;

// Adds entries to the end of one run's log. Each commit stores them as a loose chunk, and loose
// chunks are packed into a compressed one when enough have gathered.
class LogAppender {
 public:
  static absl::StatusOr<LogAppender> Open(Database& database, RunKey run, uint64_t position);

  EntrySink& sink();

  // Stores what `sink` took, which brings the log to `position`.
  absl::Status Flush(Database& database, uint64_t position);
  // Packs the loose chunks now, as for a run that has ended. Call it after Flush.
  absl::Status Pack(Database& database);

 private:
  LogAppender(RunKey run, uint64_t position) : run_(run), stored_(position), packed_(position) {}

  RunKey run_;
  uint64_t stored_;
  uint64_t packed_;  // Where the loose chunks begin.
  int64_t loose_chunks_ = 0;
  std::unique_ptr<ChunkBuilder> unstored_;
};

// Passes on the entries from position `first` to before `end`, in many short reads. NotFound if
// the log is gone.
absl::Status ScanLog(Database& database, RunKey run, uint64_t first, uint64_t end, EntrySink& sink);

// A run's windows and detectors, as of some position in its log.
class FoldedRun final : public EntrySink, private SealedSink {
 public:
  // The state that this build saved at or before `position`, or else an empty one.
  static absl::StatusOr<FoldedRun> Saved(Database& database, RunKey run, uint64_t position);

  void Add(const Origin& origin, const Point& point) override;
  void Add(const storage::Span& entry) override;

  absl::Status CatchUp(Database& database, RunKey run, uint64_t position) {
    return ScanLog(database, run, position_, position, *this);
  }

  absl::Status Save(Database& database, RunKey run);

  // Whether `entry` is a mark that has been made already: every rank runs the same code.
  bool Repeats(const storage::Span& entry) const;

  uint64_t position() const { return position_; }
  uint64_t unsaved() const { return position_ - saved_position_; }
  const RunState& state() const { return state_; }
  const Sealer& sealer() const { return sealer_; }

 private:
  void BeginAttempt() override { state_.BeginAttempt(); }
  void AddRanks(int64_t step, std::span<const RankLoss> losses) override {
    state_.AddRanks(step, losses);
  }
  void Add(const Point& point) override { state_.Add(point); }

  Sealer sealer_;
  RunState state_;
  uint64_t position_ = 0;
  uint64_t saved_position_ = 0;
};

}  // namespace optatlas
