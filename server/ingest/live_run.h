#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "optatlas/v1/stream.pb.h"
#include "server/ingest/run_auditor.h"

namespace optatlas {

// A run in the recorder's memory. It takes each writer's records exactly once, into the log and
// the windows. Its writes join the open transaction; if that fails, the object must be discarded.
class LiveRun {
 public:
  static absl::StatusOr<std::unique_ptr<LiveRun>> Load(Database& database, RunKey key);

  const StoredRun& stored() const { return stored_; }

  // Rebuilds the windows a slice at a time, so that a long log holds up no other run. True once
  // they are ready, as they must be for Open, Accept and Close.
  absl::StatusOr<bool> Wake();
  // Null unless they are ready.
  const FoldedRun* folded() const;
  // Saves the windows if rebuilding them would take long, and frees them.
  absl::Status Sleep();

  // Registers the writer if it is new. The pointer lasts as long as this object.
  absl::StatusOr<v1::Writer*> Open(const v1::Open& open, absl::Time now);

  // Takes the records of `request` that are new, and sets `rejection` if any is bad.
  absl::Status Accept(v1::Writer& writer, const v1::StreamRequest& request, absl::Time now,
                      std::string& rejection);
  absl::Status Close(v1::Writer& writer, const v1::StreamRequest& request, absl::Time now);

  bool WaitsForRanks() const { return folded() != nullptr && folded_->sealer().WaitingSteps(); }
  // Seals the steps that have waited for a rank for longer than `wait`.
  absl::Status SealOverdue(absl::Time now, absl::Duration wait);

  // The head is stored again after any use of this.
  RunAuditor& auditor() { return auditor_; }

  // Writes what has changed.
  absl::Status Flush();

  // Whether, since the last call, something happened that calls for a diagnosis at once.
  bool TakeUrgency() { return std::exchange(urgent_, false); }

 private:
  LiveRun(Database& database, StoredRun stored)
      : database_(database), stored_(std::move(stored)), auditor_(database, stored_) {}

  uint64_t AttemptOf(const v1::Open& open, absl::Time now) const;
  absl::Status TakePoints(v1::Writer& writer, const v1::Batch& batch, uint64_t repeats);
  absl::Status TakeMark(const Origin& origin, const v1::Mark& mark, absl::Time now);
  absl::Status TakeSettings(const Origin& origin, const v1::RunSettings& settings);
  absl::Status Seal(int64_t step, absl::Time now);
  void Append(const storage::Span& entry);
  void Reject(uint64_t records);
  absl::Status NoteArrival(const v1::Writer& writer, absl::Time now);
  absl::Status NoteProgress(absl::Time now);

  Database& database_;
  StoredRun stored_;
  RunAuditor auditor_;
  std::optional<FoldedRun> folded_;
  std::optional<LogAppender> appender_;  // Present once the windows are ready.
  std::map<std::string, v1::Writer> writers_;
  std::set<const v1::Writer*> changed_writers_;
  bool settings_changed_ = false;
  bool ended_ = false;
  bool urgent_ = false;
  // The newest step that was waiting for a rank at some time, and that time.
  std::optional<std::pair<int64_t, absl::Time>> waiting_since_;
};

}  // namespace optatlas
