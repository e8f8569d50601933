#include "tests/lib/advise/portfolio_replay.h"

#include <cmath>
#include <numbers>

#include "lib/advise/portfolio.h"
#include "lib/report/run_state.h"

namespace optatlas {
namespace {

std::vector<Point> Train(const Network& network, const SweepShape& shape, Random& random) {
  const bool adam = random.Below(2) == 0;
  const double peak_lr = std::pow(10, random.Uniform(-3.3, -0.8)) * (adam ? 1 : 4);
  const int batch = 16 << random.Below(3);
  const double decay = std::pow(10, random.Uniform(-4.5, -1));
  const int steps = shape.examples / batch;

  std::vector<double> weights = network.InitialWeights(random);
  const size_t size = weights.size();
  std::vector<double> gradient(size), mean(size), square(size);
  std::vector<Point> points;
  for (int step = 1; step <= steps; ++step) {
    const double lr =
        peak_lr * (shape.cosine ? (1 + std::cos(std::numbers::pi * (step - 1) / steps)) / 2 : 1);
    const double loss = network.BatchLoss(weights, batch, random, gradient);
    const double unbias = 1 / (1 - std::pow(0.99, step));
    for (size_t i = 0; i < size; ++i) {
      const double slope = gradient[i] + decay * weights[i];
      mean[i] += 0.1 * (slope - mean[i]);
      square[i] += 0.01 * (slope * slope - square[i]);
      weights[i] -= lr * mean[i] * (adam ? 1 / (std::sqrt(square[i] * unbias) + 1e-8) : 10);
    }
    Point& point = points.emplace_back(step);
    point.Set(v1::COLUMN_LOSS, loss).Set(v1::COLUMN_LR, lr).Set(v1::COLUMN_BATCH_SIZE, batch);
    if (step % (steps / shape.evaluations) == 0) {
      point.Set(v1::COLUMN_EVAL_LOSS, network.HeldOutLoss(weights));
    }
  }
  return points;
}

}  // namespace

std::vector<std::vector<Point>> TrainSweep(const SweepShape& shape, uint64_t seed) {
  const Network network(shape.network, seed);
  Random random(seed + 1);
  std::vector<std::vector<Point>> runs(shape.runs);
  for (std::vector<Point>& run : runs) run = Train(network, shape, random);
  return runs;
}

Sightings SightingsOf(const std::vector<std::vector<Point>>& runs) {
  Sightings sightings;
  for (const std::vector<Point>& points : runs) {
    sightings.emplace_back();
    RunState run;
    for (const Point& point : points) {
      run.Add(point);
      if (point.Has(v1::COLUMN_EVAL_LOSS))
        sightings.back().push_back(MakeContender(run.View(), {}));
    }
  }
  return sightings;
}

Replayed Replay(const Sightings& runs, size_t workers, const v1::PortfolioOptions& options) {
  Replayed replayed = {.finished = std::vector<bool>(runs.size())};
  std::vector<v1::Contender> started;
  std::vector<size_t> seen(runs.size());
  std::vector<size_t> running;
  while (started.size() < runs.size() || !running.empty()) {
    while (running.size() < workers && started.size() < runs.size()) {
      running.push_back(started.size());
      started.emplace_back();
    }
    for (const size_t run : running) {
      started[run] = runs[run][seen[run]++];
      replayed.finished[run] = seen[run] == runs[run].size();
      started[run].set_ended(replayed.finished[run]);
      replayed.training += 1 / static_cast<double>(runs.size() * runs[run].size());
    }
    const v1::Portfolio portfolio = PlanPortfolio(started, options).value();
    for (const v1::SweepEntry& entry : portfolio.sweep().runs()) {
      if (entry.decision() == v1::DECISION_STOP) started[entry.index()].set_ended(true);
    }
    std::erase_if(running, [&](size_t run) { return started[run].ended(); });
  }
  return replayed;
}

}  // namespace optatlas
