#include "client/cpp/journal_upload.h"

#include <algorithm>
#include <atomic>
#include <span>
#include <thread>

#include "client/cpp/journal.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

constexpr absl::Duration kOrphansPatience = absl::Seconds(30);

// Beside a journal: the id of the database that it feeds.
Path FedPath(const Path& journal) { return journal.string() + ".fed"; }

class JournalSource final : public RecordSource {
 public:
  JournalSource(JournalReader reader, bool follow) : reader_(std::move(reader)), follow_(follow) {}

  absl::StatusOr<std::optional<v1::StreamRequest>> Next() override {
    ASSIGN_OR_RETURN(std::optional<v1::StreamRequest> next, reader_.Next());
    if (!next && reader_.TrainerIsGone()) {
      ASSIGN_OR_RETURN(next, reader_.Next());  // It may have written more as it went.
      if (!next) next.emplace().mutable_close()->set_status(v1::RUN_FAILED);
    }
    closed_ = next && next->has_close();
    return next;
  }
  bool ended() const override { return !follow_; }
  absl::Status Restart() override {
    reader_.Restart();
    return absl::OkStatus();
  }

  const v1::Open& open() const { return reader_.open(); }
  bool orphaned() const { return follow_ && reader_.TrainerIsGone(); }
  bool closed() const { return closed_; }

 private:
  JournalReader reader_;
  bool follow_;
  bool closed_ = false;
};

absl::Status UploadOne(const Client& client, const Path& path, JournalUploadOptions options,
                       const std::stop_token& stop) {
  ASSIGN_OR_RETURN(JournalReader reader, JournalReader::Open(path));
  JournalSource source(std::move(reader), options.follow);
  if (options.tidy) {
    options.upload.on_response = [&path, next = std::move(options.upload.on_response),
                                  fed = std::string()](const v1::StreamResponse& response) mutable {
      if (response.has_opened() && response.opened().database_id() != fed) {
        fed = response.opened().database_id();
        WriteFile(FedPath(path), fed).IgnoreError();
      }
      next(response);
    };
  }
  // Nobody waits for an orphan, and the next run on this machine takes up what it leaves.
  options.upload.keep_trying = [&source, next = std::move(options.upload.keep_trying)](
                                   const absl::Status& failure, bool answered,
                                   absl::Duration silence) {
    return next(failure, answered, silence) && !(source.orphaned() && silence > kOrphansPatience);
  };
  RETURN_IF_ERROR(Upload(client, source.open(), source, options.upload, stop));
  if (std::error_code ignored; options.tidy && source.closed()) {
    remove(path, ignored);
    remove(FedPath(path), ignored);
  }
  return absl::OkStatus();
}

struct Leftover {
  Path path;
  v1::Open open;
};

// The journals beside `own` whose trainers are gone, oldest first.
std::vector<Leftover> FindLeftovers(const Path& own, const v1::Open& own_open) {
  std::vector<Leftover> leftovers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(own.parent_path(), error), end;
       !error && entry != end; entry.increment(error)) {
    const Path& path = entry->path();
    if (path.extension() != kJournalExtension || path == own) continue;
    const absl::StatusOr<JournalReader> reader = JournalReader::Open(path);
    if (!reader.ok()) continue;
    const v1::Open& open = reader->open();
    // A requeued job may have run on another host, where its lock cannot be seen.
    const bool earlier_self = open.run_id() == own_open.run_id() &&
                              open.rank() == own_open.rank() &&
                              open.started_ms() < own_open.started_ms();
    if (earlier_self || reader->TrainerIsGone()) leftovers.push_back({path, open});
  }
  std::sort(leftovers.begin(), leftovers.end(), [](const Leftover& a, const Leftover& b) {
    return a.open.started_ms() < b.open.started_ms();
  });
  return leftovers;
}

// One that fails stays where it is, for `optatlas send`.
void UploadLeftovers(const Client& client, std::span<const Leftover> leftovers,
                     const UploadOptions& own, const std::stop_token& stop) {
  for (const Leftover& leftover : leftovers) {
    JournalUploadOptions options{.tidy = true};
    options.upload.keep_trying = own.keep_trying;
    options.upload.only_database = ReadFile(FedPath(leftover.path)).value_or("");
    const absl::Status status =
        UploadOne(client.InGroup(leftover.open.settings().group()), leftover.path, options, stop);
    if (absl::IsCancelled(status) || absl::IsUnavailable(status)) return;
  }
}

}  // namespace

absl::Status UploadJournal(const Client& client, const Path& path,
                           const JournalUploadOptions& options, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const JournalReader reader, JournalReader::Open(path));
  const v1::Open& open = reader.open();
  const Client own = client.InGroup(open.settings().group());
  if (!options.tidy) return UploadOne(own, path, options, stop);

  // Earlier attempts of this run go first: once this one has begun, they would be superseded.
  std::vector<Leftover> leftovers = FindLeftovers(path, open);
  const auto others =
      std::stable_partition(leftovers.begin(), leftovers.end(), [&](const Leftover& l) {
        return l.open.run_id() == open.run_id() ||
               (open.continue_named() && l.open.name() == open.name());
      });
  UploadLeftovers(client, {leftovers.begin(), others}, options.upload, stop);

  std::atomic<bool> done = false;
  std::stop_source stop_sweep;
  const std::stop_callback pass_on(stop, [&] { stop_sweep.request_stop(); });
  std::thread sweep([&] {
    UploadLeftovers(
        client, {others, leftovers.end()},
        {.keep_trying = [&](const absl::Status&, bool, absl::Duration) { return !done; }},
        stop_sweep.get_token());
  });
  absl::Status status = UploadOne(own, path, options, stop);
  done = true;
  if (!status.ok()) stop_sweep.request_stop();
  sweep.join();
  return status;
}

}  // namespace optatlas
