#include "server/ingest/recorder.h"

#include <malloc.h>

#include <chrono>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/status.h"
#include "server/log.h"
#include "server/store/audit_log.h"

namespace optatlas {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kTickPeriod = std::chrono::milliseconds(200);
// Streams are pipelined, so a later acknowledgement costs them nothing, and fewer, larger commits
// cost the server far less.
constexpr auto kLeastBetweenCommits = std::chrono::milliseconds(10);

// Runs that come and go leave holes in the heap, which the allocator would keep for good.
constexpr auto kTrimPeriod = std::chrono::seconds(10);

absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

}  // namespace

Recorder::Recorder(Store& store, const ServerOptions& options, Metrics& metrics,
                   Ingest::Schedule schedule)
    : database_(store.writer()),
      metrics_(metrics),
      ingest_(store, options, metrics, std::move(schedule), absl::Now()),
      last_audit_id_(AuditLog(database_).LastId().value_or(0)) {
  metrics_.Set(Metrics::Gauge::kHealthy, 1);
  thread_ = std::thread([this] { Loop(); });
}

void Recorder::Stop() {
  if (const std::lock_guard lock(mutex_); std::exchange(stopping_, true)) return;
  work_came_.notify_one();
  audit_grew_.notify_all();
  thread_.join();
}

void Recorder::Wake(std::shared_ptr<Peer> peer) {
  std::unique_lock lock(mutex_);
  if (stopping_) {
    lock.unlock();
    return peer->End(ShuttingDown());
  }
  peers_.push_back(std::move(peer));
  if (peers_.size() == 1) work_came_.notify_one();
}

absl::Status Recorder::Submit(const Work& work, bool writes) {
  std::future<absl::Status> done;
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) return ShuttingDown();
    done = tasks_.emplace_back(Task{&work, writes}).done.get_future();
  }
  work_came_.notify_one();
  return done.get();
}

absl::Status Recorder::Do(const Work& work) { return Submit(work, /*writes=*/true); }

std::vector<std::optional<PinnedRun>> Recorder::Views(std::span<const RunKey> runs) {
  std::vector<std::optional<PinnedRun>> views(runs.size());
  const Work look = [&](Ingest& ingest, absl::Time) {
    for (size_t i = 0; i < runs.size(); ++i) views[i] = ingest.View(runs[i]);
    return absl::OkStatus();
  };
  Submit(look, /*writes=*/false).IgnoreError();  // After a stop, nothing is in memory.
  return views;
}

absl::StatusOr<uint64_t> Recorder::AwaitAudit(uint64_t id, absl::Duration timeout) {
  std::unique_lock lock(mutex_);
  audit_grew_.wait_for(lock, absl::ToChronoMilliseconds(timeout),
                       [&] { return stopping_ || last_audit_id_ > id; });
  if (stopping_) return ShuttingDown();
  return last_audit_id_;
}

absl::Status Recorder::health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

void Recorder::OnHealthChange(std::function<void(bool)> listener) {
  const std::lock_guard lock(mutex_);
  health_listener_ = std::move(listener);
}

void Recorder::Loop() {
  Clock::time_point next_tick = Clock::now(), next_commit = next_tick, next_trim = next_tick;
  for (bool last = false; !last;) {
    std::vector<std::shared_ptr<Peer>> peers = ingest_.TakeWaiting();
    std::vector<Task> tasks;
    {
      std::unique_lock lock(mutex_);
      const auto pressed = [&] { return stopping_ || !tasks_.empty() || !peers.empty(); };
      work_came_.wait_until(lock, next_tick, [&] { return pressed() || !peers_.empty(); });
      work_came_.wait_until(lock, next_commit, pressed);
      peers.insert(peers.end(), peers_.begin(), peers_.end());
      peers_.clear();
      tasks.swap(tasks_);
      last = stopping_;
    }
    const Clock::time_point now = Clock::now();
    const bool tick = now >= next_tick;
    if (tick) next_tick = now + kTickPeriod;
    next_commit = now + kLeastBetweenCommits;
    Round(std::move(peers), std::move(tasks), tick);
    if (now >= next_trim) {
      next_trim = now + kTrimPeriod;
      malloc_trim(0);
    }
  }
  Transact([&] { ingest_.SleepAll().IgnoreError(); }).IgnoreError();  // Only a cache.
  ingest_.Abandon(ShuttingDown());
}

void Recorder::Round(std::vector<std::shared_ptr<Peer>> peers, std::vector<Task> tasks, bool tick) {
  const absl::Time now = absl::Now();
  std::erase_if(tasks, [&](Task& task) {
    if (!task.writes) task.done.set_value((*task.work)(ingest_, now));
    return !task.writes;
  });
  if (tick && !health().ok()) TryToRecover();

  std::vector<absl::Status> results(tasks.size());
  absl::Status status = health();
  if (status.ok()) {
    status = Transact([&] {
      for (const auto& peer : peers) ingest_.Serve(peer, now);
      for (size_t i = 0; i < tasks.size(); ++i) results[i] = (*tasks[i].work)(ingest_, now);
      if (const absl::Status ticked = tick ? ingest_.Tick(now) : absl::OkStatus(); !ticked.ok()) {
        LogWarning(absl::StrCat("housekeeping failed: ", ticked.message()));
      }
    });
    if (!status.ok()) SetHealth(status);
  }
  if (status.ok()) {
    ingest_.Publish(absl::Now());
    AnnounceAudit();
  } else {
    status = health();
    ingest_.Abandon(status);
    for (const auto& peer : peers) peer->End(status);
    if (!peers.empty() || !tasks.empty()) metrics_.Count(Metrics::Rejection::kStorage);
  }
  for (size_t i = 0; i < tasks.size(); ++i)
    tasks[i].done.set_value(status.ok() ? results[i] : status);
}

absl::Status Recorder::Transact(absl::FunctionRef<void()> body) {
  database_.TakeFailure().IgnoreError();
  const auto changes = [&] { return database_.Integer("SELECT total_changes()").value_or(0); };
  const int64_t changes_before = changes();
  const absl::Status status = [&] {
    RETURN_IF_ERROR(database_.Run("BEGIN"));
    body();
    RETURN_IF_ERROR(ingest_.Flush());
    const absl::Time start = absl::Now();
    RETURN_IF_ERROR(database_.Run("COMMIT"));
    if (changes() != changes_before) metrics_.Observe(Metrics::Timer::kCommit, absl::Now() - start);
    return absl::OkStatus();
  }();
  if (!status.ok()) {
    database_.RunScript("ROLLBACK").IgnoreError();  // SQLite may have done so itself.
    database_.TakeFailure().IgnoreError();
  }
  return status;
}

// The trial is larger than a usual commit, so that a nearly full disk does not flap.
void Recorder::TryToRecover() {
  if (absl::IsDataLoss(cause_)) return;  // Only a person can mend a damaged database.
  database_.RunScript("PRAGMA wal_checkpoint(PASSIVE)").IgnoreError();
  for (const char* sql : {"REPLACE INTO meta VALUES ('trial', randomblob(1000000))",
                          "DELETE FROM meta WHERE name = 'trial'"}) {
    if (!Transact([&] { database_.Run(sql).IgnoreError(); }).ok()) return;
  }
  SetHealth(absl::OkStatus());
}

void Recorder::SetHealth(const absl::Status& cause) {
  cause_ = cause;
  absl::Status health;
  if (cause.ok()) {
    LogInfo("the database takes writes again");
  } else {
    health = absl::UnavailableError(absl::StrCat("the server cannot write: ", cause.message()));
    LogError(health.message());
  }
  metrics_.Set(Metrics::Gauge::kHealthy, cause.ok() ? 1 : 0);
  const std::lock_guard lock(mutex_);
  health_ = health;
  if (health_listener_) health_listener_(health.ok());
}

void Recorder::AnnounceAudit() {
  const uint64_t id = AuditLog(database_).LastId().value_or(0);
  const std::lock_guard lock(mutex_);
  if (id <= last_audit_id_) return;
  metrics_.CountAuditRecords(id - std::exchange(last_audit_id_, id));
  audit_grew_.notify_all();
}

}  // namespace optatlas
