// How much of the loss is noise. A trace at one learning rate cannot show it, because the floor
// looks like part of the asymptote.
#pragma once

#include "lib/forecast/calibration.h"
#include "lib/forecast/traits.h"
#include "optatlas/v1/forecast.pb.h"

namespace optatlas {

// Between whole runs of an adaptive method, the floor grows as this power of the peak rate.
inline constexpr double kPeakRatePower = 0.25;

// What is believed about the noise floor before the curve is fitted.
struct NoiseFloor {
  // The noise over the rest of the gap, once it has settled at the learning rate `lr`. A NaN rate
  // stands for the run's peak.
  double odds = 0;
  double lr = kNaN;
  double spread = 0;  // The standard deviation of log(odds).
  v1::ForecastSource source = v1::SOURCE_UNSPECIFIED;

  bool from_run() const {
    return source == v1::SOURCE_GRADIENT_STATISTICS || source == v1::SOURCE_LOSS_SCATTER;
  }
};

// `gap` is the recent loss above the model's base, and is positive. `peak_lr` may be NaN.
NoiseFloor EstimateNoiseFloor(const Traits& traits, double gap, double peak_lr,
                              const Calibration& calibration);

// The variance of the batch gradient: as logged, or else inferred. NaN if nothing tells it.
double BatchGradVariance(const Traits& traits, const Calibration& calibration);

}  // namespace optatlas
