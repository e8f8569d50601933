// How a schedule moves a run along. Two things follow from the learning rate: a clock, on which
// the loss falls, and a noise level, which trails the rate.
#pragma once

#include <array>
#include <vector>

#include "lib/forecast/plan.h"
#include "lib/forecast/traits.h"

namespace optatlas {

// Noise settles quickly along sharp directions and slowly along flat ones. Three lags stand in for
// that spectrum, as the power-law kernel does in the Multi-Power Law (Luo et al., 2025).
inline constexpr size_t kLags = 3;
using PerLag = std::array<double, kLags>;

struct Position {
  double clock = 0;  // In steps at the reference rate.
  PerLag noise{};    // 1 once it has settled at the reference rate.
};

struct Dynamics {
  double reference_lr = 1;
  // The clock runs as this power of the rate: 1 for gradient descent, and less for adaptive
  // methods, whose public runs gain less from a high rate than their summed rate implies.
  double speed_power = 1;
  double noise_power = 1;
  PerLag lags = {1, 1, 1};  // On the clock.

  double Speed(double lr) const;
  double Noise(double lr) const;

  // Runs the clock on by `ticks` while the noise tends to `level`.
  Position Advance(Position from, double ticks, double level) const;
  Position Train(const Position& from, double steps, double lr) const {
    return Advance(from, steps * Speed(lr), Noise(lr));
  }
};

// A stretch of training, in steps at the batch size of `Traits`, and the rate that has its effect
// at that batch size.
struct Leg {
  double steps = 0;
  double lr = 0;
};

// The legs that lead from step 0 to the mean step of each of the run's blocks. Where the run logs
// no rate, its declared schedule or else `unlogged_lr` stands in.
std::vector<Leg> LegsOf(const RunView& run, const Traits& traits, double unlogged_lr);

// The position after each leg.
std::vector<Position> Travel(const Dynamics& dynamics, const std::vector<Leg>& legs);

}  // namespace optatlas
