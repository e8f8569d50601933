#include "server/ingest/run_auditor.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "common/timestamp.h"
#include "lib/base/build_id.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "server/store/audit_log.h"

namespace optatlas {
namespace {

v1::Standing StandingOf(const v1::AuditRecord& record, absl::Time now) {
  const v1::Report& report = record.report();
  v1::Standing standing;
  *standing.mutable_time() = ToTimestamp(now);
  standing.set_position(record.inputs(0).position());
  standing.set_summary(report.summary());
  standing.set_label(report.ceiling().label());
  standing.set_phase(report.progress().phase());
  standing.set_move(report.recommendation().move());
  for (const v1::TemplateFit& fit : report.ceiling().templates()) {
    if (standing.label() == v1::CEILING_UNDETERMINED || standing.label() == fit.label()) {
      standing.set_evidence(std::max(standing.evidence(), fit.evidence()));
    }
  }
  if (const auto& points = report.forecast().points(); !points.empty()) {
    *standing.mutable_forecast() = *points.rbegin();
  }
  for (const v1::RankedMove& move : report.moves()) {
    if (move.move() == standing.move() && move.roi().has_value()) {
      standing.set_roi(move.roi().value());
    }
  }
  return standing;
}

std::string StatusText(v1::RunStatus status, const v1::Activity& before, absl::Time now) {
  if (status == v1::RUN_STALLED) {
    const absl::Duration silence = now - FromTimestamp(before.last_seen());
    return absl::StrCat("The run has stalled: nothing has arrived for ",
                        absl::FormatDuration(absl::Trunc(silence, absl::Seconds(1))), ".");
  }
  if (status == v1::RUN_RUNNING) return "The run is running again.";
  const bool passive = status == v1::RUN_PREEMPTED || status == v1::RUN_PRUNED;
  return absl::StrCat("The run ", passive ? "was " : "", Words(v1::RunStatus_Name(status)), ".");
}

}  // namespace

std::vector<std::string> ArtifactsOf(const v1::RunSettings& settings,
                                     const std::vector<v1::Mark>& marks) {
  std::vector<std::string> checkpoints;
  for (const v1::Mark& mark : marks) {
    if (mark.has_checkpoint_saved()) checkpoints.push_back(mark.checkpoint_saved());
    if (mark.has_checkpoint_withdrawn()) std::erase(checkpoints, mark.checkpoint_withdrawn());
  }
  std::vector<std::string> artifacts(settings.artifacts().begin(), settings.artifacts().end());
  if (!checkpoints.empty()) artifacts.push_back(checkpoints.back());
  return artifacts;
}

void RunAuditor::Remember(const RunState& state) {
  drift_revision_ = state.DriftRevision();
  recorded_events_.clear();
  const v1::Drift drift = state.Drift();
  v1::Activity& activity = *run_.head.mutable_activity();
  activity.set_open_events(0);
  activity.set_unrecovered_events(0);
  for (const v1::Event& event : drift.events()) {
    recorded_events_[event.id()] = {event.kind(), event.severity(), event.outcome()};
    const bool unrecovered = event.outcome() == v1::OUTCOME_NOT_RECOVERING;
    if (unrecovered) activity.set_unrecovered_events(activity.unrecovered_events() + 1);
    if (unrecovered || event.outcome() == v1::OUTCOME_OPEN) {
      activity.set_open_events(activity.open_events() + 1);
    }
  }
}

absl::StatusOr<bool> RunAuditor::NoteEvents(const RunState& state, absl::Time now) {
  if (state.DriftRevision() == drift_revision_) return false;
  const v1::Drift drift = state.Drift();
  const std::vector<std::string> artifacts = ArtifactsOf(state.settings(), state.marks());
  for (const v1::Event& event : drift.events()) {
    const auto known = recorded_events_.find(event.id());
    const bool raised = known == recorded_events_.end();
    if (!raised && known->second == EventState(event.kind(), event.severity(), event.outcome())) {
      continue;
    }
    if (raised) {
      auto& counts = *run_.head.mutable_activity()->mutable_events();
      ++counts[ShortName(v1::EventKind_Name(event.kind()))];
    }
    v1::AuditRecord record;
    *record.mutable_notice()->mutable_event() = event;
    if (event.outcome() == v1::OUTCOME_RECOVERED || event.outcome() == v1::OUTCOME_ROLLED_BACK) {
      run_.head.set_stale_before(std::max(run_.head.stale_before(), run_.position()));
      if (event.id() == run_.head.directed_event()) WithdrawDirective(record);
    }
    record.mutable_artifacts()->Add(artifacts.begin(), artifacts.end());
    RETURN_IF_ERROR(Append(record, raised ? v1::NOTICE_EVENT_RAISED : v1::NOTICE_EVENT_UPDATED,
                           event.text(), now));
  }
  Remember(state);
  return true;
}

absl::Status RunAuditor::NoteMove(const v1::Mark& mark, absl::Time now) {
  run_.head.set_stale_before(run_.position() + 1);
  v1::AuditRecord record;
  WithdrawDirective(record);
  *record.mutable_notice()->mutable_mark() = mark;
  const std::string cause =
      mark.directive_id() == 0 ? "" : absl::StrCat(", as directive ", mark.directive_id(), " said");
  return Append(record, v1::NOTICE_MOVE_APPLIED,
                absl::StrCat("The trainer applied ", mark.move_applied(), " at step ",
                             Count(mark.step()), cause, "."),
                now);
}

absl::Status RunAuditor::ChangeStatus(v1::RunStatus status, absl::Time now) {
  if (status == run_.status()) return absl::OkStatus();
  const std::string text = StatusText(status, run_.head.activity(), now);
  run_.head.mutable_activity()->set_status(status);
  v1::AuditRecord record;
  record.mutable_notice()->set_status(status);
  return Append(record, v1::NOTICE_STATUS_CHANGED, text, now);
}

absl::StatusOr<uint64_t> RunAuditor::NoteServed(v1::AuditRecord record, absl::Time now) {
  RETURN_IF_ERROR(Append(record, v1::NOTICE_RECOMMENDATION_SERVED, record.report().summary(), now));
  return record.notice().id();
}

absl::Status RunAuditor::Conclude(const Diagnosis& diagnosis, absl::Time now) {
  const v1::Report& report = diagnosis.record.report();
  const v1::Standing before = std::exchange(run_.standing, StandingOf(diagnosis.record, now));
  RETURN_IF_ERROR(RunTable(database_).PutStanding(run_, diagnosis.contender));
  RETURN_IF_ERROR(NoteOutcomes(diagnosis.record, now));

  // Every run starts out undetermined and left alone, which is no news.
  const bool new_label = run_.standing.label() != before.label();
  if (new_label || run_.standing.move() != (before.has_time() ? before.move() : "no_action")) {
    v1::AuditRecord record = diagnosis.record;
    if (run_.standing.move() != run_.head.directed_move()) WithdrawDirective(record);
    RETURN_IF_ERROR(Append(record,
                           new_label ? v1::NOTICE_CEILING_CHANGED : v1::NOTICE_ADVICE_CHANGED,
                           report.summary(), now));
  }
  if (!DirectiveDue(diagnosis.record)) return absl::OkStatus();
  run_.head.set_directed_move(report.recommendation().move());
  run_.head.set_directed_event(report.rollback().event_id());
  v1::AuditRecord record = diagnosis.record;
  return Append(record, v1::NOTICE_DIRECTIVE,
                absl::StrCat("The trainer is told to ", report.recommendation().text(), "."), now);
}

absl::Status RunAuditor::NoteOutcomes(const v1::AuditRecord& diagnosed, absl::Time now) {
  for (const v1::MoveOutcome& outcome : diagnosed.report().guidance().outcomes()) {
    const std::string key = absl::StrCat(outcome.move(), "@", outcome.applied_step());
    auto& judged = *run_.head.mutable_judged();
    if (!outcome.settled() || absl::c_linear_search(judged, key)) continue;
    if (judged.size() == RunState::kMaxMarks) judged.erase(judged.begin());
    *judged.Add() = key;
    v1::AuditRecord record = diagnosed;
    *record.mutable_notice()->mutable_outcome() = outcome;
    RETURN_IF_ERROR(Append(record, v1::NOTICE_MOVE_JUDGED, outcome.text(), now));
  }
  return absl::OkStatus();
}

// A directive rests on a report that knows of this attempt and of every move applied so far.
bool RunAuditor::DirectiveDue(const v1::AuditRecord& record) const {
  const v1::Report& report = record.report();
  const storage::RunHead& head = run_.head;
  const std::string& move = report.recommendation().move();
  if (run_.status() != v1::RUN_RUNNING || head.from_file() || head.attempt_unseen() ||
      record.inputs(0).position() < head.stale_before() ||
      !absl::c_linear_search(run_.settings.armed_moves(), move)) {
    return false;
  }
  if (report.has_rollback()) return report.rollback().event_id() != head.directed_event();
  return move != head.directed_move() && !report.guidance().for_next_run();
}

void RunAuditor::WithdrawDirective(v1::AuditRecord& record) {
  record.mutable_notice()->set_withdraws_directive(!run_.head.directed_move().empty());
  run_.head.clear_directed_move();
}

absl::Status RunAuditor::Append(v1::AuditRecord& record, v1::NoticeKind kind,
                                const std::string& text, absl::Time now) {
  record.set_build(BuildId());
  v1::Notice& notice = *record.mutable_notice();
  notice.set_kind(kind);
  notice.set_text(text);
  notice.set_run_id(run_.id);
  notice.set_run_name(run_.name);
  *notice.mutable_time() = ToTimestamp(now);
  if (record.has_report()) {
    v1::Report& report = *record.mutable_report();
    report.mutable_trace()->clear_curve();
    notice.set_step(report.trace().last_step());
    notice.set_label(report.ceiling().label());
    *notice.mutable_recommendation() = report.recommendation();
    if (report.has_rollback()) *notice.mutable_rollback() = report.rollback();
  } else {
    if (const auto& activity = run_.head.activity(); activity.has_last_step()) {
      notice.set_step(activity.last_step());
    }
    v1::AuditInput& input = *record.add_inputs();
    input.set_run_id(run_.id);
    input.set_position(run_.position());
  }
  RETURN_IF_ERROR(AuditLog(database_).Append(record));
  if (kind != v1::NOTICE_RECOMMENDATION_SERVED) news_.push_back(notice);
  return absl::OkStatus();
}

}  // namespace optatlas
