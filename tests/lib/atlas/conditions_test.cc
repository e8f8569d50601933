#include "lib/atlas/conditions.h"

#include <cmath>
#include <map>

#include "gmock/gmock.h"
#include "tests/lib/atlas/functions.h"

namespace optatlas {
namespace {

using testing::HasSubstr;

constexpr const char* kLower[] = {"SC-", "*SC-", "PL-", "RSI-", "EB-", "QG-"};
constexpr const char* kUpper[] = {"SC+", "PL+", "EB+", "*SC+", "RSI+", "QG+"};
constexpr v1::Shape kAny = v1::SHAPE_ANY, kStar = v1::SHAPE_STAR_CONVEX, kConvex = v1::SHAPE_CONVEX;

absl::StatusOr<v1::Rates> Derive(const std::map<std::string, double>& known,
                                 v1::Shape shape = kAny) {
  v1::RateQuery query;
  query.set_assume(shape);
  for (const auto& [condition, value] : known) {
    v1::Constant& constant = *query.add_known();
    constant.set_condition(condition);
    constant.set_value(value);
  }
  return DeriveRates(query);
}

TEST(Conditions, ReproduceTableTwo) {
  for (const double k : {1.5, 3.0, 10.0, 100.0}) {
    struct Cell {
      double rate;
      v1::Shape needs = kAny;
    };
    const auto by = [k](double factor, int power, v1::Shape needs = kAny) {
      return Cell{1 - 1 / (factor * std::pow(k, power)), needs};
    };
    const Cell strong{std::pow(1 - 1 / k, 2)}, classic{std::pow((k - 1) / (k + 1), 2)};
    const v1::Shape s = kStar, c = kConvex;
    const Cell table[6][6] = {
        {classic, by(1, 1), by(1, 1), by(1, 2), by(1, 2), by(4, 1, s)},
        {strong, by(1, 1), by(4, 1, s), by(1, 2), by(4, 2, s), by(4, 1, s)},
        {strong, by(1, 2), by(4, 2, s), by(1, 2), by(4, 4, s), by(4, 2, s)},
        {strong, by(1, 2, c), by(4, 2, c), by(1, 2, c), by(4, 4, c), by(4, 2, c)},
        {strong, by(4, 2, c), by(16, 2, c), by(4, 2, c), by(16, 4, c), by(16, 2, c)},
        {strong, by(4, 2, c), by(16, 2, c), by(4, 2, c), by(16, 4, c), by(16, 2, c)}};
    for (int row = 0; row < 6; ++row) {
      for (int column = 0; column < 6; ++column) {
        SCOPED_TRACE(testing::Message() << kLower[column] << " " << kUpper[row] << " " << k);
        const std::map<std::string, double> known = {{kLower[column], 2}, {kUpper[row], 2 * k}};
        const Cell& cell = table[row][column];
        const v1::Rates rates = Derive(known, cell.needs).value();
        EXPECT_NEAR(rates.rate(), cell.rate, 1e-14);
        EXPECT_EQ(rates.linear().fragile(), row == 0 || column == 0);
        if (cell.needs != kAny) {
          EXPECT_FALSE(Derive(known, cell.needs == c ? s : kAny)->has_rate());
        }
        if (column == 3 && row < 2 && k > 2) {  // The two cells with a second entry.
          EXPECT_NEAR(Derive(known, s)->rate(), by(2, 1).rate, 1e-14);
        }
      }
    }
  }
}

// The constants of a function of one variable, found on a grid.
std::map<std::string, double> ConstantsOf(const Problem& problem) {
  std::map<std::string, double> constants;
  double last_slope = kNaN;
  constexpr double kSpacing = 1e-3;
  for (int i = -20000; i < 20000; ++i) {
    const double x = (i + 0.5) * kSpacing, gap = problem.value({&x, 1});
    double slope = 0;
    problem.gradient({&x, 1}, {&slope, 1});
    const std::pair<std::string, double> ratios[] = {{"SC", (slope - last_slope) / kSpacing},
                                                     {"*SC", 2 * (slope * x - gap) / (x * x)},
                                                     {"PL", slope * slope / (2 * gap)},
                                                     {"RSI", slope / x},
                                                     {"EB", std::abs(slope / x)},
                                                     {"QG", 2 * gap / (x * x)}};
    for (const auto& [name, ratio] : ratios) {
      double& least = constants.try_emplace(name + "-", ratio).first->second;
      double& most = constants.try_emplace(name + "+", ratio).first->second;
      least = std::fmin(least, ratio);
      most = std::fmax(most, ratio);
    }
    last_slope = slope;
  }
  return constants;
}

void ExpectKept(const Problem& problem, const v1::Rates& rates) {
  const bool by_gap = rates.linear().measure() == "gap";
  const auto measure = [&](const Point& p) {
    return by_gap ? p.loss() : std::pow(p.Get(v1::COLUMN_SOLUTION_DISTANCE), 2);
  };
  if (rates.has_linear()) {
    const std::vector<Point> path = ProbedDescent(problem, rates.step_size(), 30);
    for (size_t k = 1; k < path.size(); ++k) {
      ASSERT_LE(measure(path[k]), (rates.rate() + 1e-6) * measure(path[k - 1]) + 1e-20);
    }
  }
  if (rates.has_sublinear()) {
    const std::vector<Point> path = ProbedDescent(problem, rates.sublinear().step_size(), 30);
    const double reach = std::pow(path[0].Get(v1::COLUMN_SOLUTION_DISTANCE), 2);
    double best = path[0].loss();
    for (int k = 1; k < 30; ++k) {
      best = std::min(best, path[k].loss());
      ASSERT_LE(best, rates.sublinear().coefficient() * reach / k);
    }
  }
}

TEST(Conditions, GradientDescentKeepsEveryDerivedRate) {
  const Problem wavy = Separable([](double x) { return x * x + 3 * std::pow(std::sin(x), 2); },
                                 [](double x) { return 2 * x + 3 * std::sin(2 * x); }, {3});
  const Problem lopsided = Separable([](double x) { return x * x * (x > 0 ? 5 : 0.5); },
                                     [](double x) { return x * (x > 0 ? 10 : 1); }, {-4});
  int linear = 0;
  for (const Problem& problem : {wavy, lopsided, NarrowBand(0.3, 5), RandomQuadratic(1, 20, 1)}) {
    const bool quadratic = problem.start.size() > 1;
    auto constants = quadratic ? std::map<std::string, double>() : ConstantsOf(problem);
    const v1::Shape shape = quadratic || constants["SC-"] > 0 ? kConvex : kAny;
    for (const char* lower : kLower) {
      for (const char* upper : kUpper) {
        SCOPED_TRACE(testing::Message() << lower << " " << upper << " from " << problem.start[0]);
        const double mu = quadratic ? 1 : constants[lower], l = quadratic ? 20 : constants[upper];
        if (mu <= 0) continue;
        const v1::Rates rates = Derive({{lower, mu}, {upper, l}}, shape).value();
        linear += rates.has_linear() ? 1 : 0;
        ExpectKept(problem, rates);
      }
    }
  }
  EXPECT_GT(linear, 3 * 36);
}

TEST(Conditions, SayWhatIsMissingAndGiveTheChain) {
  const v1::Rates none = Derive({{"QG-", 1}, {"SC+", 10}}).value();
  EXPECT_FALSE(none.has_rate() || none.has_step_size() || none.has_sublinear());
  EXPECT_THAT(none.reason(), HasSubstr("star-convex"));
  EXPECT_THAT(Derive({{"QG-", 1}, {"PL+", 10}}, kStar)->linear().chain(),
              testing::ElementsAre("star-convexity and QG-(1) give RSI-(0.5)",
                                   HasSubstr("RSI-(0.5) and PL+(10) give step 1/(2L)")));
}

TEST(Conditions, GiveOneOverKWithoutALowerCondition) {
  EXPECT_DOUBLE_EQ(Derive({{"SC+", 10}}, kStar)->sublinear().coefficient(), 5);
  const v1::Guarantee slow = Derive({{"PL+", 10}}, kConvex)->sublinear();
  EXPECT_DOUBLE_EQ(slow.coefficient(), 20);
  EXPECT_DOUBLE_EQ(slow.step_size(), 0.05);
}

TEST(Conditions, CloseAnyConsistentConstantsAndRefuseOthers) {
  Random random(5);
  for (int trial = 0; trial < 300; ++trial) {
    std::map<std::string, double> known;
    const double reach = trial % 2 == 0 ? 1 : 100;
    for (int i = 0; i < 3; ++i) {
      known[kLower[random.Below(6)]] = std::pow(10, -reach * random.Uniform());
      known[kUpper[random.Below(6)]] = std::pow(10, reach * random.Uniform());
    }
    const v1::Rates rates = Derive(known, static_cast<v1::Shape>(trial % 3)).value();
    EXPECT_TRUE(rates.rate() >= 0 && rates.rate() <= 1 && std::isfinite(rates.step_size()));
  }
  EXPECT_THAT(Derive({{"PL-", 2}, {"SC+", 1}}).status().message(), HasSubstr("above L"));
  EXPECT_FALSE(Derive({{"PL-", kNaN}}).ok());
  EXPECT_THAT(Derive({{"XX-", 1}}).status().message(), HasSubstr("choose from"));
}

}  // namespace
}  // namespace optatlas
