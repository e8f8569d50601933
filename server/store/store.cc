#include "server/store/store.h"

#include <fcntl.h>
#include <sys/statfs.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/crypto.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

constexpr char kFileName[] = "optatlas.db";
constexpr int kApplicationId = 0x4F505441;  // "OPTA"
constexpr size_t kIdleReaders = 8;

// Entry i takes a database from format i to format i + 1.
constexpr const char* kMigrations[Store::kFormatVersion] = {R"sql(
  CREATE TABLE meta (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

  -- A deleted run keeps its id and loses its name, so that a journal cannot bring it back.
  CREATE TABLE runs (
    key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT UNIQUE, asked_name TEXT,
    created_ms INTEGER, run_group TEXT, family TEXT, parent TEXT,
    standing BLOB, settings BLOB, contender BLOB);
  CREATE INDEX runs_by_asked_name ON runs (asked_name);
  CREATE INDEX runs_by_group ON runs (run_group, family);
  CREATE INDEX runs_by_parent ON runs (parent);

  -- Apart from runs, so that a commit rewrites few pages.
  CREATE TABLE heads (
    run INTEGER PRIMARY KEY, status INTEGER, points INTEGER, last_seen_ms INTEGER,
    gap_ms INTEGER, undiagnosed INTEGER, waiting INTEGER, head BLOB);
  CREATE TABLE writers (
    run INTEGER, id TEXT, writer BLOB, PRIMARY KEY (run, id)) WITHOUT ROWID;
  CREATE INDEX writers_by_id ON writers (id);

  CREATE TABLE chunks (run INTEGER, position INTEGER, packed INTEGER, chunk BLOB);
  CREATE UNIQUE INDEX chunks_by_position ON chunks (run, position);
  CREATE TABLE saved_runs (run INTEGER PRIMARY KEY, build TEXT, position INTEGER, saved BLOB);

  -- AUTOINCREMENT remembers the last id even if its record is removed.
  CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run_id TEXT, kind INTEGER, body_digest BLOB,
    digest BLOB, body BLOB);
  CREATE INDEX audit_by_run ON audit (run_id, id);
)sql"};

// SQLite's write-ahead log needs shared memory and honest locks.
absl::Status RefuseNetworkFileSystem(const Path& folder) {
  constexpr struct {
    uint32_t magic;
    const char* name;
  } kNetworked[] = {{0x6969, "NFS"},       {0x517B, "SMB"},        {0xFF534D42, "CIFS"},
                    {0xFE534D42, "SMB"},   {0x0BD00BD0, "Lustre"}, {0x47504653, "GPFS"},
                    {0x00C36400, "Ceph"},  {0x19830326, "BeeGFS"}, {0x5346414F, "AFS"},
                    {0x6B414653, "AFS"},   {0x01021997, "9P"},     {0xAAD7AAEA, "PanFS"},
                    {0x18031977, "WekaFS"}};
  struct statfs facts {};
  if (statfs(folder.c_str(), &facts) != 0) return absl::ErrnoToStatus(errno, folder.string());
  for (const auto& [magic, name] : kNetworked) {
    if (static_cast<uint32_t>(facts.f_type) == magic) {
      return absl::FailedPreconditionError(
          absl::StrCat(folder.string(), " is on a network file system (", name,
                       "), where the database is not safe; give --data a folder on a local disk"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<File> ClaimFolder(const Path& folder) {
  RETURN_IF_ERROR(MakeFolder(folder));
  RETURN_IF_ERROR(RefuseNetworkFileSystem(folder));
  ASSIGN_OR_RETURN(File lock, File::Open(folder / "lock", O_RDWR | O_CREAT));
  ASSIGN_OR_RETURN(const bool locked, lock.TryLock());
  if (!locked) {
    return absl::FailedPreconditionError(absl::StrCat("another server is using ", folder.string(),
                                                      "; stop it, or give --data another folder"));
  }
  return lock;
}

// 0 for an empty database.
absl::StatusOr<int64_t> FormatVersion(Database& database, const Path& path) {
  ASSIGN_OR_RETURN(const int64_t tables, database.Integer("SELECT count(*) FROM sqlite_master"));
  ASSIGN_OR_RETURN(const int64_t application, database.Integer("PRAGMA application_id"));
  ASSIGN_OR_RETURN(const int64_t version, database.Integer("PRAGMA user_version"));
  if (tables == 0) return 0;
  if (application != kApplicationId || version < 1) {
    return absl::FailedPreconditionError(
        absl::StrCat(path.string(), " is not an optatlas database"));
  }
  if (version > Store::kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat(path.string(), " has format ", version,
                                                      ", and this server reads up to ",
                                                      Store::kFormatVersion, "; upgrade optatlas"));
  }
  return version;
}

absl::Status Migrate(Database& database, int64_t version) {
  if (version == Store::kFormatVersion) return absl::OkStatus();
  RETURN_IF_ERROR(database.Run("BEGIN"));
  for (; version < Store::kFormatVersion; ++version) {
    RETURN_IF_ERROR(database.RunScript(kMigrations[version]));
  }
  RETURN_IF_ERROR(database.Run("INSERT OR IGNORE INTO meta VALUES ('id', ?)", {RandomId()}));
  return database.RunScript(absl::StrCat("PRAGMA application_id = ", kApplicationId,
                                         "; PRAGMA user_version = ", version, "; COMMIT"));
}

// `to` appears whole or not at all.
absl::Status CopyDatabase(const Path& from, const Path& to) {
  if (std::error_code ignored; exists(to, ignored)) {
    return absl::AlreadyExistsError(absl::StrCat(to.string(), " exists; move it aside first"));
  }
  RETURN_IF_ERROR(File::Open(from, O_RDONLY).status());
  ASSIGN_OR_RETURN(const auto source, Database::Open(from, Database::Access::kRead));
  ASSIGN_OR_RETURN(const int64_t version, FormatVersion(*source, from));
  if (version == 0) return absl::FailedPreconditionError(from.string() + " is empty");

  const Path draft = absl::StrCat(absolute(to).string(), ".", RandomId(), ".tmp");
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  ASSIGN_OR_RETURN(const File file, File::Open(draft, O_WRONLY | O_CREAT | O_EXCL));
  // This reads every table, so it also finds damage.
  RETURN_IF_ERROR(source->Run("VACUUM INTO ?", {draft.string()}));
  // The copy will number its notices on its own, so clients must not take it for the original.
  ASSIGN_OR_RETURN(auto copy, Database::Open(draft, Database::Access::kWrite));
  RETURN_IF_ERROR(copy->Run("REPLACE INTO meta VALUES ('id', ?)", {RandomId()}));
  copy.reset();
  RETURN_IF_ERROR(file.Sync());
  if (rename(draft.c_str(), to.c_str()) != 0) return absl::ErrnoToStatus(errno, to.string());
  ASSIGN_OR_RETURN(const File folder, File::Open(draft.parent_path(), O_RDONLY));
  return folder.Sync();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const Path& folder) {
  ASSIGN_OR_RETURN(File lock, ClaimFolder(folder));
  std::unique_ptr<Store> store(new Store(folder / kFileName, std::move(lock)));
  // SQLite would let others read it, and gives its side files the same mode.
  RETURN_IF_ERROR(File::Open(store->path_, O_RDWR | O_CREAT).status());
  ASSIGN_OR_RETURN(store->writer_, Database::Open(store->path_, Database::Access::kWrite));
  Database& database = *store->writer_;
  ASSIGN_OR_RETURN(const int64_t version, FormatVersion(database, store->path_));
  RETURN_IF_ERROR(database.RunScript(R"sql(
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 33554432;
  )sql"));
  RETURN_IF_ERROR(Migrate(database, version));
  RETURN_IF_ERROR(database.Query("SELECT value FROM meta WHERE name = 'id'", {}, [&](const Row& r) {
    store->id_ = r.Text(0);
    return absl::OkStatus();
  }));
  return store;
}

absl::Status Store::Backup(const Path& folder, const Path& backup) {
  return CopyDatabase(folder / kFileName, backup);
}

absl::Status Store::Restore(const Path& backup, const Path& folder) {
  ASSIGN_OR_RETURN(const File lock, ClaimFolder(folder));
  const Path log = folder / absl::StrCat(kFileName, "-wal");
  if (std::error_code ignored; exists(log, ignored)) {
    return absl::AlreadyExistsError(
        absl::StrCat(log.string(), " belongs to another database; move both aside first"));
  }
  return CopyDatabase(backup, folder / kFileName);
}

absl::StatusOr<Store::Reader> Store::Read() {
  std::unique_ptr<Database> database;
  if (const std::lock_guard lock(mutex_); !idle_readers_.empty()) {
    database = std::move(idle_readers_.back());
    idle_readers_.pop_back();
  }
  if (!database) {
    ASSIGN_OR_RETURN(database, Database::Open(path_, Database::Access::kRead));
  }
  return Reader(database.release(), [this](Database* used) {
    std::unique_ptr<Database> returned(used);
    const std::lock_guard lock(mutex_);
    if (returned->TakeFailure().ok() && idle_readers_.size() < kIdleReaders) {
      idle_readers_.push_back(std::move(returned));
    }
  });
}

uint64_t Store::SizeOnDisk() const {
  uint64_t total = 0;
  for (const Path& file : {path_, Path(path_.string() + "-wal")}) {
    std::error_code error;
    const uint64_t size = file_size(file, error);
    total += error ? 0 : size;
  }
  return total;
}

}  // namespace optatlas
