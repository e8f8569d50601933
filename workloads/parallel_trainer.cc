#include "workloads/parallel_trainer.h"

#include <cmath>
#include <numeric>

namespace optatlas {
namespace {

double SquaredNorm(const std::vector<double>& vector) {
  return std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0);
}

}  // namespace

ParallelTrainer::ParallelTrainer(const Network& network, int ranks, uint64_t seed)
    : network_(&network),
      ranks_(ranks),
      random_(seed),
      weights_(network.InitialWeights(random_)),
      velocity_(weights_.size()) {}

std::vector<Point> ParallelTrainer::Step() {
  ++step_;
  std::vector<Point> points;
  std::vector<double> own(weights_.size()), mean(weights_.size());
  for (int rank = 0; rank < ranks_; ++rank) {
    Point& point = points.emplace_back(step_);
    point.Set(v1::COLUMN_LOSS, network_->BatchLoss(weights_, batch_per_rank, random_, own));
    point.Set(v1::COLUMN_MICRO_GRAD_SQUARE, SquaredNorm(own));
    for (size_t i = 0; i < own.size(); ++i) mean[i] += own[i] / ranks_;
  }
  for (size_t i = 0; i < weights_.size(); ++i) {
    velocity_[i] = kMomentum * velocity_[i] + mean[i];
    weights_[i] -= lr * velocity_[i];
  }
  const Point shared(step_, {{v1::COLUMN_LR, lr},
                             {v1::COLUMN_BATCH_SIZE, batch_per_rank * ranks_},
                             {v1::COLUMN_GRAD_NORM, std::sqrt(SquaredNorm(mean))},
                             {v1::COLUMN_UPDATE_NORM, lr * std::sqrt(SquaredNorm(velocity_))},
                             {v1::COLUMN_MICRO_BATCHES, ranks_}});
  for (Point& point : points) point.Update(shared);
  return points;
}

}  // namespace optatlas
