#include "tests/lib/advise/branches.h"

#include <gtest/gtest.h>

#include <cmath>
#include <memory>
#include <numeric>
#include <utility>

#include "lib/report/report.h"
#include "tests/support/runs.h"
#include "workloads/network.h"

namespace optatlas {

Branch::Branch(const World& world)
    : problem(world.problem),
      optimizer(world.optimizer),
      random_(world.seed),
      first_batch_(world.optimizer.batch_size),
      position_(world.problem.start),
      previous_(position_) {}

Branch Branch::OfNetwork(double lr, int batch, uint64_t seed) {
  const auto network = std::make_shared<Network>(Network::Shape(), seed);
  Random random(seed);
  World world;
  world.problem.start = network->InitialWeights(random);
  world.problem.value = [network](std::span<const double> x) { return network->TrainingLoss(x); };
  world.optimizer = {.lr = lr, .batch_size = batch};
  world.seed = random.Next();
  Branch branch(world);
  branch.batch_loss_ = [network](auto x, int size, Random& draws, auto gradient) {
    return network->BatchLoss(x, size, draws, gradient);
  };
  return branch;
}

Point Branch::Step() {
  if (restart_period > 0 && step_ - restarted_ >= restart_period) restarted_ = step_;
  const auto k = static_cast<double>(++step_ - restarted_);
  const double carried = optimizer.nesterov ? (k - 1) / (k + 2) : momentum;
  for (size_t i = 0; i < position_.size(); ++i) {
    const double velocity = position_[i] - previous_[i];
    previous_[i] = position_[i];
    position_[i] += carried * velocity;
  }
  double lr = optimizer.lr / std::pow(static_cast<double>(step_), optimizer.lr_decay);
  if (cooldown_steps_ > 0) {
    lr *= 1 - static_cast<double>(step_ - cooldown_start_) / static_cast<double>(cooldown_steps_);
  }
  Point point(step_, {{v1::COLUMN_LR, lr}, {v1::COLUMN_BATCH_SIZE, optimizer.batch_size}});
  std::vector<double> gradient(position_.size());
  if (batch_loss_) {
    point.Set(v1::COLUMN_LOSS, batch_loss_(position_, optimizer.batch_size, random_, gradient));
  } else {
    problem.StochasticGradient(position_, optimizer.batch_size, random_, gradient);
  }
  for (size_t i = 0; i < position_.size(); ++i) position_[i] -= lr * gradient[i];
  if (!batch_loss_) point.Set(v1::COLUMN_LOSS, Loss());
  if (problem.gradient_variance > 0) point.Set(v1::COLUMN_GRAD_VARIANCE, problem.gradient_variance);
  const double square = std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0);
  return point.Set(v1::COLUMN_GRAD_NORM, std::sqrt(square));
}

std::vector<Point> Branch::Train(int64_t steps) {
  std::vector<Point> points;
  points.resize(steps * first_batch_ / optimizer.batch_size);
  for (Point& point : points) point = Step();
  return points;
}

void Branch::Apply(const std::string& move, int64_t horizon) {
  if (move == "lr_up") optimizer.lr *= 3;
  if (move == "lr_down") optimizer.lr *= 0.3;
  if (move == "batch_double") optimizer.batch_size *= 2;
  if (move == "batch_halve") optimizer.batch_size /= 2;
  if (move == "lr_cooldown") {
    optimizer.lr /= std::pow(static_cast<double>(step_), std::exchange(optimizer.lr_decay, 0));
    cooldown_start_ = step_;
    cooldown_steps_ = horizon;
  }
  if (move == "acceleration") optimizer.nesterov = momentum == 0;
  if (move == "acceleration" || move == "preconditioning" || move == "restarts") restarted_ = step_;
  if (move == "preconditioning") {
    // On a diagonal quadratic, the gradient at all ones holds the curvatures.
    std::vector<double> curvatures(position_.size());
    problem.gradient(std::vector<double>(position_.size(), 1), curvatures);
    problem.gradient = [plain = problem.gradient, curvatures](auto x, std::span<double> gradient) {
      plain(x, gradient);
      for (size_t i = 0; i < gradient.size(); ++i) gradient[i] /= std::sqrt(curvatures[i]);
    };
  }
}

RunView PilotOf(const std::vector<Point>& points, const std::string& move) {
  v1::RunSettings settings;
  settings.mutable_pilot()->set_move(move);
  return ViewOf(points, settings);
}

v1::ReportOptions WithHorizon(int64_t steps, const std::vector<std::string>& moves) {
  v1::ReportOptions options;
  options.mutable_advice()->set_horizon(steps);
  options.mutable_advice()->mutable_moves()->Add(moves.begin(), moves.end());
  return options;
}

v1::Report ReportOn(const RunView& run, const v1::ReportOptions& options,
                    const Relatives& relatives) {
  const absl::StatusOr<v1::Report> report = MakeReport(run, options, relatives);
  EXPECT_TRUE(report.ok()) << report.status();
  return report.value_or(v1::Report());
}

v1::RankedMove RowOf(const v1::Report& report, const std::string& move) {
  for (const v1::RankedMove& row : report.moves()) {
    if (row.move() == move) return row;
  }
  return {};
}

}  // namespace optatlas
