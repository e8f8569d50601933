#include "client/cli/file_upload.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <fstream>
#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "client/cli/run_file.h"
#include "client/cpp/connection.h"
#include "common/crypto.h"
#include "common/home.h"
#include "common/program/process.h"
#include "common/sleep.h"
#include "lib/base/status.h"
#include "lib/trace/batch.h"
#include "lib/trace/settings.h"

namespace optatlas {
namespace {

constexpr absl::Duration kRetryPause = absl::Milliseconds(250);

constexpr char kOwnFiles[] = "/proc/self/fd/";

bool IsPipe(const std::string& path) {
  std::error_code ignored;
  return path == "-" || std::filesystem::is_other(path, ignored);
}

// The kernel grants no lease on such a file. It can tell only its owner, and only of this host.
bool IsOpenForWriting(const std::string& path) {
  if (IsPipe(path) || path.starts_with(kOwnFiles)) return false;
  std::signal(SIGIO, SIG_IGN);  // Sent if a writer opens it during the lease.
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const bool written = fd >= 0 && fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  close(fd);
  return written;
}

// When following, waits until the log shows what it holds.
absl::StatusOr<std::unique_ptr<TraceReader>> OpenLog(const std::string& path,
                                                     const FileUploadOptions& options) {
  ReadOptions read = options.read;
  // Half of a number would be stored for good, and make the finished file look like another.
  read.follow = options.follow || IsOpenForWriting(path);
  for (bool told = false;; told = true) {
    auto reader = TraceReader::Open(path, read);
    if (!options.follow || !absl::IsUnavailable(reader.status()) || StopSignalled()) return reader;
    if (!told) Tell(absl::StrCat("waiting: ", reader.status().message()));
    absl::SleepFor(kRetryPause);
  }
}

class LogSource final : public RecordSource {
 public:
  LogSource(std::string path, const FileUploadOptions& options)
      : path_(std::move(path)), options_(options) {}

  absl::Status Restart() override {
    if (reader_ && IsPipe(path_)) {
      return absl::DataLossError(
          "the server has lost points that cannot be read again from a pipe");
    }
    ready_.clear();
    ASSIGN_OR_RETURN(reader_, OpenLog(path_, options_));
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<v1::StreamRequest>> Next() override {
    BatchBuilder batch;
    const auto cut = [&] { *ready_.emplace_back().mutable_batch() = batch.Take(); };
    absl::StatusOr<bool> more = true;
    while (ready_.empty() && failure_.ok() && more.value_or(false)) {
      more = reader_->Read([&](const Point& point) {
        batch.Add(point);
        if (batch.size() == options_.batch_points) cut();
      });
      failure_ = more.status();
    }
    if (batch.size() > 0) cut();
    if (ready_.empty()) {
      RETURN_IF_ERROR(failure_);
      if (options_.follow && !reader_->ended()) return std::nullopt;
      ready_.emplace_back().mutable_close()->set_status(v1::RUN_FINISHED);
    }
    v1::StreamRequest request = std::move(ready_.front());
    ready_.pop_front();
    return request;
  }

  bool ended() const override { return StopSignalled(); }
  const v1::RunSettings& settings() const { return reader_->settings(); }

 private:
  std::string path_;
  const FileUploadOptions& options_;
  std::unique_ptr<TraceReader> reader_;
  std::deque<v1::StreamRequest> ready_;
  absl::Status failure_;
};

// A file that was sent under this name before.
struct Candidate {
  std::string run_id;
  v1::Writer writer;
};

absl::StatusOr<std::vector<Candidate>> FindCandidates(const Client& client,
                                                      const std::string& name) {
  v1::ListRunsRequest request;
  request.set_name(name);
  ASSIGN_OR_RETURN(const v1::ListRunsResponse listed, client.ListRuns(request));
  std::vector<Candidate> candidates;
  for (const v1::Run& entry : listed.runs()) {
    const absl::StatusOr<v1::Run> run = client.GetRun(entry.id());
    if (absl::IsNotFound(run.status())) continue;
    RETURN_IF_ERROR(run.status());
    for (const v1::Writer& writer : run->writers()) {
      if (!writer.source().empty()) candidates.push_back({run->id(), writer});
    }
  }
  return candidates;
}

absl::StatusOr<std::vector<Candidate>> AwaitCandidates(const Client& client,
                                                       const FileUploadOptions& options,
                                                       const std::stop_token& stop) {
  const absl::Time start = absl::Now();
  while (true) {
    auto candidates = FindCandidates(client, options.name);
    if (!IsPassing(candidates.status()) ||
        !options.upload.keep_trying(candidates.status(), false, absl::Now() - start) ||
        !client.connection().PauseBeforeRetry(kRetryPause, stop)) {
      return candidates;
    }
  }
}

// Reads the file through, and makes `open` continue the writer that sent it before, if one did.
// That takes the same points and either the same place or no further points: a longer file from
// elsewhere may be another run that shares its beginning.
absl::Status Identify(const std::string& path, std::span<const Candidate> candidates,
                      const FileUploadOptions& options, v1::Open& open) {
  std::map<uint64_t, std::optional<uint64_t>> digests;  // At each candidate's offset.
  for (const Candidate& candidate : candidates) digests[candidate.writer.offset()];
  RecordDigest digest;
  uint64_t points = 0;
  bool has_loss = false;
  auto next = digests.begin();
  const auto note = [&] {
    if (next != digests.end() && next->first == points) (next++)->second = digest.value();
  };
  note();
  ASSIGN_OR_RETURN(const auto reader, OpenLog(path, options));
  RETURN_IF_ERROR(ReadAll(*reader, [&](const Point& point) {
    digest.Add(point);
    has_loss |= point.Has(v1::COLUMN_LOSS);
    ++points;
    note();
  }));
  if (!has_loss && !options.follow) return NoLossIn(path);
  *open.mutable_settings() = reader->settings();
  options.on_counted(points);

  for (const auto& [run_id, writer] : candidates) {
    const bool same_place = writer.source() == open.source();
    const bool same_file = writer.offset() == points && !options.follow;
    if (digests[writer.offset()] != writer.digest() || !(same_place || same_file)) continue;
    open.set_run_id(run_id);
    open.set_writer_id(writer.id());
    if (same_place) break;
  }
  return absl::OkStatus();
}

absl::Status UploadOnce(const Client& client, const std::string& path, const std::string& place,
                        const FileUploadOptions& options, const std::stop_token& stop) {
  v1::Open open;
  open.set_run_id(RandomId());
  open.set_writer_id(RandomId());
  open.set_name(options.name);
  open.set_continue_named(options.continue_named);
  open.set_source(absl::BytesToHexString(Sha256(place).substr(0, 16)));

  LogSource source(path, options);
  RETURN_IF_ERROR(source.Restart());
  *open.mutable_settings() = source.settings();
  if (!IsPipe(path)) {
    ASSIGN_OR_RETURN(const auto candidates, AwaitCandidates(client, options, stop));
    RETURN_IF_ERROR(Identify(path, candidates, options, open));
  }
  UpdateSettings(*open.mutable_settings(), options.settings);
  return Upload(client, open, source, options.upload, stop);
}

// A pipe can be read only once, so it is kept in a file that has no name.
absl::Status UploadPipe(const Client& client, const std::string& path,
                        const FileUploadOptions& options, const std::stop_token& stop) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> spool(std::tmpfile(), std::fclose);
  if (!spool) return absl::ErrnoToStatus(errno, "cannot create a temporary file");
  const std::string copy = absl::StrCat(kOwnFiles, fileno(spool.get()));
  std::ifstream input(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::ofstream output(copy, std::ios::binary);
  if (input.peek() != EOF && (!(output << input.rdbuf()).flush() || input.peek() != EOF)) {
    return absl::ErrnoToStatus(errno, "cannot write a temporary file");
  }
  const absl::Status status = UploadOnce(client, copy, RandomId(), options, stop);
  return {status.code(),
          absl::StrReplaceAll(status.message(), {{copy, path == "-" ? "standard input" : path}})};
}

}  // namespace

absl::Status UploadFile(const Client& client, const std::string& path,
                        const FileUploadOptions& options, const std::stop_token& stop) {
  if (IsPipe(path) && !options.follow) return UploadPipe(client, path, options, stop);
  std::error_code ignored;
  const std::string place =
      HostName() + ":" +
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored).string();
  // Two sends of one file at once would each start a run. With no home folder, that risk is taken.
  MakeFolder(HomeFolder()).IgnoreError();
  const absl::StatusOr<File> locks = File::Open(HomeFolder() / "send.lock", O_RDWR | O_CREAT);
  const size_t key = std::hash<std::string>()(absl::StrCat(client.address(), place, options.name));
  for (bool told = false; locks.ok() && !IsPipe(path) && !locks->TryLockByte(key).value_or(true);
       told = true) {
    if (!told) Tell(absl::StrCat("waiting for another send of ", path));
    if (!SleepFor(kRetryPause, stop)) return absl::OkStatus();
  }
  while (true) {
    absl::Status status = UploadOnce(client, path, place, options, stop);
    if (!options.follow || !absl::IsAborted(status)) return status;
    Tell(absl::StrCat(status.message(), "; following it as a new run"));
  }
}

}  // namespace optatlas
