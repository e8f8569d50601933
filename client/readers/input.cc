#include "client/readers/input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unicode/ucnv.h>
#include <unicode/ustring.h>
#include <unicode/utf16.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

constexpr size_t kChunkBytes = size_t{64} << 10;
constexpr size_t kHeadBytes = 4096;

}  // namespace

absl::StatusOr<std::unique_ptr<Input>> Input::Open(const std::string& path, bool follow) {
  const bool standard = path == "-";
  const int descriptor = standard ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0 && errno == ENOENT) {
    return absl::Status(follow ? absl::StatusCode::kUnavailable : absl::StatusCode::kNotFound,
                        absl::StrCat(path, " does not exist; check the path"));
  }
  if (descriptor < 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot open ", path, ": ", std::strerror(errno)));
  }
  return std::unique_ptr<Input>(new Input(descriptor, standard ? "standard input" : path, follow));
}

Input::Input(int descriptor, std::string name, bool follow)
    : descriptor_(descriptor),
      name_(std::move(name)),
      follow_(follow),
      decoder_(nullptr, &ucnv_close) {
  struct stat file {};
  is_pipe_ = fstat(descriptor_, &file) != 0 || !S_ISREG(file.st_mode);
  if (!is_pipe_) return;
  copy_.reset(std::tmpfile());
  if (!copy_) Fail("make a temporary copy of");
}

Input::~Input() { close(descriptor_); }

size_t Input::Fail(absl::string_view action) {
  status_ =
      absl::DataLossError(absl::StrCat("cannot ", action, " ", name_, ": ", std::strerror(errno)));
  return 0;
}

void Input::DecodeText() {
  const absl::string_view head = Peek(4).substr(0, 4);
  UErrorCode error = U_ZERO_ERROR;
  int32_t mark_bytes = 0;
  const char* encoding = ucnv_detectUnicodeSignature(head.data(), static_cast<int32_t>(head.size()),
                                                     &mark_bytes, &error);
  if (encoding == nullptr) return;
  if (std::strcmp(encoding, "UTF-8") != 0) decoder_.reset(ucnv_open(encoding, &error));
  start_offset_ = mark_bytes;
  Rewind(false);
}

size_t Input::ReadPipe(char* into, size_t count) {
  if (pipe_closed_) return 0;
  // Until the last rewind there is nothing to do but wait: what was read cannot be put back.
  pollfd ready{.fd = descriptor_, .events = POLLIN};
  if (follow_ && !copying_ && poll(&ready, 1, 0) <= 0) return 0;
  ssize_t got = 0;
  do {
    got = read(descriptor_, into, count);
  } while (got < 0 && errno == EINTR);
  if (got < 0) return Fail("read");
  pipe_closed_ = got == 0;
  if (copying_) {
    if (pwrite(fileno(copy_.get()), into, got, copied_) != got) {
      return Fail("make a temporary copy of");
    }
    copied_ += got;
  }
  return got;
}

size_t Input::ReadBytes(char* into, size_t count) {
  const ssize_t got =
      is_pipe_ && file_offset_ >= copied_
          ? static_cast<ssize_t>(ReadPipe(into, count))
          : pread(is_pipe_ ? fileno(copy_.get()) : descriptor_, into, count, file_offset_);
  if (got < 0) return Fail("read");
  if (file_offset_ == static_cast<int64_t>(head_.size())) {
    head_.append(into, std::min<size_t>(got, kHeadBytes - head_.size()));
  }
  file_offset_ += got;
  return got;
}

size_t Input::ReadDecoded(char* into, size_t count) {
  // A byte gives at most two UTF-16 units, and a unit at most three bytes of UTF-8.
  std::string bytes(count / 8, '\0');
  int32_t written = 0;
  while (written == 0) {
    const char* from = bytes.data();
    const size_t got = ReadBytes(bytes.data(), bytes.size());
    if (got == 0) break;
    std::u16string units = std::move(undecoded_);
    const size_t kept = units.size();
    units.resize(kept + 2 * got + 2);
    char16_t* end = units.data() + kept;
    UErrorCode error = U_ZERO_ERROR;
    ucnv_toUnicode(decoder_.get(), &end, units.data() + units.size(), &from, from + got, nullptr,
                   /*flush=*/0, &error);
    undecoded_.clear();
    if (end != units.data() && U16_IS_LEAD(end[-1])) undecoded_ = *--end;
    u_strToUTF8WithSub(into, static_cast<int32_t>(count), &written, units.data(),
                       static_cast<int32_t>(end - units.data()), 0xFFFD, nullptr, &error);
  }
  return written;
}

bool Input::Fill() {
  if (!status_.ok()) return false;
  // A rewritten file would be read from the middle of a record.
  if (follow_ && Rewritten()) return false;
  if (begin_ > 0) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    line_feed_ -= std::min(line_feed_, begin_);
    carriage_return_ -= std::min(carriage_return_, begin_);
    dropped_ += static_cast<int64_t>(begin_);
    end_ -= begin_;
    begin_ = 0;
  }
  if (buffer_.size() < end_ + kChunkBytes) buffer_.resize(end_ + kChunkBytes);
  char* into = buffer_.data() + end_;
  const size_t got = decoder_ ? ReadDecoded(into, kChunkBytes) : ReadBytes(into, kChunkBytes);
  end_ += got;
  return got > 0;
}

absl::string_view Input::Peek(size_t count) {
  while (end_ - begin_ < count && Fill()) {
  }
  return {buffer_.data() + begin_, end_ - begin_};
}

inline size_t Input::Find(char byte, size_t& searched) const {
  searched = std::max(searched, begin_);
  if (searched < end_ && buffer_[searched] != byte) {
    const void* found = std::memchr(buffer_.data() + searched, byte, end_ - searched);
    searched = found == nullptr ? end_ : static_cast<const char*>(found) - buffer_.data();
  }
  return searched;
}

std::optional<absl::string_view> Input::NextLine() {
  if (after_carriage_return_) {
    if (Peek(1).empty()) return std::nullopt;
    if (buffer_[begin_] == '\n') ++begin_;
    after_carriage_return_ = false;
  }
  size_t stop = 0;
  while (true) {
    stop = std::min(Find('\n', line_feed_), Find('\r', carriage_return_));
    if (stop - begin_ > kMaxLineBytes) {
      status_ = absl::InvalidArgumentError(absl::StrCat(name_, ", line ", line_number_ + 1,
                                                        ": the line is longer than the limit of ",
                                                        kMaxLineBytes >> 20, " MiB"));
      return std::nullopt;
    }
    line_has_end_ = stop < end_;
    if (line_has_end_) break;
    if (Fill()) continue;
    if (begin_ == end_ || may_grow() || !status_.ok()) return std::nullopt;
    stop = end_;
    break;
  }
  const absl::string_view line(buffer_.data() + begin_, stop - begin_);
  after_carriage_return_ = line_has_end_ && buffer_[stop] == '\r';
  begin_ = line_has_end_ ? stop + 1 : stop;
  ++line_number_;
  return line;
}

void Input::Rewind(bool last) {
  copying_ = !last;
  file_offset_ = start_offset_;
  begin_ = end_ = line_feed_ = carriage_return_ = 0;
  dropped_ = line_number_ = 0;
  after_carriage_return_ = false;
  undecoded_.clear();
  if (decoder_) ucnv_reset(decoder_.get());
}

int64_t Input::size() const {
  struct stat file {};
  return fstat(descriptor_, &file) == 0 ? file.st_size : 0;
}

bool Input::Rewritten() const {
  if (is_pipe_) return false;
  struct stat opened {};
  struct stat named {};
  if (fstat(descriptor_, &opened) != 0 || opened.st_size < file_offset_) return true;
  if (stat(name_.c_str(), &named) == 0 && named.st_ino != opened.st_ino) return true;
  std::string head(head_.size(), '\0');
  return pread(descriptor_, head.data(), head.size(), 0) < 0 || head != head_;
}

absl::Status Input::ErrorAtLine(absl::string_view cause) const {
  return absl::InvalidArgumentError(absl::StrCat(name_, ", line ", line_number_, ": ", cause));
}

std::string Excerpt(absl::string_view text) {
  constexpr size_t kLongest = 120;
  char16_t units[kLongest];
  char bytes[3 * kLongest];
  int32_t count = 0;
  UErrorCode error = U_ZERO_ERROR;
  u_strFromUTF8WithSub(units, kLongest, &count, text.data(),
                       static_cast<int32_t>(std::min(text.size(), kLongest)), 0xFFFD, nullptr,
                       &error);
  u_strToUTF8(bytes, sizeof(bytes), &count, units, count, &error);
  const std::string line = absl::StrReplaceAll(absl::string_view(bytes, count), {{"\n", " "}});
  return Printable(line) + (text.size() > kLongest ? "..." : "");
}

}  // namespace optatlas
