#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "optatlas/v1/audit.pb.h"
#include "server/store/run_table.h"

namespace optatlas {

// A report, with all that is needed to make it again.
struct Diagnosis {
  RunKey run = 0;
  v1::AuditRecord record;  // Has its inputs, options, artifacts and report.
  v1::Contender contender;
};

// The run's artifacts and its latest checkpoint.
std::vector<std::string> ArtifactsOf(const v1::RunSettings& settings,
                                     const std::vector<v1::Mark>& marks);

// Decides what of one run goes into the audit log, and when its trainer gets a directive. It
// changes `run`, which its owner must then store.
class RunAuditor {
 public:
  RunAuditor(Database& database, StoredRun& run) : database_(database), run_(run) {}

  // Takes the events of `state`, which has just been loaded, as on record already.
  void Remember(const RunState& state);

  // Records the events that are new or changed. True if there were any.
  absl::StatusOr<bool> NoteEvents(const RunState& state, absl::Time now);
  absl::Status NoteMove(const v1::Mark& mark, absl::Time now);
  absl::Status ChangeStatus(v1::RunStatus status, absl::Time now);

  // Returns the record's id.
  absl::StatusOr<uint64_t> NoteServed(v1::AuditRecord record, absl::Time now);

  // Makes a background diagnosis the run's standing, and records whatever it changes.
  absl::Status Conclude(const Diagnosis& diagnosis, absl::Time now);

  // What trainers and watchers have not been told yet.
  std::vector<v1::Notice> TakeNews() { return std::exchange(news_, {}); }

 private:
  using EventState = std::tuple<v1::EventKind, v1::Severity, v1::Outcome>;

  absl::Status NoteOutcomes(const v1::AuditRecord& record, absl::Time now);
  bool DirectiveDue(const v1::AuditRecord& record) const;
  // Makes `record` say so, if a directive is out.
  void WithdrawDirective(v1::AuditRecord& record);
  absl::Status Append(v1::AuditRecord& record, v1::NoticeKind kind, const std::string& text,
                      absl::Time now);

  Database& database_;
  StoredRun& run_;
  uint64_t drift_revision_ = 0;
  std::map<uint64_t, EventState> recorded_events_;
  std::vector<v1::Notice> news_;
};

}  // namespace optatlas
