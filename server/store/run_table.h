// Runs and their writers in the database.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "optatlas/storage/storage.pb.h"
#include "optatlas/v1/portfolio.pb.h"
#include "optatlas/v1/stream.pb.h"
#include "server/store/run_log.h"

namespace optatlas {

struct StoredRun {
  RunKey key = 0;
  std::string id;
  std::string name;
  absl::Time created;
  v1::Standing standing;
  v1::RunSettings settings;
  storage::RunHead head;

  uint64_t position() const { return head.activity().position(); }
  v1::RunStatus status() const { return head.activity().status(); }
  v1::Run ToProto() const;
};

// Empty parts match every run.
struct RunFilter {
  std::string group;
  std::string name;  // That the run has, or asked for.
  std::optional<v1::RunStatus> status;
  absl::Time seen_since = absl::UnixEpoch();
};

// A view of a connection, which must outlive it.
class RunTable {
 public:
  explicit RunTable(Database& database) : database_(database) {}

  // These give NotFound for a deleted run.
  absl::StatusOr<StoredRun> Get(RunKey key);
  absl::StatusOr<StoredRun> Find(absl::string_view name_or_id);

  // Oldest first, from the run after `after`.
  absl::StatusOr<std::vector<StoredRun>> List(const RunFilter& filter, RunKey after, int count);

  // These give 0 if there is none. The first also finds a deleted run.
  absl::StatusOr<RunKey> KeyOfId(absl::string_view id);
  absl::StatusOr<RunKey> KeyToContinue(const v1::Open& open);

  // The longest other runs of the same group, model and data, and the latest pilots.
  absl::StatusOr<std::vector<RunKey>> Siblings(const StoredRun& run, int count);
  absl::StatusOr<std::vector<RunKey>> Pilots(const StoredRun& run, int count);

  // Running runs that have been silent for `least`, and for five times their longest recent gap.
  absl::StatusOr<std::vector<RunKey>> Silent(absl::Time now, absl::Duration least);
  // A few of the runs that are not running, and were last seen before `time`.
  absl::StatusOr<std::vector<RunKey>> Expired(absl::Time time);
  // Those that have grown since their standing.
  absl::StatusOr<std::vector<RunKey>> Undiagnosed();
  absl::StatusOr<std::vector<RunKey>> WaitingForRanks();

  absl::StatusOr<std::vector<v1::Writer>> Writers(RunKey key);
  // Null if the run has not been diagnosed.
  absl::StatusOr<std::optional<v1::Contender>> Contender(RunKey key);

  // Under `name` or, if that is taken, "name-2", "name-3" and so on.
  absl::StatusOr<RunKey> Create(absl::string_view id, absl::string_view name, absl::Time now);
  absl::Status PutHead(const StoredRun& run);
  absl::Status PutSettings(const StoredRun& run);
  absl::Status PutStanding(const StoredRun& run, const v1::Contender& contender);
  absl::Status PutWriter(RunKey key, const v1::Writer& writer);
  // Removes all but the id.
  absl::Status Delete(RunKey key);

 private:
  absl::StatusOr<std::vector<RunKey>> Keys(const char* sql, Database::Values values);

  Database& database_;
};

}  // namespace optatlas
