// The regression behind the loss model. With s the clock as a share of the longest run, and x the
// noise level at each lag,
//
//   log(loss - base) = level + slope * Decline(s) + bends + sum of weight[j] * NoiseTerms(x)[j].
//
// For a given shape of Decline it is linear, so its posterior is exact. Shapes are then averaged
// by their evidence.
#pragma once

#include <span>
#include <vector>

#include "lib/forecast/dynamics.h"

namespace optatlas {

// (s^-shape - 1) / shape, which is 0 with slope -1 at s = 1. On a logarithmic loss, shape -1 is a
// linear rate, 0 is a power law, and anything higher levels off.
double Decline(double s, double shape);

// Each lag's part of log(1 + odds * mean noise level).
PerLag NoiseTerms(const PerLag& noise, double odds);

// The mean of a stretch of one run.
struct Observation {
  Position position;
  double log_gap = 0;
  double variance = 0;
  // Which of CurvePrior::offsets it is shifted by, or -1 for none.
  int offset = -1;
};

struct CurvePrior {
  double odds = 0;         // Of the noise at the reference rate.
  double odds_spread = 0;  // The standard deviation of its logarithm.
  // How far other observations may stand from the run as it is now, as standard deviations.
  struct Offset {
    double level = 0;
    double slope = 0;  // As a share of the slope.
  };
  std::vector<Offset> offsets;
};

struct Gaussian {
  double mean = 0;
  double deviation = 0;
};

class CurveFit {
 public:
  // `observations` is not empty.
  static CurveFit Of(std::span<const Observation> observations, const CurvePrior& prior);

  // A curve that is known already: it passes through `log_gap` at `clock`, and has no noise.
  static CurveFit Known(double clock, Gaussian log_gap, Gaussian slope, double shape);

  Gaussian LogGap(const Position& position) const;
  // Minus the derivative of the log gap by the log clock.
  Gaussian Slope(double clock) const;
  // What the log gap would lose with the noise gone.
  Gaussian NoisePart(const Position& position) const;
  double shape() const;
  double odds() const { return odds_; }
  // Near 1 where the prior's odds were right.
  PerLag NoiseWeights() const;

  // The fit for one shape. Its terms are the level, the slope, the lags and the bends.
  struct Component {
    double weight = 1;
    double shape = 0;
    std::vector<double> bends;  // Decline at each knot.
    std::vector<double> mean;
    std::vector<double> covariance;
  };

 private:
  template <typename Terms>
  Gaussian Combine(Terms terms) const;

  double longest_clock_ = 1;
  double odds_ = 0;
  std::vector<Component> components_;
};

}  // namespace optatlas
