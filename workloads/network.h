#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/stats/random.h"

namespace optatlas {

// A classifier with one hidden ReLU layer, and a seeded data set for it to learn: Gaussian inputs
// labelled by a random teacher network. Small enough to train thousands of steps in a second.
class Network {
 public:
  struct Shape {
    int inputs = 12;
    int hidden = 24;
    int classes = 4;
    int training_examples = 4096;
    int held_out_examples = 512;
  };

  Network(const Shape& shape, uint64_t seed);

  std::vector<double> InitialWeights(Random& random) const;

  // The cross-entropy of a random batch. Overwrites `gradient`, which is as long as `weights`.
  double BatchLoss(std::span<const double> weights, int batch_size, Random& random,
                   std::span<double> gradient) const;

  // Over all the training examples, and over all the held-out ones.
  double TrainingLoss(std::span<const double> weights) const;
  double HeldOutLoss(std::span<const double> weights) const;

 private:
  struct Activations {
    std::vector<double> hidden;
    std::vector<double> logits;
  };

  const double* Input(size_t example) const { return &inputs_[example * shape_.inputs]; }
  void Forward(std::span<const double> weights, size_t example, Activations& activations) const;
  double MeanLoss(std::span<const double> weights, size_t first, size_t count) const;

  Shape shape_;
  std::vector<double> inputs_;
  std::vector<size_t> labels_;
};

}  // namespace optatlas
