#include "lib/trace/sealer.h"

#include "gmock/gmock.h"
#include "lib/stats/random.h"
#include "lib/trace/batch.h"

namespace optatlas {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

struct Sealed final : SealedSink {
  void Add(const Point& point) override {
    points.push_back(point);
    losses.emplace_back(point.step, point.loss());
  }
  std::vector<Point> points;
  std::vector<std::pair<int64_t, double>> losses;
};

Point Loss(int64_t step, double loss) { return Point(step, {{v1::COLUMN_LOSS, loss}}); }

TEST(Sealer, MergesRanksWeightedByTheirBatches) {
  Sealer sealer;
  Sealed sealed;
  sealer.Add({1, 2}, Loss(1, 4).Set(v1::COLUMN_RANK_BATCH_SIZE, 10).Set(v1::COLUMN_LR, 0.1),
             sealed);
  EXPECT_TRUE(sealed.points.empty());
  sealer.Add({0, 2}, Loss(1, 2).Set(v1::COLUMN_RANK_BATCH_SIZE, 30).Set(v1::COLUMN_LR, 0.1),
             sealed);
  EXPECT_THAT(sealed.points,
              ElementsAre(Loss(1, 2.5).Set(v1::COLUMN_LR, 0.1).Set(v1::COLUMN_BATCH_SIZE, 40)));
}

TEST(Sealer, OneNonFiniteRankMakesTheStepNonFinite) {
  for (int bad_rank : {0, 1, 2}) {
    Sealer sealer;
    Sealed sealed;
    for (int rank : {0, 1, 2})
      sealer.Add({rank, 3}, Loss(1, rank == bad_rank ? INFINITY : 1), sealed);
    EXPECT_THAT(sealed.losses, ElementsAre(Pair(1, INFINITY)));
  }
}

TEST(Sealer, GivesTheSameBitsForAnyOrderOfArrivalAndAcrossASave) {
  constexpr int kRanks = 5, kSteps = 40;
  std::vector<Point> first;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    Sealer sealer;
    Sealed sealed;
    std::vector<int> next(kRanks);
    for (int left = kRanks * kSteps; left > 0;) {
      const int rank = static_cast<int>(random.Below(kRanks));
      if (next[rank] == kSteps) continue;
      const int step = next[rank]++;
      sealer.Add({rank, kRanks}, Loss(step, Random(step * kRanks + rank).Normal()), sealed);
      if (--left % 17 == 0) sealer = Sealer::Restore(sealer.Save());
    }
    ASSERT_EQ(sealed.points.size(), kSteps);
    if (seed == 0) first = sealed.points;
    EXPECT_EQ(sealed.points, first);
  }
}

TEST(Sealer, StopsWaitingForALateRankUntilItCatchesUp) {
  Sealer sealer;
  Sealed sealed;
  sealer.Add({0, 2}, Loss(1, 1), sealed);
  sealer.SealThrough(1, sealed);
  sealer.Add({0, 2}, Loss(2, 1), sealed);
  for (int step : {1, 2, 3}) sealer.Add({1, 2}, Loss(step, 9), sealed);
  sealer.Add({0, 2}, Loss(3, 1), sealed);
  EXPECT_THAT(sealed.losses, ElementsAre(Pair(1, 1), Pair(2, 1), Pair(3, 5)));
}

TEST(Sealer, ASlowRankDoesNotUndoARewind) {
  Sealer sealer;
  Sealed sealed;
  for (int rank : {0, 1}) sealer.Add({rank, 2}, Loss(5, 1), sealed);
  sealer.Add({0, 2}, Loss(3, 2), sealed);
  sealer.Add({1, 2}, Loss(6, 100), sealed);
  sealer.Add({1, 2}, Loss(3, 4), sealed);
  EXPECT_THAT(sealed.losses, ElementsAre(Pair(5, 1), Pair(3, 3)));
}

TEST(Sealer, MergesAnEvaluationThatFollowsItsStepInAnyOrder) {
  for (const std::vector<int>& order :
       {std::vector{0, 1, 0, 1}, {0, 1, 1, 0}, {0, 0, 1, 1}, {1, 1, 0, 0}}) {
    Sealer sealer;
    Sealed sealed;
    bool trained[2] = {};
    for (const int rank : order) {
      const Point evaluation(2, {{v1::COLUMN_EVAL_LOSS, 1 + 2 * rank}});
      sealer.Add({rank, 2}, std::exchange(trained[rank], true) ? evaluation : Loss(2, 5), sealed);
      sealer = Sealer::Restore(sealer.Save());
    }
    EXPECT_EQ(sealed.points.back().Get(v1::COLUMN_EVAL_LOSS), 2);
  }
}

TEST(Sealer, LeavesOutAnOlderAttempt) {
  Sealer sealer;
  Sealed sealed;
  sealer.Add({.attempt = 2}, Loss(10, 1), sealed);
  sealer.Add({.attempt = 1}, Loss(3, 7), sealed);
  EXPECT_THAT(sealed.losses, ElementsAre(Pair(10, 1)));
}

TEST(Batch, CarriesEveryValueAndEveryGapExactly) {
  Random random(1);
  std::vector<Point> points, read;
  BatchBuilder builder;
  for (int64_t step = 0; step < 200; ++step) {
    Point& point = points.emplace_back(step);
    ForEachColumn(static_cast<ColumnSet>(random.Next() & kAllColumns) | Bit(v1::COLUMN_LR),
                  [&](v1::Column c) { point.Set(c, std::bit_cast<double>(random.Next())); });
    builder.Add(point);
  }
  ASSERT_TRUE(ForEachPoint(builder.Take(), [&](const Point& p) { read.push_back(p); }).ok());
  EXPECT_EQ(read, points);
}

TEST(Batch, RefusesColumnsThatDoNotFitItsRows) {
  BatchBuilder builder;
  builder.Add(Loss(1, 1));
  builder.Add(Point(2));
  const v1::Batch good = builder.Take();
  const std::function<void(v1::Batch&)> faults[] = {
      [](v1::Batch& b) { b.mutable_columns(0)->set_rows(0, 2); },
      [](v1::Batch& b) { b.mutable_columns(0)->clear_rows(); },
      [](v1::Batch& b) { b.mutable_columns(0)->set_column(static_cast<v1::Column>(99)); },
      [](v1::Batch& b) { *b.add_columns() = b.columns(0); }};
  for (const auto& fault : faults) {
    v1::Batch batch = good;
    fault(batch);
    EXPECT_TRUE(absl::IsInvalidArgument(ForEachPoint(batch, [](const Point&) { FAIL(); })));
  }
}

}  // namespace
}  // namespace optatlas
