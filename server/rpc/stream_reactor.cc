#include "server/rpc/stream_reactor.h"

#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/limits.h"
#include "common/rpc.h"

namespace optatlas {
namespace {

// Past either of these a stream stops reading, and HTTP/2 flow control holds its writer back.
constexpr int64_t kBytesPerStream = 1 << 20;
constexpr int64_t kBytesInAll = 64 << 20;
// What a parsed message takes beyond its bytes, roughly.
constexpr int64_t kMessageOverhead = 1024;
// A writer that leaves this many responses unread is cut off; it loses nothing by reconnecting.
constexpr size_t kMaxUnsent = size_t{2} * kMaxPageSize;

}  // namespace

class StreamHub::Stream final : public Reactor, public Peer {
 public:
  explicit Stream(StreamHub& hub) : hub_(hub) {}

  void Begin(std::shared_ptr<Stream> self) {
    self_ = std::move(self);
    const int streams = ++hub_.streams_;
    metrics().Set(Metrics::Gauge::kStreams, streams);
    if (streams <= kMaxStreams) return StartRead(&incoming_);
    metrics().Count(Metrics::Rejection::kLimit);
    End(absl::ResourceExhaustedError(
        absl::StrCat("the server has its limit of ", kMaxStreams, " streams")));
  }

  Mail Take() override {
    const std::lock_guard lock(mutex_);
    announced_ = false;
    if (end_) return {.last = true};
    Mail mail{std::exchange(inbox_, {}), std::exchange(arrived_, {}), hung_up_};
    Release();
    if (std::exchange(paused_, false)) StartRead(&incoming_);
    return mail;
  }

  void Send(v1::StreamResponse response) override {
    const std::lock_guard lock(mutex_);
    if (end_) return;
    if (response.has_ack() && outbox_.size() > 1 && outbox_.back().has_ack()) {
      outbox_.back().MergeFrom(response);  // A later acknowledgement covers an earlier one.
    } else if (outbox_.size() < kMaxUnsent) {
      outbox_.push_back(std::move(response));
      if (outbox_.size() == 1) StartWrite(&outbox_.front());
    } else {
      end_ = absl::UnavailableError("the writer does not read its responses");
    }
  }

  void End(absl::Status status) override {
    const std::lock_guard lock(mutex_);
    if (end_) return;
    end_ = std::move(status);
    if (outbox_.empty()) Finish(ToGrpc(*end_));
  }

 private:
  void OnReadDone(bool ok) override {
    std::unique_lock lock(mutex_);
    if (end_) return;
    hung_up_ = !ok;
    if (ok) {
      if (inbox_.empty()) arrived_ = absl::Now();
      const auto bytes = static_cast<int64_t>(incoming_.ByteSizeLong()) + kMessageOverhead;
      inbox_.push_back(std::move(incoming_));
      bytes_ += bytes;
      paused_ = (hub_.queued_bytes_ += bytes) > kBytesInAll || bytes_ > kBytesPerStream;
      if (!paused_) StartRead(&incoming_);
    }
    if (std::exchange(announced_, true)) return;
    lock.unlock();
    metrics().Set(Metrics::Gauge::kIngestQueueBytes, static_cast<double>(hub_.queued_bytes_));
    hub_.core_.recorder().Wake(self_);
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    outbox_.pop_front();
    if (!ok) outbox_.clear();
    if (!outbox_.empty()) return StartWrite(&outbox_.front());
    if (end_) Finish(ToGrpc(*end_));
  }

  void OnDone() override {
    {
      const std::lock_guard lock(mutex_);
      Release();
    }
    metrics().Set(Metrics::Gauge::kStreams, --hub_.streams_);
    // So that the recorder forgets a stream that it did not end itself.
    hub_.core_.recorder().Wake(std::move(self_));
  }

  void Release() {
    const int64_t queued = hub_.queued_bytes_ -= std::exchange(bytes_, 0);
    metrics().Set(Metrics::Gauge::kIngestQueueBytes, static_cast<double>(queued));
  }

  Metrics& metrics() { return hub_.core_.metrics(); }

  StreamHub& hub_;
  std::shared_ptr<Stream> self_;  // Until gRPC is done with it.
  v1::StreamRequest incoming_;

  std::mutex mutex_;
  std::vector<v1::StreamRequest> inbox_;
  absl::Time arrived_;
  int64_t bytes_ = 0;
  bool announced_ = false;  // The recorder knows that there is mail.
  bool paused_ = false;
  bool hung_up_ = false;
  std::deque<v1::StreamResponse> outbox_;  // The first is being written.
  std::optional<absl::Status> end_;
};

StreamHub::Reactor* StreamHub::Accept() {
  const auto stream = std::make_shared<Stream>(*this);
  stream->Begin(stream);
  return stream.get();
}

}  // namespace optatlas
