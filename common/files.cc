#include "common/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "common/crypto.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

absl::Status PathError(absl::string_view action, const Path& path) {
  const int code = errno;
  return absl::ErrnoToStatus(code, absl::StrCat("cannot ", action, " ", path.string()));
}

}  // namespace

absl::StatusOr<File> File::Open(const Path& path, int flags) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (fd < 0) return PathError("open", path);
  return File(path, fd);
}

File::~File() {
  if (fd_ >= 0) close(fd_);
}

absl::Status File::Error(absl::string_view action) const { return PathError(action, path_); }

absl::StatusOr<std::string> File::Read(uint64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  size_t have = 0;
  while (have < size) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(fd_, bytes.data() + have, size - have, static_cast<off_t>(offset + have)));
    if (count < 0) return Error("read");
    if (count == 0) break;
    have += count;
  }
  bytes.resize(have);
  return bytes;
}

absl::Status File::Write(uint64_t offset, absl::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pwrite(fd_, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) return Error("write");
    bytes.remove_prefix(count);
    offset += count;
  }
  return absl::OkStatus();
}

absl::Status File::Sync() const { return fsync(fd_) == 0 ? absl::OkStatus() : Error("sync"); }

uint64_t File::Size() const {
  struct stat facts {};
  return fstat(fd_, &facts) == 0 ? facts.st_size : 0;
}

absl::StatusOr<bool> File::TryLock() const {
  if (flock(fd_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  return Error("lock");
}

absl::StatusOr<bool> File::TryLockByte(uint64_t key) const {
  struct flock byte = {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(key >> 2), .l_len = 1};
  if (fcntl(fd_, F_OFD_SETLK, &byte) == 0) return true;
  if (errno == EAGAIN) return false;
  return Error("lock");
}

absl::StatusOr<std::string> ReadFile(const Path& path) {
  ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  return file.Read(0, file.Size());
}

absl::Status WriteFile(const Path& path, absl::string_view contents, IfExists if_exists) {
  const Path draft = absl::StrCat(path.string(), ".", RandomId(), ".tmp");
  ASSIGN_OR_RETURN(const File file, File::Open(draft, O_WRONLY | O_CREAT | O_EXCL));
  const absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  RETURN_IF_ERROR(file.Write(0, contents));
  RETURN_IF_ERROR(file.Sync());
  const bool placed = if_exists == IfExists::kReplace
                          ? rename(draft.c_str(), path.c_str()) == 0
                          : link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST;
  return placed ? absl::OkStatus() : PathError("write", path);
}

absl::Status MakeFolder(const Path& folder) {
  if (folder.empty() || access(folder.c_str(), F_OK) == 0) return absl::OkStatus();
  RETURN_IF_ERROR(MakeFolder(folder.parent_path()));
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) return PathError("create", folder);
  return absl::OkStatus();
}

}  // namespace optatlas
