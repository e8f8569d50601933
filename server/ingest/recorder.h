#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "server/ingest/ingest.h"

namespace optatlas {

// The one thread that writes. It commits together all the work that came during the commit before,
// so one sync serves many streams. When a commit fails, it ends every stream and refuses work
// until a trial write succeeds. Thread-safe.
class Recorder {
 public:
  using Work = std::function<absl::Status(Ingest& ingest, absl::Time now)>;

  // The arguments must outlive it. `schedule` is called on the recorder's thread.
  Recorder(Store& store, const ServerOptions& options, Metrics& metrics, Ingest::Schedule schedule);
  ~Recorder() { Stop(); }

  // Commits what has arrived, and ends every stream with Unavailable.
  void Stop();

  // `peer` has mail.
  void Wake(std::shared_ptr<Peer> peer);

  // Returns once `work` is committed, or has failed.
  absl::Status Do(const Work& work);

  // Committed views of those runs whose windows are in memory.
  std::vector<std::optional<PinnedRun>> Views(std::span<const RunKey> runs);

  // Waits until the audit log goes beyond the record `id`, or for `timeout`. Returns the last id,
  // or Unavailable once the recorder has stopped.
  absl::StatusOr<uint64_t> AwaitAudit(uint64_t id, absl::Duration timeout);

  // Why writes are refused, if they are.
  absl::Status health() const;
  // `listener` must not call the recorder.
  void OnHealthChange(std::function<void(bool healthy)> listener);

 private:
  struct Task {
    const Work* work;
    bool writes;
    std::promise<absl::Status> done;
  };

  absl::Status Submit(const Work& work, bool writes);
  void Loop();
  void Round(std::vector<std::shared_ptr<Peer>> peers, std::vector<Task> tasks, bool tick);
  absl::Status Transact(absl::FunctionRef<void()> body);
  void TryToRecover();
  void SetHealth(const absl::Status& cause);
  void AnnounceAudit();

  Database& database_;
  Metrics& metrics_;
  Ingest ingest_;
  absl::Status cause_;  // Of the last failed commit, until the recorder has recovered.

  mutable std::mutex mutex_;
  std::condition_variable work_came_;
  std::condition_variable audit_grew_;
  std::vector<std::shared_ptr<Peer>> peers_;
  std::vector<Task> tasks_;
  absl::Status health_;
  std::function<void(bool)> health_listener_;
  uint64_t last_audit_id_ = 0;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace optatlas
