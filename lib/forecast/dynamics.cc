#include "lib/forecast/dynamics.h"

#include <algorithm>
#include <cmath>

namespace optatlas {
namespace {

// Keeps every power and product of rates finite.
double Relative(double lr, double reference) { return std::fmin(lr / reference, 1e6); }

// After a switch of optimizer the rate is in other units, so the earlier rates are scaled to meet
// the later ones.
void JoinAtSwitch(const RunView& run, std::vector<double>& rates) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  for (const v1::Mark& mark : run.marks) {
    if (mark.move_applied() != "switch_adam") continue;
    const size_t before = Between(blocks, 0, mark.step()).size();
    if (before == 0 || before + 1 >= rates.size()) continue;
    const double scale = rates[before + 1] / rates[before - 1];
    if (!Usable(scale) || scale <= 0) continue;
    for (size_t i = 0; i < before; ++i) rates[i] *= scale;
    rates[before] = rates[before + 1];
  }
}

}  // namespace

double Dynamics::Speed(double lr) const {
  return std::pow(Relative(lr, reference_lr), speed_power);
}

double Dynamics::Noise(double lr) const {
  return std::pow(Relative(lr, reference_lr), noise_power);
}

Position Dynamics::Advance(Position from, double ticks, double level) const {
  from.clock += ticks;
  for (size_t j = 0; j < kLags; ++j) {
    from.noise[j] = level + (from.noise[j] - level) * std::exp(-ticks / lags[j]);
  }
  return from;
}

std::vector<Leg> LegsOf(const RunView& run, const Traits& traits, double unlogged_lr) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  const LrCurve declared = CurveOf(run.settings.schedule(), 0);
  std::vector<double> rates(blocks.size());
  double later = unlogged_lr;
  for (size_t i = blocks.size(); i-- > 0;) {
    if (!std::isnan(blocks[i].lr)) {
      later = blocks[i].lr;
    } else if (!declared.steps.empty()) {
      later = declared.At(blocks[i].step);
    }
    rates[i] = later;
  }
  JoinAtSwitch(run, rates);

  std::vector<Leg> legs(blocks.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    const double steps = blocks[i].step - (i == 0 ? -1 : blocks[i - 1].step);
    legs[i] = {std::max(steps, 0.0), (rates[i == 0 ? 0 : i - 1] + rates[i]) / 2};
    if (const double batch = blocks[i].max_batch / traits.batch; batch > 0 && batch != 1) {
      const double factor = std::clamp(batch, 1e-6, 1e6);
      legs[i].steps *= factor;
      legs[i].lr *= traits.RateOfBatch(factor);
    }
  }
  return legs;
}

std::vector<Position> Travel(const Dynamics& dynamics, const std::vector<Leg>& legs) {
  std::vector<Position> positions;
  positions.reserve(legs.size());
  Position position;
  position.noise.fill(dynamics.Noise(legs.front().lr));
  for (const Leg& leg : legs) {
    positions.push_back(position = dynamics.Train(position, leg.steps, leg.lr));
  }
  return positions;
}

}  // namespace optatlas
