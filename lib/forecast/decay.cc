#include "lib/forecast/decay.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "lib/stats/line.h"

namespace optatlas {
namespace {

// A rate that is held for this share of the run is a stage of the schedule, not a rounded decay.
constexpr double kPlateauShare = 0.07;
// A schedule is recognised if it misses the logged rates by under this share of their fall.
constexpr double kLargestMisfit = 0.04;

struct Rates {
  std::vector<double> steps, lr;
};

// The blocks since the rate last rose or rested, starting with the last one at the top.
std::span<const Block> FallingStretch(std::span<const Block> blocks) {
  const double plateau = kPlateauShare * blocks.back().step;
  size_t first = blocks.size() - 1;
  for (size_t i = first; i-- > 0;) {
    if (!(blocks[i].lr >= blocks[i + 1].lr)) break;
    if (blocks[i].lr > blocks[i + 1].lr) first = i;
    if (blocks[first].step - blocks[i].step > plateau) break;
  }
  return blocks.subspan(first);
}

double Misfit(const Decay& decay, const Rates& rates) {
  double sum = 0;
  for (size_t i = 0; i < rates.steps.size(); ++i) {
    sum += std::pow(decay.lr(rates.steps[i]) - rates.lr[i], 2);
  }
  const double misfit = std::sqrt(sum / static_cast<double>(rates.steps.size()));
  return std::isnan(misfit) ? HUGE_VAL : misfit;
}

template <typename Function>
std::vector<double> Map(const std::vector<double>& values, Function function) {
  std::vector<double> mapped(values.size());
  std::transform(values.begin(), values.end(), mapped.begin(), function);
  return mapped;
}

Decay Cosine(const Rates& rates, double start, double length) {
  const auto wave = [=](double step) {
    return (1 + std::cos(std::numbers::pi * std::clamp((step - start) / length, 0.0, 1.0))) / 2;
  };
  Line line = FitLine(Map(rates.steps, wave), rates.lr);
  if (line.intercept < 0) line = {.slope = line.At(1)};
  return {"cosine", [=](double step) { return line.At(wave(step)); }, start + length};
}

// Searches for the length on finer and finer logarithmic grids.
Decay BestCosine(const Rates& rates, double start) {
  double centre = 5 * (rates.steps.back() - start), ratio = 1.3;
  for (int round = 0; round < 4; ++round, ratio = std::pow(ratio, 1.0 / 7)) {
    const double around = centre;
    double least = HUGE_VAL;
    for (int i = -7; i <= 7; ++i) {
      const double length = around * std::pow(ratio, i);
      if (const double misfit = Misfit(Cosine(rates, start, length), rates); misfit < least) {
        least = misfit;
        centre = length;
      }
    }
  }
  return Cosine(rates, start, centre);
}

std::vector<Decay> Candidates(const Rates& rates) {
  const auto log = [](double value) { return std::log(value); };
  const Line line = FitLine(rates.steps, rates.lr);
  const Line exponential = FitLine(rates.steps, Map(rates.lr, log));
  const Line power = FitLine(Map(rates.steps, log), Map(rates.lr, log));
  const double start = rates.steps.front();
  const auto root = [=](double step) { return std::sqrt(step - start); };
  const Line rooted = FitLine(Map(rates.steps, root), rates.lr);
  return {{"linear", [=](double step) { return std::max(line.At(step), 0.0); },
           -line.intercept / line.slope},
          {"exponential", [=](double step) { return std::exp(exponential.At(step)); }, {}},
          {"power-law", [=](double step) { return std::exp(power.At(std::log(step))); }, {}},
          {"square-root", [=](double step) { return std::max(rooted.At(root(step)), 0.0); },
           start + std::pow(rooted.intercept / rooted.slope, 2)},
          BestCosine(rates, start)};
}

}  // namespace

std::optional<Decay> RecogniseDecay(std::span<const Block> blocks) {
  constexpr size_t kFewestRates = 4, kMostRates = 24;
  const std::span<const Block> stretch = FallingStretch(blocks);
  if (stretch.size() < kFewestRates) return std::nullopt;
  Rates rates;
  const size_t count = std::min(stretch.size(), kMostRates);
  for (size_t i = 0; i < count; ++i) {
    const Block& block = stretch[i * (stretch.size() - 1) / (count - 1)];
    rates.steps.push_back(block.step);
    rates.lr.push_back(block.lr);
  }

  std::optional<Decay> best;
  double bar = kLargestMisfit * (rates.lr.front() - rates.lr.back());
  for (Decay& decay : Candidates(rates)) {
    // The candidates come simplest first, and a later one must be clearly better.
    if (const double misfit = Misfit(decay, rates); misfit < bar) {
      bar = 0.8 * misfit;
      best = std::move(decay);
    }
  }
  return best;
}

}  // namespace optatlas
