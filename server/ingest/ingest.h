#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "server/ingest/live_run.h"
#include "server/ingest/peer.h"
#include "server/metrics.h"
#include "server/options.h"

namespace optatlas {

// A run as of a position in its log.
struct PinnedRun {
  uint64_t position = 0;
  RunView view;
};

// Everything that changes the database: streams, the runs they feed, and the passing of time. For
// one thread, which works in rounds: it begins a transaction, calls what it likes here, calls
// Flush, commits, and calls Publish, or Abandon if the commit failed. Peers hear nothing before.
class Ingest {
 public:
  // Asks for a background diagnosis.
  using Schedule = std::function<void(RunKey run, bool urgent)>;

  Ingest(Store& store, const ServerOptions& options, Metrics& metrics, Schedule schedule,
         absl::Time now);

  // Handles what `peer` has sent.
  void Serve(const std::shared_ptr<Peer>& peer, absl::Time now);
  // Streams that wait for a run's windows, and need another round soon.
  std::vector<std::shared_ptr<Peer>> TakeWaiting() { return std::exchange(waiting_, {}); }

  // Seals overdue steps, marks stalled runs, frees idle ones, and applies the retention.
  absl::Status Tick(absl::Time now);

  absl::StatusOr<uint64_t> NoteServed(const Diagnosis& diagnosis, absl::Time now);
  absl::Status Conclude(const Diagnosis& diagnosis, absl::Time now);
  // Returns the id of the audit record.
  absl::StatusOr<uint64_t> Delete(RunKey key, absl::string_view cause, absl::Time now);
  // Saves the windows of every run, for a quick restart.
  absl::Status SleepAll();

  absl::Status Flush();
  void Publish(absl::Time now);
  // Ends every stream with `status`, and forgets all that is not in the database.
  void Abandon(const absl::Status& status);

  // Between rounds only. Null if the run's windows are not in memory.
  std::optional<PinnedRun> View(RunKey key) const;

 private:
  struct Session {
    std::shared_ptr<Peer> peer;
    Peer::Mail mail;  // Taken, and not handled yet.
    RunKey run = 0;
    v1::Writer* writer = nullptr;

    // For after the commit.
    std::vector<v1::StreamResponse> replies;
    bool catching_up = false;  // It is owed the stored notices after `notices_after`.
    uint64_t notices_after = 0;
    bool owes_ack = false;
    absl::Time next_ack;
    std::string rejection;
    std::optional<absl::Status> end;
  };
  struct Resident {
    std::unique_ptr<LiveRun> run;
    std::set<Session*> sessions;
    absl::Time used;
  };

  absl::StatusOr<Resident*> Touch(RunKey key);
  absl::Status Advance(Session& session, absl::Time now);
  absl::StatusOr<RunKey> FindOrCreate(const v1::Open& open, absl::Time now);
  absl::Status Handle(Session& session, LiveRun& run, const v1::StreamRequest& request,
                      absl::Time now);
  absl::Status Greet(Session& session, LiveRun& run, const v1::Open& open, absl::Time now);
  void End(Session& session, absl::Status status);
  static void Queue(Session& session, const StoredRun& run, const v1::Notice& notice);
  void Reply(Session& session, absl::Time now);
  absl::Status Sweep(absl::Time now);

  Store& store_;
  Database& database_;
  const ServerOptions& options_;
  Metrics& metrics_;
  Schedule schedule_;
  absl::Time started_;
  absl::Time swept_ = absl::InfinitePast();

  std::map<const Peer*, Session> sessions_;
  std::map<RunKey, Resident> residents_;
  std::vector<std::shared_ptr<Peer>> waiting_;
  // In this round.
  std::set<Session*> touched_sessions_;
  std::set<RunKey> touched_runs_;
  uint64_t records_ = 0;
};

}  // namespace optatlas
