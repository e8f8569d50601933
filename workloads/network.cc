#include "workloads/network.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace optatlas {
namespace {

// Turns logits into probabilities, and returns the cross-entropy of `label`.
double Softmax(std::vector<double>& logits, size_t label) {
  const double largest = *std::max_element(logits.begin(), logits.end());
  const double margin = largest - logits[label];
  double total = 0;
  for (double& logit : logits) total += logit = std::exp(logit - largest);
  for (double& logit : logits) logit /= total;
  return margin + std::log(total);
}

}  // namespace

// The weights are a row for each hidden unit and then one for each class, each ending in a bias.
Network::Network(const Shape& shape, uint64_t seed) : shape_(shape) {
  constexpr double kTeacherConfidence = 4;
  Random random(seed);
  const std::vector<double> teacher = InitialWeights(random);
  const size_t examples = shape.training_examples + shape.held_out_examples;
  inputs_.resize(examples * shape.inputs);
  for (double& input : inputs_) input = random.Normal();
  Activations activations;
  for (size_t example = 0; example < examples; ++example) {
    Forward(teacher, example, activations);
    // Adding Gumbel noise samples the label from the teacher's softmax.
    for (double& logit : activations.logits) {
      logit = kTeacherConfidence * logit - std::log(-std::log(random.Uniform()));
    }
    const auto& logits = activations.logits;
    labels_.push_back(std::max_element(logits.begin(), logits.end()) - logits.begin());
  }
}

std::vector<double> Network::InitialWeights(Random& random) const {
  std::vector<double> weights;
  for (const auto& [units, fan_in] :
       {std::pair(shape_.hidden, shape_.inputs), std::pair(shape_.classes, shape_.hidden)}) {
    for (int unit = 0; unit < units; ++unit) {
      for (int i = 0; i < fan_in; ++i) weights.push_back(random.Normal() * std::sqrt(2.0 / fan_in));
      weights.push_back(0);
    }
  }
  return weights;
}

void Network::Forward(std::span<const double> weights, size_t example,
                      Activations& activations) const {
  activations.hidden.resize(shape_.hidden);
  activations.logits.resize(shape_.classes);
  const double* row = weights.data();
  for (double& unit : activations.hidden) {
    unit = std::inner_product(row, row + shape_.inputs, Input(example), row[shape_.inputs]);
    unit = std::max(unit, 0.0);
    row += shape_.inputs + 1;
  }
  for (double& logit : activations.logits) {
    logit = std::inner_product(row, row + shape_.hidden, activations.hidden.begin(),
                               row[shape_.hidden]);
    row += shape_.hidden + 1;
  }
}

double Network::BatchLoss(std::span<const double> weights, int batch_size, Random& random,
                          std::span<double> gradient) const {
  std::fill(gradient.begin(), gradient.end(), 0);
  const size_t inputs = shape_.inputs, hidden = shape_.hidden;
  const size_t output_layer = hidden * (inputs + 1);
  Activations activations;
  std::vector<double> hidden_slope(hidden);
  double loss = 0;
  for (int drawn = 0; drawn < batch_size; ++drawn) {
    const size_t example = random.Below(shape_.training_examples);
    Forward(weights, example, activations);
    loss += Softmax(activations.logits, labels_[example]);
    activations.logits[labels_[example]] -= 1;

    std::fill(hidden_slope.begin(), hidden_slope.end(), 0);
    for (size_t c = 0; c < activations.logits.size(); ++c) {
      const double slope = activations.logits[c] / batch_size;
      const size_t row = output_layer + c * (hidden + 1);
      for (size_t h = 0; h < hidden; ++h) {
        gradient[row + h] += slope * activations.hidden[h];
        hidden_slope[h] += slope * weights[row + h];
      }
      gradient[row + hidden] += slope;
    }
    for (size_t h = 0; h < hidden; ++h) {
      if (activations.hidden[h] <= 0) continue;
      double* row = &gradient[h * (inputs + 1)];
      for (size_t i = 0; i < inputs; ++i) row[i] += hidden_slope[h] * Input(example)[i];
      row[inputs] += hidden_slope[h];
    }
  }
  return loss / batch_size;
}

double Network::MeanLoss(std::span<const double> weights, size_t first, size_t count) const {
  Activations activations;
  double loss = 0;
  for (size_t example = first; example < first + count; ++example) {
    Forward(weights, example, activations);
    loss += Softmax(activations.logits, labels_[example]);
  }
  return loss / static_cast<double>(count);
}

double Network::TrainingLoss(std::span<const double> weights) const {
  return MeanLoss(weights, 0, shape_.training_examples);
}

double Network::HeldOutLoss(std::span<const double> weights) const {
  return MeanLoss(weights, shape_.training_examples, shape_.held_out_examples);
}

}  // namespace optatlas
