// Logs that grow.
#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/stats/random.h"
#include "tests/client/readers/logs.h"

namespace optatlas {
namespace {

const ReadOptions kFollow = {.follow = true};

constexpr const char* kGrowingFiles[] = {
    "keras.csv",
    "keras.log",
    "lightning.log",
    "transformers.log",
    "lightning/version_0/metrics.csv",
    "pandas/lines.json",
    "pandas/semicolons.csv",
    "pandas/utf16.tsv",
    "mlflow/metrics/train/loss",
    "tensorboard_tensors/events.out.tfevents.1",
    "tensorboardx_parts/events.out.tfevents.1",
};

TEST(Follow, GivesTheSamePointsHoweverTheBytesArrive) {
  Random random(3);
  for (const char* name : kGrowingFiles) {
    const std::string bytes = BytesOf(Fixture(name));
    const std::vector<Point> whole = ReadPath(Fixture(name)).points;
    const ScratchFolder folder;
    std::unique_ptr<TraceReader> reader;
    std::vector<Point> followed;
    for (size_t written = 0; written < bytes.size();) {
      const size_t more = 1 + random.Below(bytes.size() / 60);
      const std::string path = folder.Append("log", bytes.substr(written, more));
      written += more;
      SCOPED_TRACE(absl::StrCat(name, " up to byte ", written));

      // A reader that starts afresh here must agree too, or a second send could not go on.
      auto fresh = TraceReader::Open(path, kFollow);
      if (!fresh.ok()) {
        ASSERT_EQ(fresh.status().code(), absl::StatusCode::kUnavailable) << fresh.status();
        continue;
      }
      const Log so_far = Drain(**fresh);
      ASSERT_EQ(so_far.status, absl::OkStatus());
      ASSERT_TRUE(std::ranges::mismatch(so_far.points, whole).in1 == so_far.points.end());
      const std::vector<Point> added = reader ? Drain(*reader).points : so_far.points;
      if (!reader) reader = *std::move(fresh);
      followed.insert(followed.end(), added.begin(), added.end());
    }
    EXPECT_FALSE(whole.empty()) << name;
    EXPECT_TRUE(followed == whole) << name;
  }
}

TEST(Follow, WaitsForAFileThatIsNotThereYet) {
  const ScratchFolder folder;
  EXPECT_TRUE(absl::IsUnavailable(ReadPath(folder.path() + "/log", kFollow).status));
  EXPECT_TRUE(absl::IsUnavailable(ReadPath(folder.path(), kFollow).status));
}

TEST(Follow, GoesOnThroughARewriteOnlyIfThePointsAreTheSame) {
  const ScratchFolder folder;
  const auto reader = TraceReader::Open(folder.Write("log", "step,loss\n1,4\n2,3\n"), kFollow);
  ASSERT_TRUE(reader.ok());
  EXPECT_EQ(Drain(**reader).Losses(), "1:4 2:3");
  folder.Write("log", "");
  EXPECT_EQ(Drain(**reader).Losses(), "");
  folder.Write("log", "loss,step,val_loss\n4,1,\n3,2,\n,2,9\n2,3,\n");
  EXPECT_EQ(Drain(**reader).Losses(), "3:2");
  folder.Write("log", "step,loss\n1,8\n2,7\n3,6\n4,5\n5,4\n");
  const Log other = Drain(**reader);
  EXPECT_TRUE(absl::IsAborted(other.status));
  EXPECT_TRUE(other.points.empty());
}

TEST(Follow, MovesOnToTheNextCheckpoint) {
  const ScratchFolder folder;
  const auto copy = [&](const std::string& name, size_t bytes) {
    folder.Write(name, BytesOf(Fixture("transformers/" + name)).substr(0, bytes));
  };
  copy("checkpoint-6/trainer_state.json", -1);
  const auto reader = TraceReader::Open(folder.path(), kFollow);
  ASSERT_TRUE(reader.ok());
  EXPECT_EQ(Drain(**reader).points.size(), 4);
  copy("checkpoint-12/trainer_state.json", 900);
  EXPECT_EQ(Drain(**reader).Losses(), "");
  copy("checkpoint-12/trainer_state.json", -1);
  EXPECT_THAT(Drain(**reader).Losses(), testing::MatchesRegex("8:[0-9.]+ 10:[0-9.]+ 12:[0-9.]+"));
}

TEST(Follow, TakesInTheEventFileOfAResumedJob) {
  const ScratchFolder folder;
  const auto copy = [&](const std::string& name) {
    folder.Write(name, BytesOf(Fixture("tensorboardx_resumed/" + name)));
  };
  copy("events.out.tfevents.1");
  const auto reader = TraceReader::Open(folder.path(), kFollow);
  ASSERT_TRUE(reader.ok()) << reader.status();
  EXPECT_EQ(Drain(**reader).Losses(), "0:64 10:54 20:44");
  copy("events.out.tfevents.2");
  EXPECT_EQ(Drain(**reader).Losses(), "10:55 20:45 30:35 40:25");
}

TEST(Follow, APipeNeverBlocksAReadAndThenEnds) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const auto send = [&](absl::string_view text) {
    ASSERT_EQ(write(ends[1], text.data(), text.size()), text.size());
  };
  send("step 1 loss 4\nstep 2 loss 3\nstep 3 loss 2\nstep 4 lo");
  const auto reader = TraceReader::Open(absl::StrCat("/dev/fd/", ends[0]), kFollow);
  ASSERT_TRUE(reader.ok()) << reader.status();
  EXPECT_EQ(Drain(**reader).Losses(), "1:4 2:3 3:2");
  EXPECT_FALSE((*reader)->ended());
  send("ss 1");
  close(ends[1]);
  EXPECT_EQ(Drain(**reader).Losses(), "4:1");
  EXPECT_TRUE((*reader)->ended());
  close(ends[0]);
}

TEST(Damage, GivesPointsOrAnErrorThatNamesTheFile) {
  Random random(4);
  for (const char* name : kGrowingFiles) {
    for (int trial = 0; trial < 30; ++trial) {
      std::string bytes = BytesOf(Fixture(name));
      for (int change = 0; change < 5; ++change) {
        bytes[random.Below(bytes.size())] = bytes[random.Below(bytes.size())];
      }
      const Log log = ReadBytes(bytes);
      for (const Point& point : log.points) EXPECT_GE(point.step, 0);
      if (log.status.ok()) continue;
      EXPECT_THAT(log.Losses(), testing::StartsWith("log"));
    }
  }
}

}  // namespace
}  // namespace optatlas
