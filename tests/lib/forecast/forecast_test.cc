#include "lib/forecast/forecast.h"

#include <gmock/gmock.h>

#include <cmath>

#include "lib/stats/random.h"
#include "tests/support/runs.h"

namespace optatlas {
namespace {

using ::testing::Contains;
using ::testing::Not;
using Rate = std::function<double(double step)>;

// The expected loss of SGD on a quadratic with a power-law spectrum, from its exact recursion. It
// shares no formula with the loss model.
std::vector<Point> NoisyQuadratic(const Rate& lr, int64_t steps, double scatter = 0,
                                  uint64_t seed = 1) {
  constexpr int kDirections = 40;
  std::vector<double> curvatures, squares(kDirections, 1);
  for (int i = 0; i < kDirections; ++i) curvatures.push_back(std::pow(0.75, i));
  Random random(seed);
  std::vector<Point> points;
  for (int64_t step = 1; step <= steps; ++step) {
    const double rate = lr(static_cast<double>(step));
    double loss = 2;
    for (int i = 0; i < kDirections; ++i) {
      const double c = curvatures[i];
      squares[i] = std::pow(1 - rate * c, 2) * squares[i] + rate * rate * 0.3 * std::pow(c, 1.5);
      loss += std::sqrt(c) * squares[i];
    }
    points.emplace_back(step)
        .Set(v1::COLUMN_LOSS, loss + scatter * random.Normal())
        .Set(v1::COLUMN_LR, rate);
  }
  return points;
}

double Constant(double) { return 0.5; }
double Decayed(double step) { return 0.5 * std::min(1.0, (2001 - step) / 600); }
double Stepped(double step) { return step < 1000 ? 0.5 : 0.15; }
double Linear(double step) { return 0.5 * (2001 - step) / 2000; }

// The first `seen` points, with the rates of the rest as the schedule.
v1::Forecast Continue(std::span<const Point> points, size_t seen,
                      std::span<const RunView> siblings = {}) {
  v1::ReportOptions options;
  for (const Point& point : points.subspan(seen)) {
    if (point.step % 50 != 0) continue;
    options.mutable_advice()->mutable_schedule()->add_steps(point.step);
    options.mutable_advice()->mutable_schedule()->add_lr(point.Get(v1::COLUMN_LR));
  }
  return ForecastLoss(ViewOf(points.first(seen)), options, siblings).value();
}

const v1::ForecastPoint& End(const v1::Forecast& forecast) { return *forecast.points().rbegin(); }

TEST(Forecast, ExtrapolatesHalfARunToWithinAPercent) {
  const std::vector<Point> points = NoisyQuadratic(Constant, 2000);
  const v1::Forecast forecast = Continue(points, 1000);
  ASSERT_EQ(forecast.points_size(), 20);
  EXPECT_EQ(End(forecast).step(), 2000);
  EXPECT_NEAR(End(forecast).loss() / points.back().loss(), 1, 0.003);
  EXPECT_LT(forecast.points(0).high() - forecast.points(0).low(),
            End(forecast).high() - End(forecast).low());
}

TEST(Forecast, IntervalsCoverTheTruthUnderScatter) {
  const double truth = NoisyQuadratic(Constant, 2000).back().loss();
  int covered = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const v1::ForecastPoint end = End(Continue(NoisyQuadratic(Constant, 2000, 0.1, seed), 1000));
    covered += end.low() < truth && truth < end.high() ? 1 : 0;
    EXPECT_LT(end.high() - end.low(), 0.1 * truth);
  }
  EXPECT_GE(covered, 25);
}

TEST(Forecast, LearnsWhatADecayGainsFromSiblings) {
  const std::vector<Point> points = NoisyQuadratic(Decayed, 2000);
  const std::vector<RunView> siblings = {ViewOf(NoisyQuadratic(Constant, 2000)),
                                         ViewOf(NoisyQuadratic(Linear, 2000)),
                                         ViewOf(NoisyQuadratic(Stepped, 2000))};
  const v1::Forecast alone = Continue(points, 300), helped = Continue(points, 300, siblings);
  EXPECT_THAT(alone.sources(), Contains(v1::SOURCE_PRIOR));
  EXPECT_THAT(helped.sources(), Contains(v1::SOURCE_SIBLINGS));
  const auto error = [&](const v1::Forecast& f) {
    return std::abs(End(f).loss() / points.back().loss() - 1);
  };
  EXPECT_LT(error(helped), 0.01);
  EXPECT_LT(error(helped), error(alone) / 3);
}

TEST(Forecast, IsNotLedAstrayByAnUnrelatedSibling) {
  std::vector<Point> other = NoisyQuadratic(Constant, 2000);
  for (Point& point : other) point.Set(v1::COLUMN_LOSS, std::pow(point.loss() - 2, 3) * 50);
  const std::vector<RunView> siblings = {ViewOf(other)};
  const std::vector<Point> points = NoisyQuadratic(Constant, 2000);
  const v1::Forecast forecast = Continue(points, 1000, siblings);
  EXPECT_THAT(forecast.sources(), Not(Contains(v1::SOURCE_SIBLINGS)));
  EXPECT_NEAR(End(forecast).loss() / points.back().loss(), 1, 0.003);
}

TEST(Forecast, LooksPastASpikeAndFollowsAShift) {
  std::vector<Point> spiked = NoisyQuadratic(Constant, 2000, 0.01), shifted = spiked;
  const double truth = NoisyQuadratic(Constant, 2000).back().loss();
  for (int i = 850; i < 860; ++i) spiked[i].Set(v1::COLUMN_LOSS, 8);
  for (int i = 700; i < 2000; ++i) shifted[i].Set(v1::COLUMN_LOSS, shifted[i].loss() + 0.5);
  EXPECT_NEAR(End(Continue(spiked, 1000)).loss(), truth, 0.02);
  EXPECT_NEAR(End(Continue(shifted, 1000)).loss(), truth + 0.5, 0.03);
}

TEST(Forecast, FollowsGeometricAndNegativeLosses) {
  v1::ReportOptions options;
  options.mutable_advice()->set_horizon(500);
  const auto end = [&](const Rate& loss) {
    return End(ForecastLoss(ViewOf(LossCurve(1000, loss)), options).value());
  };
  const v1::ForecastPoint geometric = end([](double step) { return std::exp(-step / 100); });
  EXPECT_LT(geometric.low(), std::exp(-15));
  EXPECT_GT(geometric.high(), std::exp(-15));
  EXPECT_LT(geometric.high(), std::exp(-11));
  EXPECT_NEAR(end([](double step) { return 4 / std::sqrt(step) - 3; }).loss(),
              4 / std::sqrt(1500) - 3, 0.01);
}

TEST(Forecast, HasNoPointsWithoutEnoughFiniteLosses) {
  EXPECT_TRUE(ForecastLoss(ViewOf(LossCurve(3, Constant)))->points().empty());
  EXPECT_TRUE(ForecastLoss(ViewOf(LossCurve(50, [](double) { return kNaN; })))->points().empty());
}

}  // namespace
}  // namespace optatlas
