#include "server/reporter.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "google/protobuf/util/field_comparator.h"
#include "google/protobuf/util/message_differencer.h"
#include "lib/advise/portfolio.h"
#include "lib/base/build_id.h"
#include "lib/base/status.h"
#include "lib/report/report.h"
#include "server/store/audit_log.h"

namespace optatlas {
namespace {

// More siblings than this sharpen a forecast little, and each has to be loaded.
constexpr int kFoundSiblings = 4;
constexpr int kFoundPilots = 16;

// The runs that a report consults, the run itself first.
struct Cast {
  std::vector<StoredRun> runs;
  std::vector<v1::AuditInput> inputs;

  absl::Status Add(absl::StatusOr<StoredRun> run, v1::InputRole role,
                   const std::string& pilot_move = "") {
    RETURN_IF_ERROR(run.status());
    v1::AuditInput& input = inputs.emplace_back();
    input.set_run_id(run->id);
    input.set_role(role);
    input.set_pilot_move(pilot_move);
    runs.push_back(*std::move(run));
    return absl::OkStatus();
  }
};

absl::StatusOr<Cast> FindCast(RunTable table, RunKey key, const v1::DiagnoseRequest& request) {
  if (request.siblings_size() + request.pilots_size() > kMaxRelatives) {
    return absl::InvalidArgumentError(
        absl::StrCat("a report takes at most ", kMaxRelatives, " siblings and pilots"));
  }
  Cast cast;
  RETURN_IF_ERROR(cast.Add(table.Get(key), v1::INPUT_RUN));
  ASSIGN_OR_RETURN(const auto siblings, table.Siblings(cast.runs[0], kFoundSiblings));
  ASSIGN_OR_RETURN(const auto pilots, table.Pilots(cast.runs[0], kFoundPilots));
  for (const std::string& name : request.siblings()) {
    RETURN_IF_ERROR(cast.Add(table.Find(name), v1::INPUT_SIBLING));
  }
  // Sorted, since a protobuf map has no order.
  for (const auto& [move, name] :
       std::map<std::string, std::string>(request.pilots().begin(), request.pilots().end())) {
    RETURN_IF_ERROR(cast.Add(table.Find(name), v1::INPUT_PILOT, move));
  }
  // One that was deleted a moment ago is simply left out.
  for (RunKey sibling : request.siblings().empty() ? siblings : std::vector<RunKey>()) {
    cast.Add(table.Get(sibling), v1::INPUT_SIBLING).IgnoreError();
  }
  for (RunKey pilot : pilots) cast.Add(table.Get(pilot), v1::INPUT_PILOT).IgnoreError();
  return cast;
}

// `views` go with the record's inputs.
absl::StatusOr<v1::Report> ReportFor(const v1::AuditRecord& record, std::vector<RunView> views) {
  Relatives relatives;
  for (int i = 1; i < record.inputs_size(); ++i) {
    const v1::AuditInput& input = record.inputs(i);
    if (views[i].snapshot->last() == nullptr) continue;
    if (!input.pilot_move().empty())
      views[i].settings.mutable_pilot()->set_move(input.pilot_move());
    (input.role() == v1::INPUT_PILOT ? relatives.pilots : relatives.siblings)
        .push_back(std::move(views[i]));
  }
  return MakeReport(std::move(views[0]), record.options(), relatives);
}

// Empty if they are the same.
std::string Difference(const google::protobuf::Message& recorded,
                       const google::protobuf::Message& recomputed) {
  constexpr size_t kLongest = 400;
  google::protobuf::util::DefaultFieldComparator comparator;
  comparator.set_treat_nan_as_equal(true);
  std::string text;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.set_field_comparator(&comparator);
    differencer.ReportDifferencesToString(&text);
    differencer.Compare(recorded, recomputed);
  }
  return text.substr(0, std::min(text.find('\n'), kLongest));
}

std::string ReplayDifference(const v1::AuditRecord& record, std::vector<RunView> views) {
  const v1::Notice& notice = record.notice();
  if (record.has_report()) {
    absl::StatusOr<v1::Report> report = ReportFor(record, std::move(views));
    if (!report.ok()) return std::string(report.status().message());
    report->mutable_trace()->clear_curve();
    return Difference(record.report(), *report);
  }
  const RunView& run = views[0];
  if (notice.has_event()) {
    for (const v1::Event& event : run.drift.events()) {
      if (event.id() == notice.event().id()) return Difference(notice.event(), event);
    }
    return "the event is not raised";
  }
  if (notice.has_mark()) {
    return run.marks.empty() ? "there is no mark" : Difference(notice.mark(), run.marks.back());
  }
  const Point* last = run.snapshot->last();
  return (last == nullptr ? 0 : last->step) == notice.step() ? "" : "the run is at another step";
}

v1::Replay Verdict(v1::ReplayVerdict verdict, const std::string& detail = "") {
  v1::Replay replay;
  replay.set_verdict(verdict);
  replay.set_detail(detail);
  return replay;
}

}  // namespace

absl::StatusOr<std::vector<PinnedRun>> Reporter::Pin(Database& database,
                                                     std::span<const StoredRun> runs) {
  std::vector<RunKey> keys;
  for (const StoredRun& run : runs) keys.push_back(run.key);
  std::vector<std::optional<PinnedRun>> in_memory = recorder_.Views(keys);
  std::vector<PinnedRun> pinned;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!in_memory[i]) {
      ASSIGN_OR_RETURN(FoldedRun folded, FoldedRun::Saved(database, keys[i], runs[i].position()));
      RETURN_IF_ERROR(folded.CatchUp(database, keys[i], runs[i].position()));
      in_memory[i] = {folded.position(), folded.state().View()};
    }
    pinned.push_back(*std::move(in_memory[i]));
    pinned.back().view.name = runs[i].name;
  }
  return pinned;
}

absl::StatusOr<Diagnosis> Reporter::Diagnose(RunKey run, const v1::DiagnoseRequest& request) {
  ASSIGN_OR_RETURN(const Store::Reader reader, store_.Read());
  ASSIGN_OR_RETURN(const Cast cast, FindCast(RunTable(*reader), run, request));
  ASSIGN_OR_RETURN(std::vector<PinnedRun> pinned, Pin(*reader, cast.runs));

  Diagnosis diagnosis{.run = run};
  v1::AuditRecord& record = diagnosis.record;
  std::vector<RunView> views;
  for (size_t i = 0; i < pinned.size(); ++i) {
    v1::AuditInput& input = *record.add_inputs() = cast.inputs[i];
    input.set_position(pinned[i].position);
    views.push_back(std::move(pinned[i].view));
  }
  *record.mutable_options() = request.options();
  // A file cannot say whether its run is over, and its report must not depend on being sent.
  if (cast.runs[0].status() == v1::RUN_FINISHED && !cast.runs[0].head.from_file()) {
    record.mutable_options()->set_finished(true);
  }
  for (std::string& artifact : ArtifactsOf(views[0].settings, views[0].marks)) {
    record.add_artifacts(std::move(artifact));
  }
  ASSIGN_OR_RETURN(*record.mutable_report(), ReportFor(record, views));
  diagnosis.contender = MakeContender(views[0], record.report());
  return diagnosis;
}

absl::StatusOr<v1::Replay> Reporter::Replay(uint64_t audit_id) {
  ASSIGN_OR_RETURN(const Store::Reader reader, store_.Read());
  ASSIGN_OR_RETURN(const v1::AuditRecord record, AuditLog(*reader).Get(audit_id));
  if (record.inputs().empty()) return Verdict(v1::REPLAY_INPUTS_DELETED, "its run was deleted");

  std::vector<RunView> views;
  for (const v1::AuditInput& input : record.inputs()) {
    ASSIGN_OR_RETURN(const RunKey key, RunTable(*reader).KeyOfId(input.run_id()));
    FoldedRun folded;
    const absl::Status read = folded.CatchUp(*reader, key, input.position());
    if (absl::IsNotFound(read)) {
      return Verdict(v1::REPLAY_INPUTS_DELETED,
                     absl::StrCat("run ", input.run_id(), " was deleted"));
    }
    RETURN_IF_ERROR(read);
    views.push_back(folded.state().View());
  }
  const std::string difference = ReplayDifference(record, std::move(views));
  if (difference.empty()) return Verdict(v1::REPLAY_MATCHES);
  if (record.build() == BuildId()) return Verdict(v1::REPLAY_DIFFERS, difference);
  return Verdict(v1::REPLAY_OTHER_BUILD, absl::StrCat("build ", record.build(), " wrote it, and ",
                                                      BuildId(), " differs: ", difference));
}

}  // namespace optatlas
