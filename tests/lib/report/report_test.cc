#include "lib/report/report.h"

#include <cfloat>

#include "gmock/gmock.h"
#include "lib/base/text.h"
#include "lib/report/report_text.h"
#include "lib/report/run_state.h"
#include "lib/stats/random.h"
#include "tests/support/runs.h"
#include "tests/support/status.h"

namespace optatlas {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

Point Loss(int64_t step, double loss) { return Point(step, {{v1::COLUMN_LOSS, loss}}); }

TEST(RunState, JoinsTheRowsOfOneStep) {
  const std::vector<Point> rows = {Point(1, {{v1::COLUMN_LR, 0.5}}), Loss(1, 3),
                                   Point(1, {{v1::COLUMN_GRAD_NORM, 2}}), Loss(1, 4), Loss(2, 1)};
  const RunView run = ViewOf(rows);
  ASSERT_EQ(run.snapshot->points(), 2);
  EXPECT_EQ(run.snapshot->samples()[0],
            Loss(1, 4).Set(v1::COLUMN_LR, 0.5).Set(v1::COLUMN_GRAD_NORM, 2));
  EXPECT_EQ(*run.snapshot->last(), Loss(2, 1).Set(v1::COLUMN_LR, 0.5));
}

TEST(RunState, AnEarlierTrainingStepIsAResumeButALateEvaluationIsNot) {
  std::vector<Point> points = LossCurve(100, [](double step) { return 1 / step; });
  points.push_back(Point(50, {{v1::COLUMN_EVAL_LOSS, 7}}));
  EXPECT_EQ(ViewOf(points).snapshot->points(), 100);
  EXPECT_EQ(ViewOf(points).snapshot->evaluations()[0].eval_loss, 7);

  points.push_back(Loss(40, 0.5));
  const RunView run = ViewOf(points);
  EXPECT_EQ(run.snapshot->points(), 40);
  EXPECT_TRUE(run.snapshot->evaluations().empty());
  EXPECT_EQ(run.drift.changes_size(), 1);
}

TEST(RunState, DerivesTheGradientVarianceFromMicroBatches) {
  // Micro-batch gradients 1 and 3, of 8 examples each: a sample variance of 2, so 16 an example.
  const Point point = Loss(1, 1)
                          .Set(v1::COLUMN_BATCH_SIZE, 16)
                          .Set(v1::COLUMN_GRAD_NORM, 2)
                          .Set(v1::COLUMN_MICRO_GRAD_SQUARE, 5)
                          .Set(v1::COLUMN_MICRO_BATCHES, 2);
  EXPECT_EQ(ViewOf({&point, 1}).snapshot->last()->Get(v1::COLUMN_GRAD_VARIANCE), 16);
}

TEST(RunState, NeitherLookingNorSavingChangesTheReport) {
  Random random(3);
  const std::vector<Point> points = LossCurve(3000, [&](double step) {
    return 1 / std::sqrt(step) + 0.01 * random.Normal() + (step > 2000 ? 1 : 0);
  });
  RunState state;
  for (const Point& point : points) {
    state.Add(point);
    if (point.step % 250 != 0) continue;
    EXPECT_EQ(state.View().snapshot->last()->step, point.step);
    RunState restored;
    Must(restored.Restore(state.Bytes(), state.settings(), state.marks()));
    state = std::move(restored);
  }
  EXPECT_EQ(Must(MakeReport(state.View())).DebugString(),
            Must(MakeReport(ViewOf(points))).DebugString());
}

TEST(Report, ARoundedScheduleIsNotAListOfChanges) {
  std::vector<Point> points = LossCurve(2000, [](double step) { return 1 + 1 / step; });
  for (Point& point : points) {
    point.Set(v1::COLUMN_LR, 1e-6 * std::round(static_cast<double>(2000 - point.step) / 20));
  }
  EXPECT_EQ(Must(MakeReport(ViewOf(points))).changes_size(), 0);
}

TEST(Report, AVetoedRollbackIsShownButNotRecommended) {
  const RunView run =
      ViewOf(LossCurve(300, [](double step) { return step < 250 ? 1 / step : kNaN; }));
  EXPECT_EQ(Must(MakeReport(run)).recommendation().move(), "rollback");
  v1::ReportOptions options;
  options.mutable_settings()->mutable_constraints()->add_vetoes()->set_move("rollback");
  const v1::Report report = Must(MakeReport(run, options));
  EXPECT_TRUE(report.has_rollback());
  EXPECT_NE(report.recommendation().move(), "rollback");
}

TEST(Report, NeedsATrainingPoint) {
  EXPECT_TRUE(absl::IsFailedPrecondition(MakeReport(ViewOf({})).status()));
}

void ExpectReadable(const std::vector<Point>& points, const std::string& about) {
  const v1::Report report = Must(MakeReport(ViewOf(points)));
  EXPECT_FALSE(report.recommendation().move().empty()) << about;
  EXPECT_THAT(report.summary(), ContainsRegex("^[A-Z].+; .+\\.$")) << about;
  EXPECT_THAT(report.summary(), Not(ContainsRegex("[^a-z]nan[^a-z]"))) << about;
  EXPECT_THAT(ReportText(report), HasSubstr(report.summary())) << about;
}

constexpr double kExtremes[] = {0,      1,   -1,      1e308, -1e308, 1e99, -1e99, DBL_TRUE_MIN,
                                1e-300, NAN, INFINITY};

TEST(Report, ReadsWellForAnyConstantLossAndAnySteps) {
  for (const double loss : kExtremes) {
    for (const int64_t count : {1, 2, 300}) {
      for (const int64_t first : {int64_t{0}, INT64_MAX - count + 1}) {
        std::vector<Point> points(count);
        for (int64_t i = 0; i < count; ++i) points[i] = Loss(first + i, loss);
        ExpectReadable(points, Number(loss) + " x " + Count(count) + " from " + Count(first));
      }
    }
  }
}

TEST(Report, ReadsWellWithExtremeValuesInAnyColumn) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const auto extreme = [&] { return kExtremes[random.Below(std::size(kExtremes))]; };
    const auto columns = static_cast<ColumnSet>(random.Next() & kAllColumns) | Bit(v1::COLUMN_LOSS);
    const double scale = seed % 3 == 0 ? extreme() : 1, wild_share = seed % 2 == 0 ? 0.01 : 0.5;
    const int64_t stride = seed % 5 == 0 ? INT64_MAX / 400 : 1;
    std::vector<Point> points;
    for (int64_t i = 0; i < 400; ++i) {
      Point& point = points.emplace_back(i * stride);
      const double usual = scale * (1 + 10.0 / static_cast<double>(i + 1));
      ForEachColumn(columns, [&](v1::Column column) {
        point.Set(column, random.Uniform() < wild_share ? extreme() : usual);
      });
    }
    ExpectReadable(points, "seed " + Count(static_cast<int64_t>(seed)));
  }
}

TEST(Text, ControlCharactersCannotReachATerminal) {
  EXPECT_EQ(Printable("a\x1b[2Jb\xc2\x9b"
                      "é\n"),
            "a\\x1b[2Jb\\x9bé\n");
}

}  // namespace
}  // namespace optatlas
