#pragma once

#include <cstdint>
#include <vector>

#include "lib/trace/point.h"
#include "workloads/network.h"

namespace optatlas {

// Data-parallel SGD with momentum on a Network: each rank draws its own batch, and their gradients
// are averaged. A copy is a checkpoint.
class ParallelTrainer {
 public:
  static constexpr double kMomentum = 0.9;

  // `network` must outlive it.
  ParallelTrainer(const Network& network, int ranks, uint64_t seed);

  // Makes one update, and returns what each rank would log. Steps count from 1.
  std::vector<Point> Step();

  int64_t step() const { return step_; }
  int64_t parameters() const { return std::ssize(weights_); }
  double TrainingLoss() const { return network_->TrainingLoss(weights_); }

  double lr = 0.02;
  int batch_per_rank = 16;

 private:
  const Network* network_;
  int ranks_;
  Random random_;
  int64_t step_ = 0;
  std::vector<double> weights_;
  std::vector<double> velocity_;
};

}  // namespace optatlas
