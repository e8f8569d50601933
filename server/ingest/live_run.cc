#include "server/ingest/live_run.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "common/timestamp.h"
#include "common/validate.h"
#include "google/protobuf/util/message_differencer.h"
#include "lib/base/status.h"
#include "lib/trace/batch.h"
#include "lib/trace/settings.h"
#include "server/store/audit_log.h"

namespace optatlas {
namespace {

// Entries take about 0.1 microseconds each to read back, and saving the windows about 1 ms.
constexpr uint64_t kEntriesPerSlice = 65'536;
constexpr uint64_t kEntriesBetweenSaves = 131'072;
constexpr uint64_t kEntriesWorthSaving = 65'536;

constexpr uint64_t kLaunchSpreadMs = uint64_t{10} * 60 * 1000;

Origin OriginOf(const v1::Writer& writer) {
  return {writer.rank(), writer.ranks(), writer.attempt()};
}

absl::Status RefuseGap(const v1::Writer& writer, uint64_t offset) {
  if (offset <= writer.offset()) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("record ", offset, " would leave a gap; go on from ", writer.offset()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<LiveRun>> LiveRun::Load(Database& database, RunKey key) {
  ASSIGN_OR_RETURN(StoredRun stored, RunTable(database).Get(key));
  return std::unique_ptr<LiveRun>(new LiveRun(database, std::move(stored)));
}

absl::StatusOr<bool> LiveRun::Wake() {
  if (appender_) return true;
  const uint64_t end = stored_.position();
  if (!folded_) {
    ASSIGN_OR_RETURN(folded_, FoldedRun::Saved(database_, stored_.key, end));
  }
  RETURN_IF_ERROR(folded_->CatchUp(database_, stored_.key,
                                   std::min(end, folded_->position() + kEntriesPerSlice)));
  if (folded_->position() < end) return false;
  if (writers_.empty()) {
    ASSIGN_OR_RETURN(const auto writers, RunTable(database_).Writers(stored_.key));
    for (const v1::Writer& writer : writers) writers_[writer.id()] = writer;
  }
  ASSIGN_OR_RETURN(appender_, LogAppender::Open(database_, stored_.key, end));
  auditor_.Remember(folded_->state());
  return true;
}

const FoldedRun* LiveRun::folded() const { return appender_ ? &*folded_ : nullptr; }

absl::Status LiveRun::Sleep() {
  if (folded() == nullptr) return absl::OkStatus();
  RETURN_IF_ERROR(Flush());
  if (folded_->unsaved() >= kEntriesWorthSaving) {
    RETURN_IF_ERROR(folded_->Save(database_, stored_.key));
  }
  folded_.reset();
  appender_.reset();
  return absl::OkStatus();
}

// An attempt is numbered by when the first of its ranks to be seen had started.
uint64_t LiveRun::AttemptOf(const v1::Open& open, absl::Time now) const {
  uint64_t started = open.started_ms();
  if (started == 0)
    started = std::max<uint64_t>(absl::ToUnixMillis(now), stored_.head.attempt() + 1);
  std::map<uint64_t, bool> joinable;
  for (const auto& [id, writer] : writers_) {
    const bool fits = writer.ranks() == open.ranks() && writer.launch() == open.launch() &&
                      writer.rank() != open.rank();
    joinable.try_emplace(writer.attempt(), true).first->second &= fits;
  }
  std::optional<uint64_t> nearest;
  uint64_t least = open.launch().empty() ? kLaunchSpreadMs : std::numeric_limits<uint64_t>::max();
  for (const auto& [attempt, fits] : joinable) {
    const uint64_t distance = std::max(attempt, started) - std::min(attempt, started);
    if (fits && distance <= least) std::tie(nearest, least) = std::pair(attempt, distance);
  }
  while (joinable.contains(started)) ++started;
  return nearest.value_or(started);
}

absl::StatusOr<v1::Writer*> LiveRun::Open(const v1::Open& open, absl::Time now) {
  const bool known = writers_.contains(open.writer_id());
  if (!known) {
    v1::Writer writer;
    writer.set_id(open.writer_id());
    writer.set_rank(open.rank());
    writer.set_ranks(std::max(open.ranks(), 1));
    writer.set_attempt(AttemptOf(open, now));
    writer.set_launch(open.launch());
    writer.set_source(open.source());
    ASSIGN_OR_RETURN(const uint64_t last_notice, AuditLog(database_).LastId());
    writer.set_first_notice(last_notice);
    if (writer.attempt() > stored_.head.attempt()) {
      stored_.head.set_attempt(writer.attempt());
      stored_.head.set_from_file(!open.source().empty());
      stored_.head.set_attempt_unseen(true);
      stored_.head.set_attempt_broken(false);
      stored_.head.clear_directed_move();
      stored_.head.set_directed_event(0);
    }
    changed_writers_.insert(&(writers_[open.writer_id()] = std::move(writer)));
  }
  v1::Writer& writer = writers_[open.writer_id()];
  if (!known || !open.source().empty()) {
    RETURN_IF_ERROR(TakeSettings(OriginOf(writer), open.settings()));
    RETURN_IF_ERROR(NoteProgress(now));
  }
  return &writer;
}

absl::Status LiveRun::Accept(v1::Writer& writer, const v1::StreamRequest& request, absl::Time now,
                             std::string& rejection) {
  RETURN_IF_ERROR(RefuseGap(writer, request.offset()));
  const uint64_t records = request.has_batch() ? request.batch().steps_size() : 1;
  const uint64_t repeats = writer.offset() - request.offset();
  if (repeats >= records) return absl::OkStatus();
  RETURN_IF_ERROR(NoteArrival(writer, now));

  absl::Status taken = absl::InvalidArgumentError("the record is empty or of an unknown kind");
  if (request.has_batch()) {
    taken = TakePoints(writer, request.batch(), repeats);
  } else {
    if (request.has_mark()) taken = TakeMark(OriginOf(writer), request.mark(), now);
    if (request.has_settings()) taken = TakeSettings(OriginOf(writer), request.settings());
    if (!taken.ok()) Reject(1);
    RecordDigest digest(writer.digest());
    digest.AddOther();
    writer.set_digest(digest.value());
  }
  if (!taken.ok()) rejection = std::string(taken.message());
  writer.set_offset(request.offset() + records);
  writer.clear_closed();
  changed_writers_.insert(&writer);
  return NoteProgress(now);
}

absl::Status LiveRun::TakePoints(v1::Writer& writer, const v1::Batch& batch, uint64_t repeats) {
  const Origin origin = OriginOf(writer);
  RecordDigest digest(writer.digest());
  EntrySink& log = appender_->sink();
  absl::Status bad_row;
  uint64_t row = 0;
  const auto take = [&](const Point& point) {
    if (row++ < repeats) return;
    digest.Add(point);
    if (point.step < 0) {
      bad_row = absl::InvalidArgumentError(absl::StrCat("step ", point.step, " is negative"));
      return Reject(1);
    }
    log.Add(origin, point);
    folded_->Add(origin, point);
  };
  absl::Status status = batch.steps_size() <= kMaxBatchRows
                            ? ForEachPoint(batch, take)
                            : absl::InvalidArgumentError(
                                  absl::StrCat("a batch has at most ", kMaxBatchRows, " rows"));
  if (!status.ok()) {
    for (row = repeats; row < static_cast<uint64_t>(batch.steps_size()); ++row) digest.AddOther();
    Reject(batch.steps_size() - repeats);
  }
  writer.set_digest(digest.value());
  status.Update(bad_row);
  return status;
}

absl::Status LiveRun::TakeMark(const Origin& origin, const v1::Mark& mark, absl::Time now) {
  RETURN_IF_ERROR(ValidateMark(mark));
  storage::Span entry = SpanFrom(origin);
  *entry.mutable_mark() = mark;
  const bool counts = !folded_->sealer().Superseded(origin) && !folded_->Repeats(entry);
  Append(entry);
  return counts && mark.has_move_applied() ? auditor_.NoteMove(mark, now) : absl::OkStatus();
}

absl::Status LiveRun::TakeSettings(const Origin& origin, const v1::RunSettings& settings) {
  v1::RunSettings updated = stored_.settings;
  UpdateSettings(updated, settings);
  RETURN_IF_ERROR(ValidateStoredSettings(updated));
  if (origin.attempt < stored_.head.attempt() ||
      google::protobuf::util::MessageDifferencer::Equals(updated, stored_.settings)) {
    return absl::OkStatus();
  }
  storage::Span entry = SpanFrom(origin);
  *entry.mutable_settings() = settings;
  Append(entry);
  stored_.settings = folded_->state().settings();
  settings_changed_ = true;
  urgent_ = true;
  return absl::OkStatus();
}

void LiveRun::Append(const storage::Span& entry) {
  appender_->sink().Add(entry);
  folded_->Add(entry);
  stored_.head.mutable_activity()->set_position(folded_->position());
}

void LiveRun::Reject(uint64_t records) {
  v1::Activity& activity = *stored_.head.mutable_activity();
  activity.set_rejected(activity.rejected() + records);
}

absl::Status LiveRun::NoteArrival(const v1::Writer& writer, absl::Time now) {
  if (writer.attempt() < stored_.head.attempt()) return absl::OkStatus();
  v1::Activity& activity = *stored_.head.mutable_activity();
  // Long gaps are forgotten slowly, and the silence of a run that had stopped is not one.
  if (stored_.status() == v1::RUN_RUNNING || stored_.status() == v1::RUN_STALLED) {
    const int64_t gap = absl::ToInt64Milliseconds(now - FromTimestamp(activity.last_seen()));
    const int64_t usual = stored_.head.gap_ms();
    stored_.head.set_gap_ms(std::max(gap, usual - (usual + 63) / 64));
  }
  *activity.mutable_last_seen() = ToTimestamp(now);
  // The other ranks of a failed job are only delivering their last points.
  if (stored_.head.attempt_broken()) return absl::OkStatus();
  return auditor_.ChangeStatus(v1::RUN_RUNNING, now);
}

absl::Status LiveRun::NoteProgress(absl::Time now) {
  const RunState& state = folded_->state();
  v1::Activity& activity = *stored_.head.mutable_activity();
  activity.set_position(folded_->position());
  activity.set_points(state.points());
  storage::RunHead& head = stored_.head;
  head.set_waits_for_ranks(WaitsForRanks());
  if (head.attempt_unseen() && folded_->sealer().attempt() == head.attempt() &&
      state.attempt_has_points()) {
    head.set_attempt_unseen(false);
    head.set_stale_before(std::max(head.stale_before(), folded_->position()));
  }
  if (const Point* last = state.last()) {
    activity.set_last_step(last->step);
    activity.set_last_loss(last->loss());
    if (last->Has(v1::COLUMN_LR)) activity.set_last_lr(last->Get(v1::COLUMN_LR));
  }
  ASSIGN_OR_RETURN(const bool news, auditor_.NoteEvents(state, now));
  urgent_ |= news;
  return absl::OkStatus();
}

absl::Status LiveRun::Close(v1::Writer& writer, const v1::StreamRequest& request, absl::Time now) {
  RETURN_IF_ERROR(RefuseGap(writer, request.offset()));
  const v1::RunStatus status = request.close().status();
  if (status < v1::RUN_PREEMPTED || status > v1::RUN_PRUNED) {
    return absl::InvalidArgumentError("a run closes as finished, failed, preempted or pruned");
  }
  if (writer.closed() != v1::RUN_UNSPECIFIED) return absl::OkStatus();
  writer.set_closed(status);
  changed_writers_.insert(&writer);
  v1::Activity& activity = *stored_.head.mutable_activity();
  activity.set_dropped(activity.dropped() + request.close().dropped());
  if (writer.attempt() < stored_.head.attempt()) return absl::OkStatus();

  // The run has finished when every rank has, and has failed as soon as one has.
  int closed = 0;
  v1::RunStatus outcome = v1::RUN_FINISHED;
  for (const auto& [id, other] : writers_) {
    if (other.attempt() != writer.attempt() || other.closed() == v1::RUN_UNSPECIFIED) continue;
    ++closed;
    if (other.closed() != v1::RUN_FINISHED && outcome != v1::RUN_FAILED) outcome = other.closed();
  }
  if (closed < writer.ranks() && outcome == v1::RUN_FINISHED) return absl::OkStatus();
  if (const auto waiting = folded_->sealer().WaitingSteps(); waiting && closed >= writer.ranks()) {
    RETURN_IF_ERROR(Seal(waiting->second, now));
  }
  stored_.head.set_attempt_broken(closed < writer.ranks());
  ended_ = urgent_ = true;
  return auditor_.ChangeStatus(outcome, now);
}

absl::Status LiveRun::SealOverdue(absl::Time now, absl::Duration wait) {
  const auto waiting = folded_->sealer().WaitingSteps();
  if (!waiting) return absl::OkStatus();
  if (!waiting_since_ || waiting_since_->first < waiting->first ||
      waiting_since_->first > waiting->second) {
    waiting_since_ = {waiting->second, now};
  }
  if (now - waiting_since_->second < wait) return absl::OkStatus();
  return Seal(std::exchange(waiting_since_, std::nullopt)->first, now);
}

absl::Status LiveRun::Seal(int64_t step, absl::Time now) {
  storage::Span entry = SpanFrom({});
  entry.set_seal_through(step);
  Append(entry);
  return NoteProgress(now);
}

absl::Status LiveRun::Flush() {
  RunTable runs(database_);
  if (folded() != nullptr) {
    RETURN_IF_ERROR(appender_->Flush(database_, stored_.position()));
    if (std::exchange(ended_, false)) RETURN_IF_ERROR(appender_->Pack(database_));
    if (folded_->unsaved() >= kEntriesBetweenSaves) {
      RETURN_IF_ERROR(folded_->Save(database_, stored_.key));
    }
  }
  for (const v1::Writer* writer : std::exchange(changed_writers_, {})) {
    RETURN_IF_ERROR(runs.PutWriter(stored_.key, *writer));
  }
  if (std::exchange(settings_changed_, false)) RETURN_IF_ERROR(runs.PutSettings(stored_));
  return runs.PutHead(stored_);
}

}  // namespace optatlas
