#pragma once

#include <sqlite3.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "common/files.h"
#include "lib/stats/random.h"

namespace optatlas {

// Stands between SQLite and the file system for as long as it lives. Thread-safe.
class FaultyDisk {
 public:
  FaultyDisk();
  ~FaultyDisk();

  // After `operations` more writes and syncs, each fails with the SQLite error `code`.
  void FailAfter(int64_t operations, int code);
  void Mend() { FailAfter(0, SQLITE_OK); }

  // Writes to `folder` what a disk would hold had it lost power when it began to fail: all that was
  // synced, and each sector written since with even odds.
  void WriteRemains(const Path& folder, Random& random);

 private:
  struct Image {
    std::string synced;
    std::vector<std::pair<size_t, std::string>> unsynced;  // No bytes means a truncation.
  };

  static int OpenFile(sqlite3_vfs*, const char* name, sqlite3_file* file, int flags, int* out);
  static int Write(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset);
  static int Truncate(sqlite3_file* file, sqlite3_int64 size);
  static int Sync(sqlite3_file* file, int flags);
  int Fault() { return operations_left_-- > 0 ? SQLITE_OK : code_; }

  sqlite3_vfs* real_;
  sqlite3_vfs vfs_;
  const sqlite3_io_methods* real_methods_ = nullptr;
  std::map<const sqlite3_io_methods*, sqlite3_io_methods> methods_;

  std::mutex mutex_;
  int64_t operations_left_ = 0;
  int code_ = SQLITE_OK;
  std::map<const sqlite3_file*, std::string> names_;
  std::map<std::string, Image> images_;
};

}  // namespace optatlas
