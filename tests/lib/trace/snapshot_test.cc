#include "lib/trace/snapshot.h"

#include <memory>

#include "gtest/gtest.h"
#include "lib/stats/random.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

std::unique_ptr<Snapshot> SnapshotOf(std::span<const double> losses) {
  auto snapshot = std::make_unique<Snapshot>();
  for (size_t i = 0; i < losses.size(); ++i) {
    snapshot->Append(
        Point(static_cast<int64_t>(i), {{v1::COLUMN_LOSS, losses[i]}, {v1::COLUMN_LR, 0.5}}));
  }
  return snapshot;
}

std::vector<double> Noise(size_t count) {
  Random random(count);
  std::vector<double> values(count);
  for (double& value : values) value = random.Normal();
  return values;
}

TEST(Snapshot, EveryBlockSummarisesExactlyItsPoints) {
  for (size_t count : {1, 999, 1000, 1001, 5000, 200'000}) {
    const std::vector<double> losses = Noise(count);
    const auto snapshot = SnapshotOf(losses);
    int64_t next = 0;
    for (const Block& block : snapshot->blocks()) {
      ASSERT_EQ(block.first_step, next);
      next = block.last_step + 1;
      const auto own = std::span(losses).subspan(block.first_step, next - block.first_step);
      ASSERT_EQ(block.rows, own.size());
      ASSERT_NEAR(block.loss, Mean(own), 1e-12);
      ASSERT_EQ(block.max_loss, Quantile(own, 1));
      ASSERT_EQ(block.last_loss, own.back());
      ASSERT_NEAR(block.squared_deviations, std::pow(StandardDeviation(own), 2) * (block.rows - 1),
                  1e-8);
      ASSERT_EQ(block.cumulative_lr, 0.5 * static_cast<double>(block.last_step));
    }
    EXPECT_EQ(next, count);
  }
}

TEST(Snapshot, ResolvesEveryRecentStretchOfALongRun) {
  constexpr size_t kCount = 500'000;
  const auto snapshot = SnapshotOf(Noise(kCount));
  for (const Block& block : snapshot->blocks()) {
    const auto age = static_cast<double>(kCount - block.first_step);
    EXPECT_LE(block.rows, std::max(1.0, age / 8));
    EXPECT_LE(block.rows, kCount / 200);
  }
  EXPECT_EQ(TotalRows(snapshot->blocks().last(Snapshot::kRecentPoints)), Snapshot::kRecentPoints);
}

TEST(Snapshot, SamplesAreEvenlySpacedAndEndWithTheLatestPoint) {
  for (size_t count : {3, 160, 161, 162, 321, 10'007}) {
    const auto snapshot = SnapshotOf(Noise(count));
    const auto samples = snapshot->samples();
    EXPECT_EQ(samples.back().step, count - 1);
    for (size_t i = 0; i + 1 < samples.size(); ++i) {
      ASSERT_EQ(samples[i].step, i * samples[1].step) << count;
    }
  }
}

TEST(Snapshot, RewindForgetsADivergence) {
  std::vector<double> losses = Noise(5000);
  std::fill(losses.begin() + 4000, losses.end(), kNaN);
  const auto snapshot = SnapshotOf(losses);
  EXPECT_EQ(snapshot->last_unusable_step(), 4999);
  EXPECT_EQ(snapshot->points(), 5000);

  snapshot->Rewind(3950);
  EXPECT_EQ(snapshot->last_unusable_step(), std::nullopt);
  EXPECT_EQ(snapshot->points(), 3950);
  EXPECT_EQ(snapshot->last()->loss(), losses[3949]);
}

TEST(Blocks, RegroupKeepsAllRowsInNearlyEqualGroups) {
  const auto snapshot = SnapshotOf(Noise(64'000));
  const std::vector<Block> groups = Regroup(LastShare(snapshot->blocks(), 0.5), 32);
  ASSERT_EQ(groups.size(), 32);
  for (const Block& group : groups) EXPECT_NEAR(group.rows, 1000, 250);
  EXPECT_EQ(groups.back().last_step, 63'999);
}

}  // namespace
}  // namespace optatlas
