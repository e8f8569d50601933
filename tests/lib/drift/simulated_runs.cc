#include "tests/lib/drift/simulated_runs.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "lib/stats/summary.h"

namespace optatlas {
namespace {

double LogUniform(Random& random, double low, double high) {
  return std::exp(random.Uniform(std::log(low), std::log(high)));
}

double Dot(const double* a, const double* b, size_t size) {
  double sum = 0;
  for (size_t i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

double LrShare(Plan plan, double progress) {
  if (plan == Plan::kCosine) return 0.525 + 0.475 * std::cos(std::numbers::pi * progress);
  if (plan == Plan::kStepDecay) return progress < 0.4 ? 1 : progress < 0.75 ? 0.3 : 0.09;
  return 1;
}

// The mean of the losses within `reach` rows of `row`.
double MeanAround(const std::vector<double>& losses, size_t row, size_t reach) {
  const size_t first = row - std::min(row, reach);
  return Mean(std::span(losses).subspan(first, std::min(row + reach + 1, losses.size()) - first));
}

}  // namespace

std::vector<Point> HealthyRun(Data data, Plan plan, uint64_t seed, int max_dimensions) {
  Random random(seed);
  const auto steps = static_cast<int64_t>(random.Uniform(2000, 5000));
  const auto size = static_cast<size_t>(LogUniform(random, 6, max_dimensions));
  const bool logistic = data != Data::kHeavyTailed && random.Below(2) == 0;
  const double warm_up = random.Below(2) == 0 ? 1 : random.Uniform(20, 400);
  size_t batch = size_t{8} << random.Below(3);
  const auto change_step =
      static_cast<int64_t>(random.Uniform(0.3, 0.7) * static_cast<double>(steps));
  const double peak_lr =
      LogUniform(random, 0.01, 0.08) * (logistic ? 4 : 1) *
      std::min(1.0, 4.0 * static_cast<double>(batch) / static_cast<double>(size));
  const double memory = data == Data::kAutocorrelated ? random.Uniform(0.8, 0.98) : 0;
  const double tail = random.Uniform(2.5, 5);

  // Examples are drawn from a pool. It is the whole data set only for epochs.
  const size_t pool = data == Data::kEpochs ? batch * (50 + random.Below(200)) : 4096;
  std::vector<double> inputs(pool * size);
  for (double& input : inputs) input = random.Normal();
  std::vector<double> truth(size);
  for (double& weight : truth) weight = 2 * random.Normal() / std::sqrt(size);
  std::vector<double> label_noise(pool);
  for (double& noise : label_noise) noise = random.Normal();
  std::vector<size_t> order(pool);
  std::iota(order.begin(), order.end(), 0);

  std::vector<double> weights(size);
  std::vector<double> gradient(size);
  std::vector<Point> run;
  size_t seen = 0;
  double topic = 0;  // Makes neighbouring batches alike in difficulty.
  for (int64_t step = 1; step <= steps; ++step) {
    if (plan == Plan::kBatchChange && step == change_step) {
      batch = random.Below(2) == 0 ? batch / 4 : batch * 2;
    }
    topic = memory * topic + std::sqrt(1 - memory * memory) * random.Normal();
    const double difficulty = memory > 0 ? std::exp(0.3 * topic / std::sqrt(batch)) : 1;
    std::ranges::fill(gradient, 0.0);
    double loss = 0;
    for (size_t i = 0; i < batch; ++i, ++seen) {
      const size_t at = seen % pool;
      std::swap(order[at], order[at + random.Below(pool - at)]);
      const double* input = &inputs[order[at] * size];
      const double noise = data == Data::kEpochs        ? label_noise[order[at]]
                           : data == Data::kHeavyTailed ? random.StudentT(tail)
                                                        : random.Normal();
      const double target = Dot(input, truth.data(), size) + difficulty * noise;
      const double output = Dot(input, weights.data(), size);
      const double label = target > 0 ? 1 : 0;
      const double error = logistic ? 1 / (1 + std::exp(-output)) - label : output - target;
      loss += logistic ? std::log1p(std::exp(output)) - label * output : error * error / 2;
      for (size_t j = 0; j < size; ++j) gradient[j] += error * input[j];
    }
    const auto now = static_cast<double>(step);
    const auto examples = static_cast<double>(batch);
    const double lr =
        peak_lr * std::min(1.0, now / warm_up) * LrShare(plan, now / static_cast<double>(steps));
    for (size_t j = 0; j < size; ++j) weights[j] -= lr * gradient[j] / examples;
    const double norm = std::sqrt(Dot(gradient.data(), gradient.data(), size)) / examples;
    run.push_back(Point(step, {{v1::COLUMN_LOSS, loss / examples},
                               {v1::COLUMN_LR, lr},
                               {v1::COLUMN_BATCH_SIZE, examples},
                               {v1::COLUMN_GRAD_NORM, norm}}));
  }
  return run;
}

size_t AddFault(Fault fault, Random& random, std::vector<Point>& run) {
  std::vector<double> losses(run.size());
  std::ranges::transform(run, losses.begin(), &Point::loss);
  const size_t onset = run.size() / 4 + random.Below(run.size() * 3 / 4 - 600);
  std::vector<double> residuals;
  for (size_t row = onset - 200; row < onset; ++row) {
    residuals.push_back(losses[row] - MeanAround(losses, row, 50));
  }
  const double sigma = RobustDeviation(residuals);
  const double size = random.Uniform();
  const double duration = LogUniform(random, 2, 15);
  for (size_t row = onset; row < run.size(); ++row) {
    const auto age = static_cast<double>(row - onset);
    double added = kNaN;
    if (fault == Fault::kLevelShift) added = (1 + 4 * size) * sigma;
    if (fault == Fault::kSpike) added = (8 + 32 * size) * sigma * std::exp(-age / duration);
    if (fault == Fault::kSlowDivergence) added = (3 + 3 * size) * sigma * std::pow(age / 500, 2);
    if (fault == Fault::kVariance) {
      added = (std::sqrt(3 + 6 * size) - 1) * (losses[row] - MeanAround(losses, row, 15));
    }
    run[row].Set(v1::COLUMN_LOSS, losses[row] + added);
  }
  return onset;
}

}  // namespace optatlas
