#include "client/cpp/journal.h"

#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "client/cpp/journal_queue.h"
#include "common/home.h"
#include "common/program/server_process.h"
#include "gmock/gmock.h"
#include "lib/trace/batch.h"
#include "lib/trace/packed_point.h"
#include "tests/service_support/traffic.h"
#include "tests/support/status.h"

namespace optatlas {
namespace {

using ::testing::HasSubstr;

absl::StatusOr<std::vector<Point>> ReadBack(const Path& path) {
  absl::StatusOr<JournalReader> reader = JournalReader::Open(path);
  if (!reader.ok()) return reader.status();
  std::vector<Point> points;
  while (true) {
    const auto next = reader->Next();
    if (!next.ok()) return next.status();
    if (!*next) return points;
    Must(ForEachPoint((*next)->batch(), [&](const Point& point) { points.push_back(point); }));
  }
}

class JournalTest : public testing::Test {
 protected:
  JournalWriter Create() {
    v1::Open open = OpenRequest("run").open();
    open.set_host(HostName());
    return Must(JournalWriter::Create(folder_.path(), open));
  }

  // A frame for each point. Returns where each frame begins, and then the file's size.
  std::vector<size_t> WriteFrames(const std::vector<Point>& points) {
    JournalWriter writer = Create();
    std::vector<size_t> starts = {file_size(path_)};
    for (const Point& point : points) {
      char bytes[kMaxPackedPointSize];
      Must(writer.Append(PointsFrame({bytes, PackPoint(point, bytes)})));
      starts.push_back(file_size(path_));
    }
    return starts;
  }

  ScratchFolder folder_ = Must(ScratchFolder::Create());
  Path path_ = folder_.path() / "writer.journal";
};

TEST_F(JournalTest, ATornEndLosesOnlyItsOwnFrame) {
  const std::vector<Point> points = SamplePoints(1, 3);
  const std::vector<size_t> starts = WriteFrames(points);
  const std::string whole = Must(ReadFile(path_));
  for (size_t size = starts[2]; size < whole.size() - 8; ++size) {
    for (const std::string& tail : {std::string(), std::string(100, '\0')}) {
      Must(WriteFile(path_, whole.substr(0, size) + tail));
      EXPECT_EQ(Must(ReadBack(path_)), SamplePoints(1, 2)) << size;
    }
  }
}

TEST_F(JournalTest, DamageBeforeTheEndIsReportedWithItsPlace) {
  const std::vector<size_t> starts = WriteFrames(SamplePoints(1, 3));
  const std::string whole = Must(ReadFile(path_));
  for (size_t at = starts[1]; at < starts[2]; ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    Must(WriteFile(path_, damaged));
    EXPECT_THAT(std::string(ReadBack(path_).status().message()),
                HasSubstr("damaged at byte " + std::to_string(starts[1])));
  }
}

TEST_F(JournalTest, FramesOfPointsJoinIntoOneBatchUpToDamage) {
  const std::vector<size_t> starts = WriteFrames(SamplePoints(1, 6));
  std::string bytes = Must(ReadFile(path_));
  bytes[starts[4] + 10] ^= 0x10;
  Must(WriteFile(path_, bytes));
  JournalReader reader = Must(JournalReader::Open(path_));
  EXPECT_EQ(Must(reader.Next()).value_or(v1::StreamRequest()).batch().steps_size(), 4);
  EXPECT_TRUE(absl::IsDataLoss(reader.Next().status()));
}

TEST_F(JournalTest, ReadsItsOwnFormatAndRefusesANewerOne) {
  const Path fixture = Path(OPTATLAS_TESTS_DIR) / "fixtures/format-1.journal";
  EXPECT_EQ(Must(ReadBack(fixture)), FixturePoints());
  std::string newer = Must(ReadFile(fixture));
  newer[8] = 2;
  Must(WriteFile(path_, newer));
  EXPECT_THAT(std::string(ReadBack(path_).status().message()), HasSubstr("upgrade optatlas"));
}

TEST_F(JournalTest, TheTrainerIsGoneOnlyOnceItsLockIs) {
  std::optional<JournalWriter> writer = Create();
  const JournalReader reader = Must(JournalReader::Open(path_));
  EXPECT_FALSE(reader.TrainerIsGone());
  writer.reset();
  EXPECT_TRUE(reader.TrainerIsGone());
}

TEST_F(JournalTest, ABlockingQueueDropsNothingFromAnyThread) {
  constexpr int kEach = 5000;
  {
    JournalQueue queue(Create(), {4096, /*blocking=*/true, [](const absl::Status&) { FAIL(); }});
    const auto log = [&](int first) {
      for (int i = 0; i < kEach; ++i) queue.Add(Point(first + 2 * i, {{v1::COLUMN_LOSS, 1}}));
    };
    const std::jthread even(log, 0), odd(log, 1);
  }
  int64_t next[2] = {0, 1};
  for (const Point& point : Must(ReadBack(path_))) {
    ASSERT_EQ(point.step, next[point.step % 2]);
    next[point.step % 2] += 2;
  }
  EXPECT_THAT(next, testing::ElementsAre(2 * kEach, 2 * kEach + 1));
}

TEST_F(JournalTest, AFullDiskDropsAndCountsOnlyWhatTheQueueCannotHold) {
  const std::vector<Point> points = SamplePoints(1, 1000);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  std::atomic<bool> failed = false;
  uint64_t dropped = 0;
  {
    JournalQueue queue(Create(),
                       {10'000, /*blocking=*/false, [&](const absl::Status&) { failed = true; }});
    const rlimit full{file_size(path_) + 10, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &full);
    for (const Point& point : points) queue.Add(point);
    const bool told = Eventually([&] { return failed.load(); });
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_TRUE(told);
    dropped = queue.dropped();
  }
  EXPECT_GT(dropped, 0);
  EXPECT_EQ(Must(ReadBack(path_)), SamplePoints(1, static_cast<int64_t>(1000 - dropped)));
}

}  // namespace
}  // namespace optatlas
