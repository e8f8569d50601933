#include "client/cli/server_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "common/timestamp.h"
#include "lib/base/text.h"
#include "lib/report/report_text.h"

namespace optatlas {
namespace {

std::string Ago(absl::Duration age) {
  const int64_t seconds = std::max<int64_t>(absl::ToInt64Seconds(age), 0);
  for (const auto& [length, unit] : {std::pair(86'400, "d"), {3600, "h"}, {60, "min"}}) {
    if (seconds >= int64_t{2} * length) return absl::StrCat(seconds / length, " ", unit, " ago");
  }
  return absl::StrCat(seconds, " s ago");
}

std::string LocalTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", FromTimestamp(time), absl::LocalTimeZone());
}

std::string KindOf(const v1::Notice& notice) { return Words(v1::NoticeKind_Name(notice.kind())); }

std::string EventsOf(const v1::Activity& activity) {
  uint64_t events = 0;
  for (const auto& [kind, count] : activity.events()) events += count;
  if (activity.open_events() == 0) return absl::StrCat(events);
  return absl::StrCat(events, " (", activity.open_events(), " open)");
}

}  // namespace

std::string RunsText(const v1::ListRunsResponse& listed, absl::Time now) {
  if (listed.runs().empty()) return "There are no runs; `optatlas send FILE` adds one.\n";
  std::vector<std::vector<std::string>> rows = {
      {"RUN", "STATUS", "STEP", "LOSS", "SEEN", "EVENTS", "PHASE", "CEILING", "MOVE", "DIAGNOSED"}};
  for (const v1::Run& run : listed.runs()) {
    const v1::Activity& activity = run.activity();
    std::vector<std::string>& row = rows.emplace_back();
    row = {run.name(),
           Words(v1::RunStatus_Name(activity.status())),
           activity.has_last_step() ? Count(activity.last_step()) : "",
           activity.has_last_loss() ? Number(activity.last_loss()) : "",
           Ago(now - FromTimestamp(activity.last_seen())),
           EventsOf(activity)};
    if (!run.has_standing()) continue;
    const v1::Standing& standing = run.standing();
    row.insert(row.end(), {Words(v1::Phase_Name(standing.phase())),
                           Words(v1::CeilingLabel_Name(standing.label())), standing.move(),
                           Ago(now - FromTimestamp(standing.time()))});
  }
  return Table(rows, 0);
}

std::string NoticeText(const v1::Notice& notice) {
  return absl::StrCat(LocalTime(notice.time()), "  ", notice.run_name(),
                      notice.has_step() ? ", step " + Count(notice.step()) : "", ": ",
                      KindOf(notice), ": ", absl::StrReplaceAll(notice.text(), {{"\n", " "}}),
                      "\n");
}

std::string AuditListText(const v1::ListAuditRecordsResponse& listed) {
  if (listed.records().empty()) return "There are no audit records.\n";
  std::string text;
  for (const v1::AuditRecord& record : listed.records()) {
    const v1::Notice& notice = record.notice();
    absl::StrAppendFormat(
        &text, "%4d  %s", notice.id(),
        record.erased() ? KindOf(notice) + ": erased with its run\n" : NoticeText(notice));
  }
  return text;
}

std::string AuditRecordText(const v1::AuditRecord& record) {
  const v1::Notice& notice = record.notice();
  std::vector<std::vector<std::string>> rows = {
      {"Record", absl::StrCat(notice.id(), ", ", KindOf(notice))}, {"Digest", record.digest()}};
  if (record.erased()) return Table(rows, 0) + "It was erased with its run.\n";
  rows.push_back({"Time", LocalTime(notice.time())});
  rows.push_back({"Run", notice.run_name()});
  rows.push_back({"Build", record.build()});
  for (const v1::AuditInput& input : record.inputs()) {
    rows.push_back(
        {"Input", absl::StrCat(Words(v1::InputRole_Name(input.role())), " ", input.run_id(),
                               ", up to log position ", input.position())});
  }
  for (const std::string& artifact : record.artifacts()) rows.push_back({"Artifact", artifact});
  std::string text = Table(rows, 0) + "\n";
  if (notice.text() != record.report().summary()) absl::StrAppend(&text, notice.text(), "\n");
  return record.has_report() ? text + ReportText(record.report()) : text;
}

std::string ReplayText(uint64_t id, const v1::Replay& replay) {
  return absl::StrCat("record ", id, ": ", Words(v1::ReplayVerdict_Name(replay.verdict())),
                      replay.detail().empty() ? "" : absl::StrCat(" (", replay.detail(), ")"));
}

std::string VerificationText(const v1::Verification& verification) {
  if (!verification.intact()) return "the audit chain is broken: " + verification.problem();
  if (verification.records() == 0) return "the audit chain is empty";
  return absl::StrCat(
      "the audit chain is intact: ", Count(static_cast<int64_t>(verification.records())),
      verification.records() == 1 ? " record" : " records", ", head ", verification.head());
}

}  // namespace optatlas
