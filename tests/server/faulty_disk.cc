#include "tests/server/faulty_disk.h"

#include "tests/support/status.h"

namespace optatlas {
namespace {

constexpr size_t kSectorBytes = 512;

FaultyDisk* disk = nullptr;

void Apply(std::string& image, size_t offset, const std::string& bytes) {
  if (bytes.empty() || image.size() < offset + bytes.size()) image.resize(offset + bytes.size());
  image.replace(offset, bytes.size(), bytes);
}

}  // namespace

FaultyDisk::FaultyDisk() : real_(sqlite3_vfs_find(nullptr)), vfs_(*real_) {
  disk = this;
  vfs_.zName = "faulty";
  vfs_.xOpen = OpenFile;
  sqlite3_vfs_register(&vfs_, /*makeDflt=*/1);
}

FaultyDisk::~FaultyDisk() {
  sqlite3_vfs_unregister(&vfs_);
  sqlite3_vfs_register(real_, /*makeDflt=*/1);
}

void FaultyDisk::FailAfter(int64_t operations, int code) {
  const std::lock_guard lock(mutex_);
  operations_left_ = operations;
  code_ = code;
}

void FaultyDisk::WriteRemains(const Path& folder, Random& random) {
  const std::lock_guard lock(mutex_);
  Must(MakeFolder(folder));
  for (auto [name, image] : images_) {
    for (const auto& [offset, bytes] : image.unsynced) {
      for (size_t start = 0; start < bytes.size();) {
        const size_t size = kSectorBytes - (offset + start) % kSectorBytes;
        if (random.Below(2) == 0) Apply(image.synced, offset + start, bytes.substr(start, size));
        start += size;
      }
    }
    Must(WriteFile(folder / name, image.synced));
  }
}

int FaultyDisk::OpenFile(sqlite3_vfs*, const char* name, sqlite3_file* file, int flags, int* out) {
  const int code = disk->real_->xOpen(disk->real_, name, file, flags, out);
  if (code != SQLITE_OK || (flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)) == 0) return code;
  const std::lock_guard lock(disk->mutex_);
  // A database and its log have different locking methods, but write and sync alike.
  sqlite3_io_methods& methods = disk->methods_[file->pMethods];
  if (methods.iVersion == 0) {
    methods = *file->pMethods;
    methods.xWrite = Write;
    methods.xTruncate = Truncate;
    methods.xSync = Sync;
  }
  disk->real_methods_ = std::exchange(file->pMethods, &methods);
  disk->names_[file] = Path(name).filename();
  return SQLITE_OK;
}

int FaultyDisk::Write(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
  const std::lock_guard lock(disk->mutex_);
  if (const int fault = disk->Fault(); fault != SQLITE_OK) return fault;
  disk->images_[disk->names_[file]].unsynced.emplace_back(
      offset, std::string(static_cast<const char*>(bytes), size));
  return disk->real_methods_->xWrite(file, bytes, size, offset);
}

int FaultyDisk::Truncate(sqlite3_file* file, sqlite3_int64 size) {
  const std::lock_guard lock(disk->mutex_);
  if (const int fault = disk->Fault(); fault != SQLITE_OK) return fault;
  disk->images_[disk->names_[file]].unsynced.emplace_back(size, "");
  return disk->real_methods_->xTruncate(file, size);
}

int FaultyDisk::Sync(sqlite3_file* file, int) {
  const std::lock_guard lock(disk->mutex_);
  if (const int fault = disk->Fault(); fault != SQLITE_OK) return fault;
  Image& image = disk->images_[disk->names_[file]];
  for (const auto& [offset, bytes] : std::exchange(image.unsynced, {}))
    Apply(image.synced, offset, bytes);
  return SQLITE_OK;
}

}  // namespace optatlas
