// A random search over really trained networks, and its replay under the portfolio's advice.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/trace/point.h"
#include "optatlas/v1/portfolio.pb.h"
#include "workloads/network.h"

namespace optatlas {

struct SweepShape {
  Network::Shape network;
  int runs = 64;
  int examples = 25600;  // That each run trains on. A multiple of 64 times the evaluations.
  int evaluations = 20;
  bool cosine = false;  // Otherwise the rate is constant.
};

// Each run draws its optimizer (momentum SGD or Adam), rate, batch size and weight decay. It logs
// the loss, lr and batch size at every step from 1, and eval_loss at evenly spaced examples.
std::vector<std::vector<Point>> TrainSweep(const SweepShape& shape, uint64_t seed);

// By run, what a portfolio would know of it after each evaluation.
using Sightings = std::vector<std::vector<v1::Contender>>;
Sightings SightingsOf(const std::vector<std::vector<Point>>& runs);

struct Replayed {
  std::vector<bool> finished;  // By run.
  double training = 0;         // As a share of the whole sweep's.
};

// Trains `workers` runs at a time, in order. Asks for a portfolio whenever each has made another
// evaluation, and obeys it.
Replayed Replay(const Sightings& runs, size_t workers, const v1::PortfolioOptions& options);

}  // namespace optatlas
