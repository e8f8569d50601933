#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "lib/stats/summary.h"
#include "tests/lib/diagnose/diagnosed.h"

namespace optatlas {
namespace {

using testing::HasSubstr;

std::vector<World> AllWorlds(uint64_t seed) {
  std::vector<World> worlds = Worlds(seed);
  worlds.push_back(SublinearWorld(seed));
  return worlds;
}

// Over many seeds of every world, `log` of the run never gets another ceiling's label, and gets its
// own at least `least_share` of the time.
void ExpectLabels(int seeds, double least_share,
                  const std::function<std::vector<Point>(World)>& log) {
  std::vector<int> right(AllWorlds(1).size());
  for (int seed = 1; seed <= seeds; ++seed) {
    const std::vector<World> worlds = AllWorlds(seed);
    for (size_t i = 0; i < worlds.size(); ++i) {
      const v1::CeilingLabel label = LabelOf(log(worlds[i]));
      right[i] += label == worlds[i].ceiling ? 1 : 0;
      EXPECT_THAT(label, testing::AnyOf(worlds[i].ceiling, v1::CEILING_UNDETERMINED))
          << worlds[i].name << " with seed " << seed;
    }
  }
  EXPECT_THAT(right, testing::Each(testing::Ge(least_share * seeds)));
}

TEST(Ceiling, EachWorldGetsItsLabelWithTheDefaultSeed) {
  for (const World& world : Worlds()) {
    const v1::Ceiling ceiling = Diagnosed(WorldPoints(world), world.settings).ceiling();
    EXPECT_EQ(ceiling.label(), world.ceiling) << ceiling.reason();
    EXPECT_EQ(ceiling.agreement(), 1) << world.name;
    ASSERT_EQ(ceiling.templates_size(), 5);
    for (const v1::TemplateFit& fit : ceiling.templates()) {
      const bool binds = fit.label() == world.ceiling;
      EXPECT_EQ(fit.flags().empty(), binds) << world.name;
      EXPECT_EQ(fit.evidence() > 0.5, binds) << world.name;
      const v1::TemplateFit& best = ceiling.templates(world.ceiling - 1);
      EXPECT_LE(best.distance(), fit.distance()) << world.name;
    }
  }
}

TEST(Ceiling, NamesTheWorldsOverManySeeds) { ExpectLabels(100, 0.95, WorldPoints); }

TEST(Ceiling, NamesTheWorldsFromTheLossAlone) {
  ExpectLabels(50, 0.88, [](const World& world) { return LossOnly(WorldPoints(world)); });
}

TEST(Ceiling, NamesTheWorldsFromFourDecimals) {
  // Rounding hides all but the first tenth of W3.
  ExpectLabels(20, 0.7, [](const World& world) {
    return With(WorldPoints(world), v1::COLUMN_LOSS,
                [](const Point& point) { return std::round(point.loss() * 1e4) / 1e4; });
  });
}

TEST(Ceiling, NamesTheWorldsAtUnevenStrides) {
  ExpectLabels(20, 0.8, [](const World& world) {
    Random random(world.seed);
    std::vector<Point> points = WorldPoints(world);
    std::erase_if(points, [&](const Point&) { return random.Uniform() < 0.5; });
    return points;
  });
}

TEST(Ceiling, NamesTheWorldsFromMeansOverSteps) {
  ExpectLabels(20, 0.85, [](World world) {
    constexpr int kSteps = 5;
    world.steps = 2000;
    std::vector<Point> means;
    double sum = 0;
    RunWorld(world, [&](Point point) {
      sum += point.loss();
      if (point.step % kSteps != 0) return;
      means.push_back(point.Set(v1::COLUMN_LOSS, sum / kSteps));
      sum = 0;
    });
    return means;
  });
}

TEST(Ceiling, NamesRunsFarLongerThanTheSnapshot) {
  std::vector<World> worlds = {CurvatureWorld(), NonsmoothWorld(), NoiseWorld(), SublinearWorld(1),
                               AcceleratedWorld()};
  worlds[0].optimizer.lr = 0.01;
  worlds[4].optimizer.lr = 1e-4;
  for (World& world : worlds) {
    world.steps = 100'000;
    const std::vector<Point> points = WorldPoints(world);
    EXPECT_EQ(LabelOf(points), world.ceiling) << world.name;
    EXPECT_EQ(LabelOf(LossOnly(points)), world.ceiling) << world.name;
  }
}

TEST(Ceiling, LabelSurvivesShiftingAndScalingTheLoss) {
  Random random(5);
  for (int seed = 1; seed <= 20; ++seed) {
    for (const World& world : AllWorlds(seed)) {
      const double scale = std::pow(10, random.Uniform(-30, 30));
      const double shift = random.Uniform(-100, 100);
      const std::vector<Point> points = WorldPoints(world);
      // The same path on the scaled loss has a scaled gradient, and so needs a smaller rate.
      std::vector<Point> moved = points;
      for (Point& point : moved) {
        point.Set(v1::COLUMN_LOSS, scale * (point.loss() + shift))
            .Set(v1::COLUMN_GRAD_NORM, scale * point.Get(v1::COLUMN_GRAD_NORM))
            .Set(v1::COLUMN_LR, point.Get(v1::COLUMN_LR) / scale);
      }
      EXPECT_EQ(LabelOf(moved), LabelOf(points)) << world.name << " with seed " << seed;
      EXPECT_EQ(LabelOf(LossOnly(moved)), LabelOf(LossOnly(points))) << world.name << seed;
    }
  }
}

TEST(Ceiling, RecoversTheCurvatureOfAQuadratic) {
  const World world = {.problem = Quadratic({4, 1, 0.02}, {1, 1, 1}, -3),
                       .optimizer = {.lr = 0.25}};
  const v1::Ceiling ceiling = Diagnosed(WorldPoints(world)).ceiling();
  EXPECT_NEAR(ceiling.contraction().value(), std::pow(1 - 0.25 * 0.02, 2), 1e-5);
  EXPECT_NEAR(ceiling.mu().value(), 0.02, 1e-4);
  EXPECT_NEAR(ceiling.floor().value(), -3, 1e-7);
  EXPECT_FALSE(ceiling.has_condition_number());
  EXPECT_FALSE(Diagnosed(LossOnly(WorldPoints(world))).ceiling().has_mu());

  v1::RunSettings settings;
  settings.set_smoothness(4);
  EXPECT_NEAR(Diagnosed(WorldPoints(world), settings).ceiling().condition_number().value(), 200, 1);
}

TEST(Ceiling, RecoversTheExponentWithAndWithoutTheMinimum) {
  for (const auto& [world, exponent] :
       {std::pair(SublinearWorld(1), 1.0), {AcceleratedWorld(), 2.0}, {NonsmoothWorld(), 0.5}}) {
    v1::RunSettings settings;
    EXPECT_NEAR(Diagnosed(WorldPoints(world)).ceiling().exponent().value(), exponent, 0.15);
    settings.set_f_star(world.problem.f_star);
    const v1::Ceiling ceiling = Diagnosed(WorldPoints(world), settings).ceiling();
    EXPECT_NEAR(ceiling.exponent().value(), exponent, 0.1);
    EXPECT_LT(ceiling.exponent().low(), ceiling.exponent().high());
    EXPECT_EQ(ceiling.floor().value(), world.problem.f_star);
  }
}

TEST(Ceiling, StepsToATargetMatchTheRunThatGoesOn) {
  for (World world : {CurvatureWorld(), SublinearWorld(1)}) {
    world.steps = 1200;
    const std::vector<Point> points = WorldPoints(world);
    v1::ReportOptions options;
    const auto target = [&](double loss) {
      options.set_target(loss);
      return Diagnosed(std::span(points).first(1000), {}, options).ceiling().target();
    };
    EXPECT_NEAR(target(points.back().loss()).steps().value(), 200, 20) << world.name;
    EXPECT_EQ(target(points[99].loss()).reached_step(), 100);
    EXPECT_THAT(target(world.problem.f_star - 1).text(), HasSubstr("out of reach"));
  }
}

TEST(Ceiling, RoundingIsNotNoise) {
  World world = CurvatureWorld();
  world.steps = 5000;
  const std::vector<Point> exact = WorldPoints(world);
  Random random(1);
  // A sum in single precision is off by a few last places.
  const std::vector<Point> jittered = With(exact, v1::COLUMN_LOSS, [&](const Point& point) {
    return static_cast<float>(point.loss() * (1 + 1e-7 * random.Normal()));
  });
  for (const std::vector<Point>& points : {exact, jittered}) {
    const v1::Report report = Diagnosed(points);
    EXPECT_EQ(report.ceiling().label(), v1::CEILING_CURVATURE);
    EXPECT_TRUE(report.ceiling().has_rounding_step());
    EXPECT_EQ(report.progress().phase(), v1::PHASE_CONVERGED);
  }
}

TEST(Ceiling, NesterovRipplesAreNotNoise) {
  for (const double slowest : {1e-3, 1e-4, 1e-5}) {
    const World world = {.problem = Quadratic({1, 1e-2, slowest}, {1, 1, 1}, 0),
                         .optimizer = {.lr = 1, .nesterov = true}};
    const v1::Report report = Diagnosed(LossOnly(WorldPoints(world)));
    EXPECT_NE(report.ceiling().label(), v1::CEILING_NOISE);
    EXPECT_EQ(report.progress().scatter(), 0);
    EXPECT_NE(report.progress().phase(), v1::PHASE_NOISE_DOMINATED);
  }
}

TEST(Ceiling, GradientsOverruleAnExponentThatLooksAccelerated) {
  // Plain gradient descent on x^4 gains 1/k^2.
  World world = {.optimizer = {.lr = 0.05}};
  world.problem.start = {1};
  world.problem.value = [](std::span<const double> x) { return std::pow(x[0], 4); };
  world.problem.gradient = [](std::span<const double> x, std::span<double> gradient) {
    gradient[0] = 4 * std::pow(x[0], 3);
  };
  EXPECT_EQ(LabelOf(WorldPoints(world)), v1::CEILING_SUBLINEAR);
  EXPECT_THAT(Diagnosed(LossOnly(WorldPoints(world))).ceiling().reason(),
              HasSubstr("Log lr and grad_norm"));
}

// `world`, with `change` made to its optimizer after `step`.
std::vector<Point> Changed(const World& world, int64_t step, void (*change)(Optimizer&)) {
  Descent descent = world.Start();
  std::vector<Point> points;
  for (int64_t done = 0; done < world.steps; ++done) {
    if (done == step) change(descent.optimizer);
    points.push_back(descent.Step());
  }
  return points;
}

TEST(Ceiling, NoWindowStraddlesAChange) {
  const auto lower_lr = [](Optimizer& optimizer) { optimizer.lr /= 4; };
  const std::vector<Point> late = Changed(NoiseWorld(), 800, lower_lr);
  const v1::Ceiling ceiling = Diagnosed(late).ceiling();
  EXPECT_EQ(ceiling.label(), v1::CEILING_UNDETERMINED);
  EXPECT_THAT(ceiling.reason(), HasSubstr("learning rate changed"));
  EXPECT_EQ(LabelOf(LossOnly(late)), v1::CEILING_UNDETERMINED);

  const v1::Ceiling early = Diagnosed(Changed(NoiseWorld(), 100, lower_lr)).ceiling();
  EXPECT_EQ(early.label(), v1::CEILING_NOISE);
  EXPECT_GT(early.window().first_step(), 100);

  const auto accelerate = [](Optimizer& optimizer) { optimizer.nesterov = true; };
  EXPECT_THAT(Diagnosed(Changed(SublinearWorld(1), 850, accelerate)).ceiling().reason(),
              HasSubstr("sped up"));
}

TEST(Ceiling, AShortLastBatchIsNoChange) {
  const auto batch = [](const Point& point) { return point.step % 50 == 0 ? 3 : 8; };
  EXPECT_EQ(LabelOf(With(WorldPoints(NoiseWorld()), v1::COLUMN_BATCH_SIZE, batch)),
            v1::CEILING_NOISE);
}

TEST(Ceiling, AbstentionsSayWhatWouldGiveALabel) {
  const std::vector<Point> points = WorldPoints(NoiseWorld());
  EXPECT_THAT(Diagnosed(std::span(points).first(100)).ceiling().reason(), HasSubstr("Log 60 more"));
  const auto decay = [](const Point& point) { return 1001 - static_cast<double>(point.step); };
  EXPECT_THAT(Diagnosed(With(points, v1::COLUMN_LR, decay)).ceiling().reason(),
              HasSubstr("schedule"));
  EXPECT_THAT(
      Diagnosed(LossCurve(1000, [](double k) { return 1 / std::sqrt(k); })).ceiling().reason(),
      testing::AllOf(HasSubstr("fit alike"), HasSubstr("grad_norm"), HasSubstr("^-0.5")));
}

TEST(Ceiling, ARandomWalkIsNoFloor) {
  for (int seed = 1; seed <= 50; ++seed) {
    Random random(seed);
    double loss = 100;
    EXPECT_EQ(LabelOf(LossCurve(1000, [&](double) { return loss += random.Normal(); })),
              v1::CEILING_UNDETERMINED);
  }
}

// Figure 4 of the paper.
TEST(Ceiling, TrimmedFloorSurvivesHeavyTailsWhereTheMeanDoesNot) {
  // The spread over seeds of each estimate of the floor's height, relative to its median.
  const auto spreads = [](double degrees) {
    std::vector<double> trimmed, plain;
    for (int seed = 1; seed <= 60; ++seed) {
      World world = NoiseWorld();
      world.seed = seed;
      world.problem.noise_degrees = degrees;
      const std::vector<Point> points = WorldPoints(world);
      const v1::TemplateFit fit = Diagnosed(points).ceiling().templates(v1::CEILING_NOISE - 1);
      if (!fit.has_floor()) continue;
      trimmed.push_back(fit.floor().value() - world.problem.f_star);
      std::vector<double> gaps;
      for (const Point& point : std::span(points).last(600)) {
        gaps.push_back(point.loss() - world.problem.f_star);
      }
      plain.push_back(Mean(gaps));
    }
    EXPECT_GE(trimmed.size(), 55);
    return std::pair(StandardDeviation(trimmed) / Median(trimmed),
                     StandardDeviation(plain) / Median(plain));
  };
  const auto [normal_trimmed, normal_plain] = spreads(0);
  EXPECT_LT(normal_trimmed, 1.2 * normal_plain);
  const auto [heavy_trimmed, heavy_plain] = spreads(2.2);
  EXPECT_LT(heavy_trimmed, 0.15);
  EXPECT_GT(heavy_plain, 4 * heavy_trimmed);
}

}  // namespace
}  // namespace optatlas
