#include "client/cpp/journal.h"

#include <fcntl.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/home.h"
#include "common/limits.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "lib/trace/batch.h"
#include "lib/trace/packed_point.h"

namespace optatlas {
namespace {

constexpr absl::string_view kMagic = "OPTATLAS";
constexpr uint32_t kFormatVersion = 1;
constexpr size_t kHeaderBytes = kMagic.size() + sizeof(uint32_t);
constexpr size_t kFrameHeadBytes = 2 * sizeof(uint32_t);
constexpr size_t kMaxFrameBytes = 16 << 20;
constexpr char kPoints = 'P', kMessage = 'M';

std::string Word(uint32_t value) { return {reinterpret_cast<const char*>(&value), sizeof value}; }

uint32_t WordAt(absl::string_view bytes, size_t offset) {
  uint32_t value = 0;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

uint32_t Crc(absl::string_view bytes, uint32_t before = 0) {
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Adds all of `packed` or, if it is not a series of points, nothing.
bool AddPoints(absl::string_view packed, BatchBuilder& batch) {
  Point point;
  absl::string_view rest = packed;
  while (UnpackPoint(rest, point)) continue;
  if (!rest.empty()) return false;
  while (UnpackPoint(packed, point)) batch.Add(point);
  return true;
}

std::string Frame(char kind, absl::string_view body) {
  const absl::string_view tag(&kind, 1);
  return absl::StrCat(Word(1 + body.size()), Word(Crc(body, Crc(tag))), tag, body);
}

// Whether `bytes` begin with a whole frame whose checksum holds.
bool BeginsWithFrame(absl::string_view bytes) {
  if (bytes.size() <= kFrameHeadBytes) return false;
  const absl::string_view payload = bytes.substr(kFrameHeadBytes, WordAt(bytes, 0));
  return !payload.empty() && payload.size() == WordAt(bytes, 0) &&
         (payload[0] == kPoints || payload[0] == kMessage) &&
         Crc(payload) == WordAt(bytes, sizeof(uint32_t));
}

}  // namespace

Path JournalFolder(const Path& home, absl::string_view address) {
  std::string name(address);
  std::replace_if(
      name.begin(), name.end(),
      [](char c) { return !absl::ascii_isalnum(c) && c != '.' && c != '-'; }, '_');
  return home / "journals" / name;
}

bool IsJournal(const Path& path) {
  if (std::error_code ignored; !is_regular_file(path, ignored)) return false;
  const absl::StatusOr<File> file = File::Open(path, O_RDONLY);
  if (!file.ok()) return false;
  // The version's high byte is zero, which sets it apart from any text.
  const std::string header = file->Read(0, kHeaderBytes).value_or("");
  return header.size() == kHeaderBytes && absl::StartsWith(header, kMagic) && header.back() == 0;
}

std::string PointsFrame(absl::string_view packed_points) { return Frame(kPoints, packed_points); }

std::string MessageFrame(const v1::StreamRequest& message) {
  return Frame(kMessage, ToJson(message, JsonLayout::kOneLine));
}

absl::StatusOr<JournalWriter> JournalWriter::Create(const Path& folder, const v1::Open& open) {
  RETURN_IF_ERROR(MakeFolder(folder));
  // It gets its real name only once it is locked and begun, so that no uploader takes it for dead.
  const Path path = folder / (open.writer_id() + kJournalExtension), draft = path.string() + ".tmp";
  ASSIGN_OR_RETURN(File file, File::Open(draft, O_WRONLY | O_CREAT | O_TRUNC));
  file.TryLock().IgnoreError();  // Where there are no locks, no uploader will get one either.
  JournalWriter writer(path, std::move(file));
  v1::StreamRequest first;
  *first.mutable_open() = open;
  RETURN_IF_ERROR(writer.Append(absl::StrCat(kMagic, Word(kFormatVersion), MessageFrame(first))));
  if (rename(draft.c_str(), path.c_str()) != 0) return absl::ErrnoToStatus(errno, path.string());
  return writer;
}

absl::Status JournalWriter::Append(absl::string_view frames) {
  RETURN_IF_ERROR(file_.Write(size_, frames));
  size_ += frames.size();
  return absl::OkStatus();
}

absl::StatusOr<JournalReader> JournalReader::Open(const Path& path) {
  ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY));
  JournalReader reader(std::move(file));
  ASSIGN_OR_RETURN(const std::string header, reader.file_.Read(0, kHeaderBytes));
  if (header.size() < kHeaderBytes || !absl::StartsWith(header, kMagic)) {
    return absl::InvalidArgumentError(path.string() + " is not a journal");
  }
  if (const uint32_t version = WordAt(header, kMagic.size()); version > kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat(path.string(), " has format ", version,
                                                      ", and this program reads up to ",
                                                      kFormatVersion, "; upgrade optatlas"));
  }
  reader.offset_ = kHeaderBytes;
  ASSIGN_OR_RETURN(const std::optional<std::string> frame, reader.NextFrame());
  if (!frame) return reader.Damaged(kHeaderBytes, "it does not name its run");
  v1::StreamRequest first;
  if (const absl::Status read = FromJson(frame->substr(1), first);
      !read.ok() || !first.has_open()) {
    return reader.Damaged(kHeaderBytes, absl::StrCat("its run cannot be read: ", read.message()));
  }
  reader.open_ = first.open();
  reader.first_offset_ = reader.offset_;
  return reader;
}

absl::StatusOr<std::optional<std::string>> JournalReader::NextFrame() {
  const uint64_t size = file_.Size();
  if (size <= offset_ + kFrameHeadBytes) return std::nullopt;
  ASSIGN_OR_RETURN(std::string bytes, file_.Read(offset_, kFrameHeadBytes));
  const uint64_t length = bytes.size() == kFrameHeadBytes ? WordAt(bytes, 0) : 0;
  if (length <= kMaxFrameBytes) {
    ASSIGN_OR_RETURN(bytes, file_.Read(offset_, kFrameHeadBytes + length));
    if (BeginsWithFrame(bytes)) {
      offset_ += bytes.size();
      return bytes.substr(kFrameHeadBytes);
    }
  }
  // A torn end has nothing whole after it. Only bytes that were there all along are searched, so a
  // frame that is being written is never taken for damage.
  ASSIGN_OR_RETURN(bytes,
                   file_.Read(offset_, std::min<uint64_t>(size - offset_, 2 * kMaxFrameBytes)));
  for (size_t start = 1; start < bytes.size(); ++start) {
    if (BeginsWithFrame(absl::string_view(bytes).substr(start))) {
      return Damaged(offset_, "a frame fails its checksum");
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<v1::StreamRequest>> JournalReader::Next() {
  const uint64_t start = offset_;
  ASSIGN_OR_RETURN(const std::optional<std::string> frame, NextFrame());
  if (!frame) return std::nullopt;
  absl::string_view body = absl::string_view(*frame).substr(1);
  v1::StreamRequest request;
  if (frame->front() == kMessage) {
    // The server rejects an empty record and goes on, so a bad one does not block the rest.
    if (!FromJson(body, request).ok() || request.has_open() ||
        request.ByteSizeLong() > kMaxRequestBytes / 2) {
      request.Clear();
    }
    return request;
  }
  if (body.size() > kJournalPointBytes) return Damaged(start, "a frame holds too many points");
  BatchBuilder batch;
  if (!AddPoints(body, batch)) return Damaged(start, "a frame holds something other than points");
  // The points that follow go into the same message. Anything else waits for the next call.
  for (bool joined = true; joined && offset_ - start < kJournalPointBytes;) {
    const uint64_t next = offset_;
    const std::optional<std::string> more = NextFrame().value_or(std::nullopt);
    joined = more && more->front() == kPoints && more->size() <= kJournalPointBytes &&
             AddPoints(absl::string_view(*more).substr(1), batch);
    if (!joined) offset_ = next;
  }
  *request.mutable_batch() = batch.Take();
  return request;
}

bool JournalReader::TrainerIsGone() const {
  if (open_.host() != HostName()) return false;
  const absl::StatusOr<File> probe = File::Open(file_.path(), O_RDWR);
  return probe.ok() && probe->TryLock().value_or(false);
}

absl::Status JournalReader::Damaged(uint64_t offset, absl::string_view cause) const {
  return absl::DataLossError(
      absl::StrCat(file_.path().string(), " is damaged at byte ", offset, ": ", cause));
}

}  // namespace optatlas
