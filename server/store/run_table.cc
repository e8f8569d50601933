#include "server/store/run_table.h"

#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "common/timestamp.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

#define SELECT_RUNS                                             \
  "SELECT key, id, name, created_ms, standing, settings, head " \
  "FROM runs JOIN heads ON run = key "

absl::Status ReadRun(const Row& row, StoredRun& run) {
  run.key = row.Integer(0);
  run.id = row.Text(1);
  run.name = row.Text(2);
  run.created = absl::FromUnixMillis(row.Integer(3));
  RETURN_IF_ERROR(row.Parse(4, run.standing));
  RETURN_IF_ERROR(row.Parse(5, run.settings));
  return row.Parse(6, run.head);
}

// Empty for a run that can have no siblings.
std::string FamilyOf(const v1::RunSettings& settings) {
  if (settings.group().empty() || settings.model().empty()) return "";
  return absl::StrCat(settings.model().size(), ":", settings.model(), settings.data());
}

}  // namespace

v1::Run StoredRun::ToProto() const {
  v1::Run run;
  run.set_id(id);
  run.set_name(name);
  *run.mutable_created() = ToTimestamp(created);
  *run.mutable_activity() = head.activity();
  if (standing.has_time()) *run.mutable_standing() = standing;
  *run.mutable_settings() = settings;
  return run;
}

absl::StatusOr<StoredRun> RunTable::Get(RunKey key) {
  StoredRun run;
  RETURN_IF_ERROR(database_.Query(SELECT_RUNS "WHERE key = ?", {key},
                                  [&](const Row& row) { return ReadRun(row, run); }));
  if (run.key == 0) return absl::NotFoundError("the run has been deleted");
  return run;
}

absl::StatusOr<StoredRun> RunTable::Find(absl::string_view name_or_id) {
  // An id comes first: any run can take another's id as its name, and must not stand in for it.
  ASSIGN_OR_RETURN(RunKey key, KeyOfId(name_or_id));
  ASSIGN_OR_RETURN(const RunKey named,
                   database_.Integer("SELECT key FROM runs WHERE name = ?", {name_or_id}));
  if (key != 0) {
    absl::StatusOr<StoredRun> run = Get(key);
    if (named == 0 || !absl::IsNotFound(run.status())) return run;
  }
  if (named != 0) return Get(named);
  return absl::NotFoundError(absl::StrCat("there is no run \"", name_or_id.substr(0, kMaxNameBytes),
                                          "\"; `optatlas runs` lists them"));
}

absl::StatusOr<std::vector<StoredRun>> RunTable::List(const RunFilter& filter, RunKey after,
                                                      int count) {
#define MATCHING                                                              \
  "key > ?1 AND (?2 = '' OR run_group = ?2) AND (?4 = 0 OR status = ?4) AND " \
  "last_seen_ms >= ?5 ORDER BY key LIMIT ?6"
  const char* sql = filter.name.empty() ? SELECT_RUNS "WHERE " MATCHING
                                        : SELECT_RUNS
                        "WHERE (name = ?3 OR asked_name = ?3) AND " MATCHING;
  std::vector<StoredRun> runs;
  RETURN_IF_ERROR(database_.Query(
      sql,
      {after, filter.group, filter.name, filter.status.value_or(v1::RUN_UNSPECIFIED),
       absl::ToUnixMillis(filter.seen_since), count},
      [&](const Row& row) {
        RETURN_IF_ERROR(ReadRun(row, runs.emplace_back()));
        runs.back().settings.clear_schedule();
        return absl::OkStatus();
      }));
  return runs;
}

absl::StatusOr<RunKey> RunTable::KeyOfId(absl::string_view id) {
  return database_.Integer("SELECT key FROM runs WHERE id = ?", {id});
}

absl::StatusOr<RunKey> RunTable::KeyToContinue(const v1::Open& open) {
  return database_.Integer(R"sql(
    SELECT coalesce((SELECT max(run) FROM writers JOIN runs ON key = run
                     WHERE writers.id = ?1 AND (name = ?2 OR asked_name = ?2)),
                    (SELECT key FROM runs WHERE ?3 AND name = ?2),
                    (SELECT max(key) FROM runs WHERE name = ?2 OR asked_name = ?2)))sql",
                           {open.writer_id(), open.name(), !open.source().empty()});
}

absl::StatusOr<std::vector<RunKey>> RunTable::Keys(const char* sql, Database::Values values) {
  std::vector<RunKey> keys;
  RETURN_IF_ERROR(database_.Query(sql, values, [&](const Row& row) {
    keys.push_back(row.Integer(0));
    return absl::OkStatus();
  }));
  return keys;
}

absl::StatusOr<std::vector<RunKey>> RunTable::Siblings(const StoredRun& run, int count) {
  const std::string family = FamilyOf(run.settings);
  if (family.empty()) return std::vector<RunKey>();
  return Keys(R"sql(
    SELECT key FROM runs JOIN heads ON run = key
    WHERE run_group = ? AND family = ? AND parent IS NULL AND key != ? AND points > 0
    ORDER BY points DESC, key LIMIT ?)sql",
              {run.settings.group(), family, run.key, count});
}

absl::StatusOr<std::vector<RunKey>> RunTable::Pilots(const StoredRun& run, int count) {
  return Keys(R"sql(
    SELECT key FROM runs JOIN heads ON run = key
    WHERE parent IN (?, ?) AND key != ? AND points > 0 ORDER BY key DESC LIMIT ?)sql",
              {run.id, run.name, run.key, count});
}

absl::StatusOr<std::vector<RunKey>> RunTable::Silent(absl::Time now, absl::Duration least) {
  return Keys(
      "SELECT run FROM heads WHERE status = ? AND last_seen_ms + max(?, 5 * gap_ms) < ? LIMIT 1000",
      {v1::RUN_RUNNING, absl::ToInt64Milliseconds(least), absl::ToUnixMillis(now)});
}

absl::StatusOr<std::vector<RunKey>> RunTable::Expired(absl::Time time) {
  return Keys("SELECT run FROM heads WHERE status != ? AND last_seen_ms < ? LIMIT 16",
              {v1::RUN_RUNNING, absl::ToUnixMillis(time)});
}

absl::StatusOr<std::vector<RunKey>> RunTable::Undiagnosed() {
  return Keys("SELECT run FROM heads WHERE undiagnosed", {});
}

absl::StatusOr<std::vector<RunKey>> RunTable::WaitingForRanks() {
  return Keys("SELECT run FROM heads WHERE waiting", {});
}

absl::StatusOr<std::vector<v1::Writer>> RunTable::Writers(RunKey key) {
  std::vector<v1::Writer> writers;
  RETURN_IF_ERROR(
      database_.Query("SELECT writer FROM writers WHERE run = ?", {key},
                      [&](const Row& row) { return row.Parse(0, writers.emplace_back()); }));
  return writers;
}

absl::StatusOr<std::optional<v1::Contender>> RunTable::Contender(RunKey key) {
  std::optional<v1::Contender> contender;
  RETURN_IF_ERROR(
      database_.Query("SELECT contender FROM runs WHERE key = ? AND contender NOT NULL", {key},
                      [&](const Row& row) { return row.Parse(0, contender.emplace()); }));
  return contender;
}

absl::StatusOr<RunKey> RunTable::Create(absl::string_view id, absl::string_view name,
                                        absl::Time now) {
  ASSIGN_OR_RETURN(const int64_t created, database_.Integer("SELECT max(key) FROM runs"));
  if (created >= kMaxRuns) {
    ASSIGN_OR_RETURN(const int64_t kept, database_.Integer("SELECT count(*) FROM heads"));
    if (kept >= kMaxRuns) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the server holds its limit of ", kMaxRuns, " runs; delete some"));
    }
  }
  ASSIGN_OR_RETURN(int64_t number,
                   database_.Integer("SELECT count(*) FROM runs WHERE asked_name = ?", {name}));
  StoredRun run{.name = std::string(name)};
  while (true) {
    ASSIGN_OR_RETURN(run.key, database_.Integer(R"sql(
      INSERT INTO runs (id, name, asked_name, created_ms) VALUES (?, ?, ?, ?)
      ON CONFLICT (name) DO NOTHING RETURNING key)sql",
                                                {id, run.name, name, absl::ToUnixMillis(now)}));
    if (run.key != 0) break;
    number = std::max<int64_t>(number + 1, 2);
    run.name = absl::StrCat(name, "-", number);
  }
  run.head.mutable_activity()->set_status(v1::RUN_RUNNING);
  *run.head.mutable_activity()->mutable_last_seen() = ToTimestamp(now);
  RETURN_IF_ERROR(PutHead(run));
  return run.key;
}

absl::Status RunTable::PutHead(const StoredRun& run) {
  const v1::Activity& activity = run.head.activity();
  return database_.Run("REPLACE INTO heads VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                       {run.key, run.status(), activity.points(),
                        absl::ToUnixMillis(FromTimestamp(activity.last_seen())), run.head.gap_ms(),
                        activity.points() > 0 && run.standing.position() < run.position(),
                        run.head.waits_for_ranks(), Blob{run.head.SerializeAsString()}});
}

absl::Status RunTable::PutSettings(const StoredRun& run) {
  return database_.Run(
      "UPDATE runs SET settings = ?, run_group = ?, family = ?, parent = nullif(?, '') "
      "WHERE key = ?",
      {Blob{run.settings.SerializeAsString()}, run.settings.group(), FamilyOf(run.settings),
       run.settings.pilot().parent(), run.key});
}

absl::Status RunTable::PutStanding(const StoredRun& run, const v1::Contender& contender) {
  return database_.Run(
      "UPDATE runs SET standing = ?, contender = ? WHERE key = ?",
      {Blob{run.standing.SerializeAsString()}, Blob{contender.SerializeAsString()}, run.key});
}

absl::Status RunTable::PutWriter(RunKey key, const v1::Writer& writer) {
  return database_.Run(
      "INSERT INTO writers VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET writer = ?3",
      {key, writer.id(), Blob{writer.SerializeAsString()}});
}

absl::Status RunTable::Delete(RunKey key) {
  for (const char* sql :
       {"DELETE FROM chunks WHERE run = ?", "DELETE FROM saved_runs WHERE run = ?",
        "DELETE FROM writers WHERE run = ?", "DELETE FROM heads WHERE run = ?",
        "REPLACE INTO runs (key, id) SELECT key, id FROM runs WHERE key = ?"}) {
    RETURN_IF_ERROR(database_.Run(sql, {key}));
  }
  return absl::OkStatus();
}

}  // namespace optatlas
