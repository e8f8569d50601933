#include "tests/server/core_fixture.h"

#include "absl/time/clock.h"
#include "lib/trace/batch.h"

namespace optatlas {

std::shared_ptr<FakeStream> FakeStream::Open(Core& core, const v1::StreamRequest& open) {
  auto stream = std::make_shared<FakeStream>(core);
  stream->Post(open);
  EXPECT_TRUE(Eventually([&] {
    const std::lock_guard lock(stream->mutex_);
    return stream->opened_ || stream->end_;
  }));
  return stream;
}

void FakeStream::Post(v1::StreamRequest request) {
  {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(request));
  }
  core_.recorder().Wake(shared_from_this());
}

bool FakeStream::Deliver(std::span<const Point> points) { return Deliver(BatchRequest(0, points)); }

bool FakeStream::Deliver(v1::StreamRequest record) {
  record.set_offset(acknowledged());
  const uint64_t end = record.offset() + (record.has_batch() ? record.batch().steps_size() : 1);
  Post(std::move(record));
  EXPECT_TRUE(Eventually([&] {
    const std::lock_guard lock(mutex_);
    return acknowledged_ >= end || end_;
  }));
  return acknowledged() >= end;
}

absl::Status FakeStream::Ending() {
  std::optional<absl::Status> end;
  Eventually([&] {
    const std::lock_guard lock(mutex_);
    return (end = end_).has_value();
  });
  return end.value_or(absl::DeadlineExceededError("the stream did not end"));
}

v1::Opened FakeStream::opened() const {
  const std::lock_guard lock(mutex_);
  return opened_.value_or(v1::Opened());
}

uint32_t FakeStream::pace_ms() const {
  const std::lock_guard lock(mutex_);
  return pace_ms_;
}

uint64_t FakeStream::acknowledged() const {
  const std::lock_guard lock(mutex_);
  return acknowledged_;
}

std::string FakeStream::rejection() const {
  const std::lock_guard lock(mutex_);
  return rejection_;
}

std::vector<v1::Notice> FakeStream::notices() const {
  const std::lock_guard lock(mutex_);
  return notices_;
}

Peer::Mail FakeStream::Take() {
  const std::lock_guard lock(mutex_);
  if (end_) return {.last = true};
  return {std::exchange(posted_, {}), absl::Now()};
}

void FakeStream::Send(v1::StreamResponse response) {
  const std::lock_guard lock(mutex_);
  if (end_) return;
  if (response.has_opened()) acknowledged_ = (opened_ = response.opened())->offset();
  if (response.has_ack()) acknowledged_ = response.ack().offset();
  if (response.has_ack()) pace_ms_ = response.ack().pace_ms();
  if (response.has_notice()) notices_.push_back(response.notice());
  rejection_ += response.ack().rejection();
}

void FakeStream::End(absl::Status status) {
  const std::lock_guard lock(mutex_);
  if (!end_) end_ = std::move(status);
}

Core& CoreTest::core() {
  if (!core_) core_ = Must(Core::Start(options_));
  return *core_;
}

std::vector<Point> CoreTest::Trace(const std::string& run) {
  v1::ReadTraceRequest request;
  request.set_run(run);
  std::vector<Point> points;
  Must(queries::ReadTrace(core(), request, [&](const v1::Batch& batch) {
    return ForEachPoint(batch, [&](const Point& point) { points.push_back(point); }).ok();
  }));
  return points;
}

v1::Run CoreTest::GetRun(const std::string& run) {
  v1::RunRequest request;
  request.set_run(run);
  return Must(queries::GetRun(core(), request));
}

v1::DiagnoseResponse CoreTest::Diagnose(const std::string& run) {
  v1::DiagnoseRequest request;
  request.set_run(run);
  return Must(queries::Diagnose(core(), request));
}

v1::Verification CoreTest::Verify(const std::string& expected_head) {
  v1::VerifyAuditRequest request;
  request.set_expected_head(expected_head);
  return Must(queries::VerifyAudit(core(), request));
}

std::vector<v1::Notice> CoreTest::Audited(v1::NoticeKind kind) {
  std::vector<v1::Notice> notices;
  const auto listed = Must(queries::ListAuditRecords(core(), {}));
  for (const v1::AuditRecord& record : listed.records()) {
    if (record.notice().kind() == kind) notices.push_back(record.notice());
  }
  return notices;
}

void CoreTest::Tamper(const std::string& sql) {
  StopCore();
  Must(Must(Database::Open(options_.data / "optatlas.db", Database::Access::kWrite))
           ->RunScript(sql));
}

}  // namespace optatlas
