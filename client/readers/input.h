#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

struct UConverter;

namespace optatlas {

// The longest line, table row or JSON string. Real ones stay under 1 MiB.
inline constexpr size_t kMaxLineBytes = size_t{16} << 20;

using ScratchFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// The bytes of a file or pipe, through a window that holds little more than one record.
// A failure ends the bytes and is kept in status().
class Input {
 public:
  // `path` may be "-" for standard input. With `follow`, the end of a file is only the end so far.
  static absl::StatusOr<std::unique_ptr<Input>> Open(const std::string& path, bool follow);

  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  // From here on, gives text as UTF-8 without its byte-order mark. Call it before any Skip().
  void DecodeText();

  // What is read and not yet skipped: at least `count` bytes, if there are as many for now. It and
  // every earlier view are valid until the next Peek() or NextLine().
  absl::string_view Peek(size_t count);
  void Skip(size_t count) { begin_ += count; }

  // The next line without its end, which is LF, CRLF or CR. A last line that has no end is given
  // only if the input cannot grow.
  std::optional<absl::string_view> NextLine();
  int64_t line_number() const { return line_number_; }
  bool line_has_end() const { return line_has_end_; }

  // Goes back to the start. For that a pipe is copied to a temporary file, until the `last` time.
  void Rewind(bool last);

  // Whether the file was replaced or written anew since it was opened.
  bool Rewritten() const;

  // An error that names the input and the latest line.
  absl::Status ErrorAtLine(absl::string_view cause) const;

  const std::string& name() const { return name_; }
  const absl::Status& status() const { return status_; }
  bool is_pipe() const { return is_pipe_; }
  bool may_grow() const { return follow_ && !pipe_closed_; }
  // The position of the window's first byte.
  int64_t offset() const { return dropped_ + static_cast<int64_t>(begin_); }
  int64_t bytes_read() const { return file_offset_; }
  int64_t size() const;

 private:
  Input(int descriptor, std::string name, bool follow);

  bool Fill();
  size_t ReadBytes(char* into, size_t count);
  size_t ReadPipe(char* into, size_t count);
  size_t ReadDecoded(char* into, size_t count);
  size_t Find(char byte, size_t& searched) const;
  size_t Fail(absl::string_view action);

  int descriptor_;
  std::string name_;
  bool follow_;
  bool is_pipe_ = false;
  bool pipe_closed_ = false;
  absl::Status status_;

  int64_t file_offset_ = 0;
  int64_t start_offset_ = 0;
  std::string head_;  // The first bytes as they were read, by which a rewrite is noticed.
  ScratchFile copy_{nullptr, &std::fclose};
  int64_t copied_ = 0;
  bool copying_ = true;

  std::unique_ptr<UConverter, void (*)(UConverter*)> decoder_;
  std::u16string undecoded_;  // The first half of a surrogate pair.

  std::string buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
  int64_t dropped_ = 0;
  // No LF, and no CR, lies between begin_ and these.
  size_t line_feed_ = 0;
  size_t carriage_return_ = 0;
  bool after_carriage_return_ = false;
  int64_t line_number_ = 0;
  bool line_has_end_ = true;
};

// Text from a log as valid UTF-8 on one line, cut short if it is long.
std::string Excerpt(absl::string_view text);

}  // namespace optatlas
