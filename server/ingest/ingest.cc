#include "server/ingest/ingest.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "common/timestamp.h"
#include "common/validate.h"
#include "lib/base/build_id.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "server/log.h"
#include "server/store/audit_log.h"

namespace optatlas {
namespace {

constexpr absl::Duration kIdleAfter = absl::Minutes(5);
constexpr absl::Duration kLongestBetweenSweeps = absl::Seconds(5);

// Among many streams, each is asked to send less often, so that 2,000 messages a second arrive.
absl::Duration PaceFor(size_t streams, int ranks, absl::Duration rank_wait) {
  constexpr size_t kCrowd = 256;
  if (streams < kCrowd) return absl::ZeroDuration();
  const absl::Duration pace = std::min(absl::Seconds(streams) / 2000, absl::Seconds(1));
  if (ranks == 1) return pace;
  // Ranks arrive up to a pace apart, and none may be left out of its step for that.
  constexpr int kMostStepsPerSecond = 200;
  return std::min(
      {pace, rank_wait / 4, absl::Seconds(Sealer::kMaxWaiting) / ranks / kMostStepsPerSecond});
}

// Fewer new entries than this say nothing new, whatever their share.
constexpr uint64_t kLeastGrowth = 32;

bool HasGrown(const StoredRun& run, absl::Time now, absl::Duration refresh) {
  const uint64_t diagnosed = run.standing.position(), growth = run.position() - diagnosed;
  return growth >= std::max(diagnosed / 10, kLeastGrowth) ||
         (growth > 0 && now - FromTimestamp(run.standing.time()) >= refresh);
}

}  // namespace

Ingest::Ingest(Store& store, const ServerOptions& options, Metrics& metrics, Schedule schedule,
               absl::Time now)
    : store_(store),
      database_(store.writer()),
      options_(options),
      metrics_(metrics),
      schedule_(std::move(schedule)),
      started_(now) {}

absl::StatusOr<Ingest::Resident*> Ingest::Touch(RunKey key) {
  auto place = residents_.find(key);
  if (place == residents_.end()) {
    ASSIGN_OR_RETURN(std::unique_ptr<LiveRun> run, LiveRun::Load(database_, key));
    place = residents_.emplace(key, Resident{.run = std::move(run)}).first;
  }
  touched_runs_.insert(key);
  return &place->second;
}

void Ingest::Serve(const std::shared_ptr<Peer>& peer, absl::Time now) {
  Session& session = sessions_[peer.get()];
  session.peer = peer;
  touched_sessions_.insert(&session);
  if (session.end) return;
  // What is left in the peer's inbox meanwhile holds the writer back.
  const bool waited = !session.mail.requests.empty();
  if (!waited) session.mail = peer->Take();
  if (absl::Status status = Advance(session, now); !status.ok()) {
    metrics_.Count(absl::IsResourceExhausted(status) ? Metrics::Rejection::kLimit
                                                     : Metrics::Rejection::kBadStream);
    LogWarning(absl::StrCat("ended a stream: ", status.message()));
    End(session, std::move(status));
  } else if (waited || !session.mail.requests.empty()) {
    waiting_.push_back(peer);
  }
}

absl::Status Ingest::Advance(Session& session, absl::Time now) {
  if (auto& requests = session.mail.requests; !requests.empty()) {
    if (session.run == 0) {
      if (!requests[0].has_open()) return absl::InvalidArgumentError("a stream begins with Open");
      ASSIGN_OR_RETURN(session.run, FindOrCreate(requests[0].open(), now));
    }
    ASSIGN_OR_RETURN(Resident* const resident, Touch(session.run));
    resident->sessions.insert(&session);
    resident->used = now;
    ASSIGN_OR_RETURN(const bool ready, resident->run->Wake());
    if (!ready) return absl::OkStatus();
    for (const v1::StreamRequest& request : std::exchange(requests, {})) {
      if (!session.end) RETURN_IF_ERROR(Handle(session, *resident->run, request, now));
    }
  }
  if (session.mail.last) End(session, absl::OkStatus());
  return absl::OkStatus();
}

absl::StatusOr<RunKey> Ingest::FindOrCreate(const v1::Open& open, absl::Time now) {
  RETURN_IF_ERROR(ValidateOpen(open));
  RunTable runs(database_);
  ASSIGN_OR_RETURN(RunKey key, runs.KeyOfId(open.run_id()));
  if (key == 0 && open.continue_named()) {
    ASSIGN_OR_RETURN(key, runs.KeyToContinue(open));
  }
  return key != 0 ? key : runs.Create(open.run_id(), open.name(), now);
}

absl::Status Ingest::Handle(Session& session, LiveRun& run, const v1::StreamRequest& request,
                            absl::Time now) {
  if (session.writer == nullptr) return Greet(session, run, request.open(), now);
  if (request.has_open()) return absl::InvalidArgumentError("a stream is opened only once");
  session.owes_ack = true;
  if (request.has_close()) {
    RETURN_IF_ERROR(run.Close(*session.writer, request, now));
    End(session, absl::OkStatus());
    return absl::OkStatus();
  }
  const uint64_t before = session.writer->offset();
  RETURN_IF_ERROR(run.Accept(*session.writer, request, now, session.rejection));
  records_ += session.writer->offset() - before;
  return absl::OkStatus();
}

absl::Status Ingest::Greet(Session& session, LiveRun& run, const v1::Open& open, absl::Time now) {
  ASSIGN_OR_RETURN(session.writer, run.Open(open, now));
  const v1::Writer& writer = *session.writer;
  const StoredRun& stored = run.stored();
  v1::Opened& opened = *session.replies.emplace_back().mutable_opened();
  opened.set_run_id(stored.id);
  opened.set_name(stored.name);
  opened.set_database_id(store_.id());
  opened.set_offset(writer.offset());
  opened.set_digest(writer.digest());
  opened.set_superseded(writer.attempt() < stored.head.attempt());
  if (writer.rank() == 0) {
    LogInfo(absl::StrCat("run ", stored.name, ": stream opened at record ", writer.offset(),
                         writer.ranks() > 1 ? absl::StrCat(", ", writer.ranks(), " ranks") : ""));
  }
  session.notices_after = std::max(open.after_notice(), writer.first_notice());
  session.catching_up = open.source().empty();
  session.owes_ack = true;  // It tells the writer that no missed notice is still to come.
  return absl::OkStatus();
}

void Ingest::End(Session& session, absl::Status status) {
  if (!session.end) session.end = std::move(status);
  touched_sessions_.insert(&session);
  if (residents_.contains(session.run)) touched_runs_.insert(session.run);
}

absl::Status Ingest::Tick(absl::Time now) {
  for (auto& [peer, session] : sessions_) {
    if (session.owes_ack && now >= session.next_ack) touched_sessions_.insert(&session);
  }
  for (auto& [key, resident] : residents_) {
    LiveRun& run = *resident.run;
    if (run.WaitsForRanks()) {
      touched_runs_.insert(key);
      RETURN_IF_ERROR(run.SealOverdue(now, options_.rank_wait));
    } else if (run.folded() != nullptr && now - resident.used > kIdleAfter) {
      RETURN_IF_ERROR(run.Sleep());
    }
  }
  if (now - swept_ <
      std::min({kLongestBetweenSweeps, options_.stall_after / 2, options_.refresh})) {
    return absl::OkStatus();
  }
  swept_ = now;
  return Sweep(now);
}

absl::Status Ingest::Sweep(absl::Time now) {
  RunTable runs(database_);
  // The table must be up to date with this round before it is searched.
  RETURN_IF_ERROR(Flush());
  // Writers need time to reconnect after the server itself was down.
  if (now - started_ >= options_.stall_after) {
    ASSIGN_OR_RETURN(const auto silent, runs.Silent(now, options_.stall_after));
    for (RunKey key : silent) {
      ASSIGN_OR_RETURN(Resident* const resident, Touch(key));
      RETURN_IF_ERROR(resident->run->auditor().ChangeStatus(v1::RUN_STALLED, now));
    }
  }
  if (options_.retention != absl::InfiniteDuration()) {
    ASSIGN_OR_RETURN(const auto expired, runs.Expired(now - options_.retention));
    for (RunKey key : expired) RETURN_IF_ERROR(Delete(key, "by the retention", now).status());
  }
  // Steps that were waiting when the server stopped are sealed even if no rank comes back.
  ASSIGN_OR_RETURN(const auto waiting, runs.WaitingForRanks());
  for (RunKey key : waiting) {
    ASSIGN_OR_RETURN(Resident* const resident, Touch(key));
    while (!resident->run->Wake().value_or(true)) continue;
  }
  ASSIGN_OR_RETURN(const auto undiagnosed, runs.Undiagnosed());
  for (RunKey key : undiagnosed) {
    const auto resident = residents_.find(key);
    if (resident == residents_.end() ||
        HasGrown(resident->second.run->stored(), now, options_.refresh)) {
      schedule_(key, /*urgent=*/false);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Ingest::NoteServed(const Diagnosis& diagnosis, absl::Time now) {
  ASSIGN_OR_RETURN(Resident* const resident, Touch(diagnosis.run));
  return resident->run->auditor().NoteServed(diagnosis.record, now);
}

absl::Status Ingest::Conclude(const Diagnosis& diagnosis, absl::Time now) {
  ASSIGN_OR_RETURN(Resident* const resident, Touch(diagnosis.run));
  return resident->run->auditor().Conclude(diagnosis, now);
}

absl::StatusOr<uint64_t> Ingest::Delete(RunKey key, absl::string_view cause, absl::Time now) {
  ASSIGN_OR_RETURN(const StoredRun run, RunTable(database_).Get(key));
  if (auto resident = residents_.extract(key)) {
    for (Session* session : resident.mapped().sessions) {
      session->writer = nullptr;
      session->end = absl::NotFoundError("the run has been deleted");
      touched_sessions_.insert(session);
    }
    touched_runs_.erase(key);
  }
  AuditLog audit(database_);
  RETURN_IF_ERROR(RunTable(database_).Delete(key));
  RETURN_IF_ERROR(audit.Erase(run.id));
  v1::AuditRecord record;
  record.set_build(BuildId());
  v1::Notice& notice = *record.mutable_notice();
  notice.set_kind(v1::NOTICE_RUN_DELETED);
  notice.set_run_id(run.id);
  notice.set_run_name(run.name);
  notice.set_text(absl::StrCat("The run was deleted ", cause, "."));
  *notice.mutable_time() = ToTimestamp(now);
  RETURN_IF_ERROR(audit.Append(record));
  LogInfo(absl::StrCat("run ", run.name, ": deleting it ", cause));
  return notice.id();
}

absl::Status Ingest::SleepAll() {
  for (auto& [key, resident] : residents_) RETURN_IF_ERROR(resident.run->Sleep());
  return absl::OkStatus();
}

absl::Status Ingest::Flush() {
  for (RunKey key : touched_runs_) {
    const Resident& resident = residents_.at(key);
    RETURN_IF_ERROR(resident.run->Flush());
    const bool deserted = std::all_of(resident.sessions.begin(), resident.sessions.end(),
                                      [](const Session* session) { return session->end; });
    if (deserted && !resident.run->WaitsForRanks()) RETURN_IF_ERROR(resident.run->Sleep());
  }
  return absl::OkStatus();
}

void Ingest::Publish(absl::Time now) {
  for (RunKey key : touched_runs_) {
    Resident& resident = residents_.at(key);
    const StoredRun& run = resident.run->stored();
    for (const v1::Notice& notice : resident.run->auditor().TakeNews()) {
      LogInfo(absl::StrCat("run ", run.name, ": ", Words(v1::NoticeKind_Name(notice.kind())), ": ",
                           notice.text()));
      for (Session* session : resident.sessions) {
        if (session->writer == nullptr || session->catching_up) continue;
        Queue(*session, run, notice);
        touched_sessions_.insert(session);
      }
    }
    const bool urgent = resident.run->TakeUrgency();
    if (run.head.activity().points() > 0 && (urgent || HasGrown(run, now, options_.refresh))) {
      schedule_(key, urgent);
    }
  }
  for (Session* session : std::exchange(touched_sessions_, {})) Reply(*session, now);
  for (RunKey key : std::exchange(touched_runs_, {})) {
    const Resident& resident = residents_.at(key);
    if (resident.sessions.empty() && !resident.run->WaitsForRanks()) residents_.erase(key);
  }
  metrics_.CountRecords(std::exchange(records_, 0));
  metrics_.Set(Metrics::Gauge::kResidentRuns, static_cast<double>(residents_.size()));
}

void Ingest::Queue(Session& session, const StoredRun& run, const v1::Notice& notice) {
  // A superseded trainer must not act on the evidence of its successor.
  if (notice.kind() == v1::NOTICE_DIRECTIVE && session.writer->attempt() < run.head.attempt())
    return;
  *session.replies.emplace_back().mutable_notice() = notice;
}

void Ingest::Reply(Session& session, absl::Time now) {
  if (session.writer != nullptr && std::exchange(session.catching_up, false)) {
    const StoredRun& run = residents_.at(session.run).run->stored();
    const auto missed = AuditLog(database_).List(
        {.run_id = run.id, .after = session.notices_after, .only_news = true});
    for (const v1::AuditRecord& record : missed.value_or(std::vector<v1::AuditRecord>())) {
      Queue(session, run, record.notice());
    }
    if (missed.ok() && missed->size() == kMaxPageSize && !session.end) {
      session.end = absl::UnavailableError("more notices wait; reconnect to get them");
    }
  }
  const bool pressing = session.end || !session.replies.empty();
  if (const absl::Time arrived = std::exchange(session.mail.arrived, {}); arrived != absl::Time()) {
    metrics_.Observe(Metrics::Timer::kIngest, now - arrived);
  }
  for (v1::StreamResponse& reply : std::exchange(session.replies, {})) {
    session.peer->Send(std::move(reply));
  }
  if (session.writer != nullptr && (pressing || now >= session.next_ack) &&
      std::exchange(session.owes_ack, false)) {
    const absl::Duration pace =
        PaceFor(sessions_.size(), session.writer->ranks(), options_.rank_wait);
    // An acknowledgement costs as much as a message, so a writer that ignores the pace gets fewer.
    session.next_ack = pace > absl::ZeroDuration() ? now + pace / 2 : absl::InfinitePast();
    v1::StreamResponse response;
    response.mutable_ack()->set_pace_ms(absl::ToInt64Milliseconds(pace));
    response.mutable_ack()->set_offset(session.writer->offset());
    if (!session.rejection.empty()) metrics_.Count(Metrics::Rejection::kBadRecord);
    response.mutable_ack()->set_rejection(std::exchange(session.rejection, {}));
    session.peer->Send(std::move(response));
  }
  if (!session.end) return;
  session.peer->End(*session.end);
  if (const auto resident = residents_.find(session.run); resident != residents_.end()) {
    resident->second.sessions.erase(&session);
  }
  const Peer* const key = session.peer.get();
  sessions_.erase(key);
}

void Ingest::Abandon(const absl::Status& status) {
  for (auto& [key, session] : sessions_) session.peer->End(status);
  touched_sessions_.clear();
  touched_runs_.clear();
  waiting_.clear();
  sessions_.clear();
  residents_.clear();
  records_ = 0;
}

std::optional<PinnedRun> Ingest::View(RunKey key) const {
  const auto resident = residents_.find(key);
  const FoldedRun* folded = resident == residents_.end() ? nullptr : resident->second.run->folded();
  if (folded == nullptr) return std::nullopt;
  return PinnedRun{folded->position(), folded->state().View()};
}

}  // namespace optatlas
