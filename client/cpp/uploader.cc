#include "client/cpp/uploader.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "absl/time/clock.h"
#include "client/cpp/connection.h"
#include "common/validate.h"
#include "lib/base/status.h"
#include "lib/trace/batch.h"

namespace optatlas {
namespace {

using Clock = std::chrono::steady_clock;

// What may be sent and not yet acknowledged. It is kept, to be sent again after a break.
constexpr size_t kWindowBytes = 8 << 20;
constexpr size_t kWindowMessages = 8192;

constexpr auto kPollPeriod = std::chrono::milliseconds(50);
// A server that has to read a long log back first may take a while.
constexpr auto kLongestForOpen = std::chrono::seconds(60);
constexpr absl::Duration kFirstPause = absl::Milliseconds(50);
constexpr absl::Duration kLongestPause = absl::Seconds(1);

uint64_t RecordsIn(const v1::StreamRequest& request) {
  if (request.has_close()) return 0;
  return request.has_batch() ? request.batch().steps_size() : 1;
}

// One call of Stream, with a thread that reads its responses.
class Call {
 public:
  Call(const Connection& connection, const std::stop_token& stop,
       std::function<void(const v1::StreamResponse&)> on_response)
      : connection_(connection),
        context_(connection.NewContext()),
        cancel_(stop, [this] { Cancel(); }),
        stream_(connection.stub().Stream(context_.get())),
        reader_([this, on_response = std::move(on_response)] { ReadAll(on_response); }) {}

  void Write(const v1::StreamRequest& request) {
    written_ = Clock::now();
    // After a failure the call is over, and the reader is about to notice.
    if (!stream_->Write(request)) Await([] { return false; }, kLongestForOpen);
  }
  void HangUp() { stream_->WritesDone(); }
  void Cancel() { context_->TryCancel(); }

  std::optional<v1::Opened> AwaitOpened() {
    Await([this] { return opened_.has_value(); }, kLongestForOpen);
    const std::lock_guard lock(mutex_);
    return opened_;
  }

  void AwaitAckAfter(uint64_t offset) {
    Await([&] { return acknowledged_ > offset; }, kPollPeriod);
  }
  // Until more records may have come, and the server wants the next message.
  void Pause() {
    const Clock::duration to_pace = written_ + pace_.load() - Clock::now();
    Await([] { return false; }, std::max<Clock::duration>(kPollPeriod, to_pace));
  }

  uint64_t acknowledged() const { return acknowledged_; }
  bool ended() const { return ended_; }

  // Waits for the server to end the call.
  absl::Status Finish() {
    reader_.join();
    return connection_.Explain(stream_->Finish());
  }

 private:
  void ReadAll(const std::function<void(const v1::StreamResponse&)>& on_response) {
    for (v1::StreamResponse response; !ended_; changed_.notify_all()) {
      const bool read = stream_->Read(&response);
      if (read) on_response(response);
      const std::lock_guard lock(mutex_);
      if (read && response.has_opened()) opened_ = response.opened();
      if (read && response.has_ack()) {
        acknowledged_ = response.ack().offset();
        pace_ = std::chrono::milliseconds(response.ack().pace_ms());
      }
      ended_ = !read;
    }
  }

  void Await(absl::FunctionRef<bool()> condition, Clock::duration timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [&] { return ended_ || condition(); });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<v1::Opened> opened_;
  std::atomic<uint64_t> acknowledged_ = 0;
  std::atomic<bool> ended_ = false;
  std::atomic<Clock::duration> pace_{};
  Clock::time_point written_;

  const Connection& connection_;
  const std::unique_ptr<grpc::ClientContext> context_;
  const std::stop_callback<std::function<void()>> cancel_;
  const std::unique_ptr<grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>> stream_;
  std::thread reader_;
};

class Uploader {
 public:
  Uploader(const Connection& connection, v1::Open open, RecordSource& source,
           const UploadOptions& options, const std::stop_token& stop)
      : connection_(connection), source_(source), options_(options), stop_(stop) {
    *open_.mutable_open() = std::move(open);
  }

  absl::Status Run() {
    RETURN_IF_ERROR(ValidateOpen(open_.open()));
    absl::Time answered = absl::Now();
    for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
      progressed_ = delivered_ = false;
      absl::Status status = Connect();
      if (status.ok()) return source_failure_;
      RETURN_IF_ERROR(refusal_);
      if (progressed_) std::tie(answered, pause) = std::pair(absl::Now(), kFirstPause);
      if (stop_.stop_requested()) break;
      // The token may be mended while the trainer runs.
      if (!(IsPassing(status) || absl::IsUnauthenticated(status)) ||
          !options_.keep_trying(status, !database_.empty(), absl::Now() - answered)) {
        return status;
      }
      if (!connection_.PauseBeforeRetry(pause, stop_)) break;
    }
    return absl::CancelledError("the upload was stopped");
  }

 private:
  absl::Status Connect() {
    const v1::StreamRequest open = open_;
    Call call(connection_, stop_, [this](const v1::StreamResponse& response) { Note(response); });
    call.Write(open);
    const std::optional<v1::Opened> opened = call.AwaitOpened();
    const bool usable = opened && !stale_cursor_;
    if (usable && refusal_.ok()) refusal_ = Feed(call, *opened);
    if (!call.ended() && (!usable || !refusal_.ok())) call.Cancel();
    absl::Status status = call.Finish();
    return status.ok() && !delivered_ ? absl::UnavailableError("the server ended the stream")
                                      : status;
  }

  // On the call's reading thread. Feed starts only after it has seen Opened.
  void Note(const v1::StreamResponse& response) {
    if (response.has_opened()) {
      const std::string& database = response.opened().database_id();
      if (!options_.only_database.empty() && database != options_.only_database) {
        refusal_ = absl::FailedPreconditionError("these records feed another database");
        return;
      }
      // Notices are numbered by their database, so the next call must ask for all of them.
      stale_cursor_ = open_.open().after_notice() > 0 && database != database_;
      if (stale_cursor_) open_.mutable_open()->clear_after_notice();
      database_ = database;
      progressed_ = true;
    } else if (response.has_notice()) {
      if (stale_cursor_) return;
      open_.mutable_open()->set_after_notice(response.notice().id());
    }
    options_.on_response(response);
  }

  // Returns when all is sent or the call has ended. An error is final.
  absl::Status Feed(Call& call, const v1::Opened& opened) {
    if (opened.offset() < (window_.empty() ? next_offset_ : window_.front().offset())) {
      RETURN_IF_ERROR(source_.Restart());
      window_.clear();
      window_bytes_ = next_offset_ = digested_ = 0;
      digest_ = RecordDigest();
      exhausted_ = false;
    }
    Forget(opened.offset());
    for (const v1::StreamRequest& request : window_) call.Write(request);
    while (!call.ended() && !exhausted_) {
      Forget(call.acknowledged());
      if (window_bytes_ > kWindowBytes || window_.size() > kWindowMessages) {
        call.AwaitAckAfter(window_.front().offset());
        continue;
      }
      ASSIGN_OR_RETURN(const bool sent, SendNext(call, opened));
      if (!sent && !exhausted_) call.Pause();
    }
    delivered_ = exhausted_;
    if (exhausted_) call.HangUp();  // The server commits the rest, and then ends the call with OK.
    return absl::OkStatus();
  }

  absl::StatusOr<bool> SendNext(Call& call, const v1::Opened& opened) {
    absl::StatusOr<std::optional<v1::StreamRequest>> next = source_.Next();
    if (!next.ok() || !*next) {
      source_failure_ = next.status();  // What came before it is still delivered.
      exhausted_ = !next.ok() || source_.ended();
      return false;
    }
    v1::StreamRequest& request = **next;
    request.set_offset(next_offset_);
    next_offset_ += RecordsIn(request);
    if (request.offset() < opened.offset()) {
      RETURN_IF_ERROR(CheckKnown(request, opened));
      if (next_offset_ <= opened.offset() && !request.has_close()) return true;
    }
    exhausted_ = request.has_close();
    call.Write(request);
    window_bytes_ += request.ByteSizeLong();
    window_.push_back(std::move(request));
    return true;
  }

  // Checks that the records which the server has are these.
  absl::Status CheckKnown(const v1::StreamRequest& request, const v1::Opened& opened) {
    if (request.offset() != digested_) return absl::OkStatus();  // This upload sent them itself.
    if (request.has_batch()) {
      RETURN_IF_ERROR(ForEachPoint(request.batch(), [&](const Point& point) {
        if (digested_ < opened.offset()) digest_.Add(point);
        digested_ += digested_ < opened.offset() ? 1 : 0;
      }));
    } else if (!request.has_close()) {
      digest_.AddOther();
      ++digested_;
    }
    if (digested_ < opened.offset() || digest_.value() == opened.digest()) return absl::OkStatus();
    return absl::FailedPreconditionError("the server has other records from this writer");
  }

  void Forget(uint64_t acknowledged) {
    while (!window_.empty() && !window_.front().has_close() &&
           window_.front().offset() + RecordsIn(window_.front()) <= acknowledged) {
      window_bytes_ -= window_.front().ByteSizeLong();
      window_.pop_front();
    }
  }

  const Connection& connection_;
  RecordSource& source_;
  const UploadOptions& options_;
  const std::stop_token& stop_;
  v1::StreamRequest open_;

  std::string database_;
  bool stale_cursor_ = false;
  bool progressed_ = false;
  absl::Status refusal_;

  std::deque<v1::StreamRequest> window_;
  size_t window_bytes_ = 0;
  uint64_t next_offset_ = 0;
  RecordDigest digest_;
  uint64_t digested_ = 0;
  bool exhausted_ = false;
  bool delivered_ = false;
  absl::Status source_failure_;
};

}  // namespace

absl::Status Upload(const Client& client, v1::Open open, RecordSource& source,
                    const UploadOptions& options, const std::stop_token& stop) {
  return Uploader(client.connection(), std::move(open), source, options, stop).Run();
}

}  // namespace optatlas
