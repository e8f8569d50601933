#include "client/cpp/run.h"

#include <condition_variable>
#include <cstdio>
#include <ctime>
#include <deque>
#include <exception>
#include <mutex>
#include <set>
#include <thread>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/journal_queue.h"
#include "client/cpp/journal_upload.h"
#include "common/crypto.h"
#include "common/home.h"
#include "common/validate.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/trace/settings.h"

namespace optatlas {
namespace {

constexpr size_t kMaxNotices = 1000;
// Longer than a restart of the server takes.
constexpr absl::Duration kSilenceWorthAWarning = absl::Seconds(30);

// Good to a few milliseconds, and several times as fast to read as the exact clock.
double WallTime() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

v1::Open OpenFor(const RunOptions& options) {
  v1::Open open;
  open.set_run_id(options.id.empty() ? RandomId() : options.id);
  open.set_name(options.name);
  open.set_continue_named(options.continue_named);
  open.set_writer_id(RandomId());
  open.set_rank(options.rank);
  open.set_ranks(options.ranks);
  open.set_started_ms(absl::ToUnixMillis(absl::Now()));
  open.set_launch(options.launch);
  open.set_host(HostName());
  *open.mutable_settings() = options.settings;
  return open;
}

class JournalledRun final : public Run {
 public:
  JournalledRun(RunOptions options, Client client, const v1::Open& open, JournalWriter journal)
      : options_(std::move(options)),
        client_(std::move(client)),
        journal_path_(journal.path()),
        id_(open.run_id()),
        name_(open.name()),
        settings_(open.settings()),
        queue_(std::move(journal),
               {options_.queue_bytes, options_.blocking,
                [this](const absl::Status& failure) { Warn(Trouble::kDisk, failure.message()); }}),
        uploader_([this](const std::stop_token& stop) { UploadAll(stop); }) {}

  ~JournalledRun() override {
    const bool unwinding = std::uncaught_exceptions() > exceptions_at_start_;
    Finish(unwinding ? v1::RUN_FAILED : v1::RUN_FINISHED, absl::Seconds(5)).IgnoreError();
  }

  void Log(Point point) override {
    if (finishing_.load(std::memory_order_relaxed)) return;
    if (!point.Has(v1::COLUMN_WALL_TIME)) point.Set(v1::COLUMN_WALL_TIME, WallTime());
    queue_.Add(point);
  }

  void MarkCheckpoint(int64_t step, const std::string& path) override {
    AddMark(step, [&](v1::Mark& mark) { mark.set_checkpoint_saved(path); });
  }
  void WithdrawCheckpoint(int64_t step, const std::string& path) override {
    AddMark(step, [&](v1::Mark& mark) { mark.set_checkpoint_withdrawn(path); });
  }
  void MarkMove(int64_t step, const std::string& move, uint64_t directive_id) override {
    AddMark(step, [&](v1::Mark& mark) {
      mark.set_move_applied(move);
      mark.set_directive_id(directive_id);
    });
    const std::lock_guard lock(mutex_);
    directive_.reset();  // It did not know of this move.
  }

  void Update(const v1::RunSettings& settings) override {
    v1::StreamRequest message;
    *message.mutable_settings() = settings;
    if (!finishing_) queue_.Add(message);
    const std::lock_guard lock(mutex_);
    UpdateSettings(settings_, settings);
  }

  std::vector<v1::Notice> TakeNotices() override {
    const std::lock_guard lock(mutex_);
    std::vector<v1::Notice> notices(notices_.begin(), notices_.end());
    notices_.clear();
    return notices;
  }

  std::optional<v1::Notice> TakeDirective() override {
    const std::lock_guard lock(mutex_);
    if (confirmed_ < logged_at_directive_) return std::nullopt;  // It may yet be withdrawn.
    std::optional<v1::Notice> directive = std::exchange(directive_, std::nullopt);
    // The trainer's own settings have the last word, whatever the server believes.
    if (directive &&
        !absl::c_linear_search(settings_.armed_moves(), directive->recommendation().move())) {
      return std::nullopt;
    }
    return directive;
  }

  absl::Status Flush(absl::Duration timeout) override {
    const uint64_t records = queue_.Hurry();
    return Await([&] { return answered_ && acknowledged_ >= records; }, timeout);
  }

  absl::StatusOr<v1::Report> Diagnose(const v1::ReportOptions& options) override {
    RETURN_IF_ERROR(Flush(absl::Seconds(30)));
    v1::DiagnoseRequest request;
    request.set_run(id());
    *request.mutable_options() = options;
    ASSIGN_OR_RETURN(const v1::DiagnoseResponse response, client_.Diagnose(request));
    return response.report();
  }

  absl::Status Finish(v1::RunStatus status, absl::Duration timeout) override {
    std::call_once(finish_once_, [&] { finish_result_ = Close(status, timeout); });
    return finish_result_;
  }

  std::string id() const override {
    const std::lock_guard lock(mutex_);
    return id_;
  }
  std::string name() const override {
    const std::lock_guard lock(mutex_);
    return name_;
  }
  uint64_t dropped() const override { return queue_.dropped(); }

 private:
  enum class Trouble { kDisk, kDelivery, kRenamed, kSuperseded, kRejected, kDropped, kLeft };

  void AddMark(int64_t step, absl::FunctionRef<void(v1::Mark&)> fill) {
    v1::StreamRequest message;
    message.mutable_mark()->set_step(step);
    fill(*message.mutable_mark());
    if (!finishing_) queue_.Add(message);
  }

  absl::Status Close(v1::RunStatus status, absl::Duration timeout) {
    finishing_ = true;
    v1::StreamRequest message;
    message.mutable_close()->set_status(status);
    message.mutable_close()->set_dropped(dropped());
    queue_.Add(message);
    queue_.Hurry();
    if (dropped() > 0) {
      Warn(Trouble::kDropped, absl::StrCat(dropped(),
                                           " points were dropped, because the journal "
                                           "could not keep up; `blocking` keeps them all"));
    }
    absl::Status delivered = Await([&] { return upload_result_ && upload_result_->ok(); }, timeout);
    uploader_.request_stop();
    uploader_.join();
    if (std::error_code ignored; !exists(journal_path_, ignored)) return absl::OkStatus();
    Warn(Trouble::kLeft, absl::StrCat(delivered.message(), ". `optatlas send ",
                                      journal_path_.string(), "` delivers the rest"));
    return delivered;
  }

  absl::Status Await(absl::FunctionRef<bool()> done, absl::Duration timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, absl::ToChronoMilliseconds(std::min(timeout, absl::Hours(24 * 365))),
                      [&] { return done() || upload_result_; });
    if (done()) return absl::OkStatus();
    if (upload_result_ && !upload_result_->ok()) return *upload_result_;
    return failure_.ok() ? absl::DeadlineExceededError("the server has not taken everything yet")
                         : failure_;
  }

  void UploadAll(const std::stop_token& stop) {
    JournalUploadOptions options{.follow = true, .tidy = true};
    options.upload.on_response = [this](const v1::StreamResponse& response) { Note(response); };
    options.upload.keep_trying = [this](const absl::Status& failure, bool ever_answered,
                                        absl::Duration silence) {
      if (silence > kSilenceWorthAWarning) Warn(Trouble::kDelivery, failure.message());
      const std::lock_guard lock(mutex_);
      failure_ = failure;
      return ever_answered || !finishing_;  // With no server at all, do not hold up the exit.
    };
    const absl::Status status = UploadJournal(client_, journal_path_, options, stop);
    if (!status.ok() && !finishing_) Warn(Trouble::kDelivery, status.message());
    const std::lock_guard lock(mutex_);
    upload_result_ = status;
    changed_.notify_all();
  }

  void Note(const v1::StreamResponse& response) {
    const v1::Opened& opened = response.opened();
    if (response.has_opened() && opened.name() != options_.name && options_.rank == 0) {
      Warn(Trouble::kRenamed, absl::StrCat("on the server this run is \"", opened.name(), "\""));
    }
    if (opened.superseded()) {
      Warn(Trouble::kSuperseded, "the run has a newer attempt, so these points are not analysed");
    }
    if (!response.ack().rejection().empty()) {
      Warn(Trouble::kRejected, "the server rejected a record: " + response.ack().rejection());
    }
    const std::lock_guard lock(mutex_);
    failure_ = absl::OkStatus();
    if (response.has_opened()) {
      std::tie(id_, name_, acknowledged_) =
          std::tuple(opened.run_id(), opened.name(), opened.offset());
      answered_ = true;
      if (opened.database_id() != std::exchange(database_, opened.database_id())) {
        confirmed_ = 0;
        directive_.reset();
      }
    } else if (response.has_ack()) {
      confirmed_ = acknowledged_ = response.ack().offset();
    } else {
      if (notices_.size() == kMaxNotices) notices_.pop_front();
      notices_.push_back(response.notice());
      if (response.notice().withdraws_directive()) directive_.reset();
      if (response.notice().kind() == v1::NOTICE_DIRECTIVE && options_.rank == 0) {
        directive_ = response.notice();
        logged_at_directive_ = queue_.Hurry();
      }
    }
    changed_.notify_all();
  }

  void Warn(Trouble trouble, absl::string_view text) {
    if (const std::lock_guard lock(mutex_); !warned_.insert(trouble).second) return;
    const std::string line = Printable(absl::StrCat("optatlas: ", options_.name, ": ", text));
    if (options_.warn) return options_.warn(line);
    std::fprintf(stderr, "%s\n", line.c_str());
  }

  const RunOptions options_;
  const Client client_;
  const Path journal_path_;
  const int exceptions_at_start_ = std::uncaught_exceptions();
  std::atomic<bool> finishing_ = false;
  std::once_flag finish_once_;
  absl::Status finish_result_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::string id_;
  std::string name_;
  std::string database_;
  v1::RunSettings settings_;
  bool answered_ = false;
  uint64_t acknowledged_ = 0;
  absl::Status failure_;
  std::optional<absl::Status> upload_result_;
  std::deque<v1::Notice> notices_;
  std::optional<v1::Notice> directive_;
  uint64_t logged_at_directive_ = 0;
  uint64_t confirmed_ = 0;  // By an Ack, which comes after the notices that its records caused.
  std::set<Trouble> warned_;

  JournalQueue queue_;
  std::jthread uploader_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Run>> Run::Start(RunOptions options) {
  if (options.ranks > 1 && options.id.empty() && !options.continue_named) {
    return absl::InvalidArgumentError("the ranks of a run must be given the same id");
  }
  if (options.queue_bytes == 0) return absl::InvalidArgumentError("queue_bytes must be positive");
  if (!options.settings.has_group() && !Environment("OPTATLAS_GROUP").empty()) {
    options.settings.set_group(Environment("OPTATLAS_GROUP"));
  }
  const v1::Open open = OpenFor(options);
  RETURN_IF_ERROR(ValidateOpen(open));
  ASSIGN_OR_RETURN(const Client client, Client::Connect(options.client));
  const Path home = options.home.empty() ? HomeFolder() : Path(options.home);
  ASSIGN_OR_RETURN(JournalWriter journal,
                   JournalWriter::Create(absolute(JournalFolder(home, client.address())), open));
  return std::make_unique<JournalledRun>(
      std::move(options), client.InGroup(open.settings().group()), open, std::move(journal));
}

}  // namespace optatlas
