#include "lib/forecast/noise_floor.h"

#include <algorithm>
#include <cmath>

namespace optatlas {
namespace {

// In public pretraining runs a full decay gains about 6% of the loss at a peak rate of 5e-4, and
// the gain grows with the fourth root of the rate. Rates outside Adam's usual range are in other
// units, so they say nothing.
NoiseFloor UsualFloor(double peak_lr) {
  const bool usual_range = peak_lr > 1e-5 && peak_lr < 5e-3;
  return {.odds = 0.06 * (usual_range ? std::pow(peak_lr / 5e-4, kPeakRatePower) : 1),
          .spread = 0.45,
          .source = v1::SOURCE_PRIOR};
}

// The rate at which plain SGD would have this run's noise. NaN if it cannot be told.
double EffectiveStep(const Traits& traits, double variance, const Calibration& calibration) {
  const double beta = traits.momentum;
  const double per_gradient = std::sqrt(traits.update_square / traits.grad_square);
  if (traits.method == Method::kSgd) return traits.mean_lr / (1 - beta);
  if (traits.method == Method::kAdam) {
    // Averaging shrinks a noisy update by the root of (1 - beta) / (1 + beta). Without its norm,
    // each of the coordinates is taken to be divided by an equal share of the noise.
    return calibration.adam_step_scale *
           (std::isfinite(per_gradient) ? per_gradient * std::sqrt((1 + beta) / (1 - beta))
                                        : traits.mean_lr * std::sqrt(traits.parameters / variance));
  }
  const bool looks_plain = std::abs(per_gradient / traits.mean_lr - 1) < 0.1;
  return traits.method == Method::kUnknown && looks_plain ? traits.mean_lr : kNaN;
}

// How far to rely on the usual floor in place of an inferred one: the inference was fitted on
// models of under 1e5 parameters, and the usual floor on models of over 1e7.
double RelianceOnUsual(double parameters) {
  return std::isnan(parameters) ? 0 : std::clamp(std::log10(parameters / 1e5) / 2, 0.0, 1.0);
}

}  // namespace

double BatchGradVariance(const Traits& traits, const Calibration& calibration) {
  if (traits.batch_grad_variance > 0) return traits.batch_grad_variance;
  const double inferred = calibration.variance_per_scatter * traits.batch_loss_variance;
  if (!(inferred > 0) || !Usable(inferred)) return kNaN;
  // The squared norm bounds the variance, and is close to it once noise matters.
  const double bound = traits.grad_square;
  return bound > 0 ? std::sqrt(bound * std::min(bound, inferred)) : inferred;
}

// SGD at rate s on a quadratic settles s * variance / 4 above the minimum, whatever the curvature
// (Yaida, 2019).
NoiseFloor EstimateNoiseFloor(const Traits& traits, double gap, double peak_lr,
                              const Calibration& calibration) {
  if (traits.solver()) {
    if (traits.ceiling != v1::CEILING_NONSMOOTH) return {};
    // A subgradient method chatters about a kink, by an amount that is proportional to its step.
    return {.odds = 9, .lr = traits.mean_lr, .spread = 0.7, .source = v1::SOURCE_CEILING};
  }
  if (traits.interpolates) return {};
  const NoiseFloor usual = UsualFloor(peak_lr);
  const bool measured = traits.batch_grad_variance > 0;
  const double variance = BatchGradVariance(traits, calibration);
  const double step = EffectiveStep(traits, variance, calibration);
  const double oscillation =
      measured ? std::fmax(traits.grad_square - variance - traits.fall_per_step / step, 0) : 0;
  const double share = calibration.floor_scale * step *
                       (variance + calibration.oscillation_share * oscillation) / (4 * gap);
  if (!(share > 0) || !Usable(share)) return usual;

  const bool exact =
      measured && (traits.method != Method::kAdam || std::isfinite(traits.update_square));
  const double reliance = exact ? 0 : RelianceOnUsual(traits.parameters);
  if (reliance == 1) return usual;
  // An inferred share is too rough to say that little else is left, so it is taken as the odds.
  constexpr double kLargestShare = 0.9;
  const double odds = exact ? share / (1 - std::min(share, kLargestShare)) : share;
  return {.odds = std::clamp(std::pow(odds, 1 - reliance) * std::pow(usual.odds, reliance), 1e-9,
                             kLargestShare / (1 - kLargestShare)),
          .lr = traits.mean_lr,
          .spread = exact ? calibration.measured_floor_spread : calibration.inferred_floor_spread,
          .source = measured ? v1::SOURCE_GRADIENT_STATISTICS : v1::SOURCE_LOSS_SCATTER};
}

}  // namespace optatlas
