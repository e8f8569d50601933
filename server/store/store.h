#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/store/database.h"

namespace optatlas {

// A server's data folder: one database, with one connection that writes and many that read.
class Store {
 public:
  // Raised with each change of the schema or of a stored message.
  static constexpr int kFormatVersion = 1;

  // A connection on loan, for reading. Keep statements short: a long one holds up checkpoints.
  using Reader = std::unique_ptr<Database, std::function<void(Database*)>>;

  // Creates the database if there is none, and migrates an older one. Refuses a folder that is in
  // use or on a network file system, and a database that is newer or damaged.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const Path& folder);

  // Copies the database in `folder`, even while it is being served, to the new file `backup`.
  static absl::Status Backup(const Path& folder, const Path& backup);
  // Checks `backup` and makes it the database of `folder`, which must have none.
  static absl::Status Restore(const Path& backup, const Path& folder);

  // Only the recorder's thread may use it.
  Database& writer() { return *writer_; }

  // Any thread may call these. A reader must not outlive the store.
  absl::StatusOr<Reader> Read();
  const std::string& id() const { return id_; }
  uint64_t SizeOnDisk() const;

 private:
  Store(Path path, File lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  Path path_;
  File lock_;
  std::string id_;
  std::unique_ptr<Database> writer_;  // Closes after the readers, and so folds in the WAL.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Database>> idle_readers_;
};

}  // namespace optatlas
