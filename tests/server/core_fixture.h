// The server without its network.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "common/program/server_process.h"
#include "gmock/gmock.h"
#include "server/core.h"
#include "server/queries.h"
#include "tests/service_support/traffic.h"
#include "tests/support/status.h"

namespace optatlas {

// A writer's end of a stream.
class FakeStream final : public Peer, public std::enable_shared_from_this<FakeStream> {
 public:
  // Returns once the server has answered `open` or ended the stream.
  static std::shared_ptr<FakeStream> Open(Core& core, const v1::StreamRequest& open);
  explicit FakeStream(Core& core) : core_(core) {}

  void Post(v1::StreamRequest request);
  // Posts `points` after what is acknowledged. False if the stream ends before they are.
  bool Deliver(std::span<const Point> points);
  bool Deliver(v1::StreamRequest record);
  // Waits for the server to end the stream.
  absl::Status Ending();

  v1::Opened opened() const;
  uint64_t acknowledged() const;
  uint32_t pace_ms() const;
  std::string rejection() const;
  std::vector<v1::Notice> notices() const;

  Mail Take() override;
  void Send(v1::StreamResponse response) override;
  void End(absl::Status status) override;

 private:
  Core& core_;
  mutable std::mutex mutex_;
  std::vector<v1::StreamRequest> posted_;
  std::optional<v1::Opened> opened_;
  uint64_t acknowledged_ = 0;
  uint32_t pace_ms_ = 0;
  std::string rejection_;
  std::vector<v1::Notice> notices_;
  std::optional<absl::Status> end_;
};

class CoreTest : public testing::Test {
 protected:
  CoreTest() { options_.data = folder_.path() / "data"; }

  Core& core();
  void StopCore() { core_.reset(); }

  std::shared_ptr<FakeStream> Open(const v1::StreamRequest& open) {
    return FakeStream::Open(core(), open);
  }
  std::vector<Point> Trace(const std::string& run);
  v1::Run GetRun(const std::string& run);
  v1::DiagnoseResponse Diagnose(const std::string& run);
  v1::Verification Verify(const std::string& expected_head = "");
  v1::Replay Replay(uint64_t id) { return Must(core().reporter().Replay(id)); }
  std::vector<v1::Notice> Audited(v1::NoticeKind kind);

  // Stops the server, and edits its database behind its back.
  void Tamper(const std::string& sql);

  ScratchFolder folder_ = Must(ScratchFolder::Create());
  ServerOptions options_;

 private:
  std::unique_ptr<Core> core_;
};

}  // namespace optatlas
