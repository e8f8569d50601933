// The one model of the loss behind forecasts, moves and portfolios. docs/advice.md explains it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/forecast/calibration.h"
#include "lib/forecast/curve_fit.h"
#include "lib/forecast/noise_floor.h"
#include "lib/forecast/plan.h"
#include "lib/forecast/traits.h"

namespace optatlas {

// What a fit may use besides the run. All of it is optional.
struct ModelEvidence {
  // Those that cannot be compared with the run are left out.
  std::span<const RunView> siblings;
  // For a deterministic solver, the binding template takes the place of the fit.
  const v1::Ceiling* ceiling = nullptr;
  // Its probes tell exact gradients, and noise that vanishes with the loss.
  const v1::Theory* theory = nullptr;
  // Takes the place of the estimate from the run.
  std::optional<NoiseFloor> floor;
  Calibration calibration;
};

class LossModel {
 public:
  static constexpr double kFewestPoints = 5;

  // Nothing if the run has too few usable losses, or its latest loss is not one of them.
  static std::optional<LossModel> Fit(const RunView& run, const Plan& plan,
                                      const ModelEvidence& evidence = {});

  // The smoothed loss at a position, with its 90% interval.
  v1::Estimate Loss(const Position& position) const;

  // The noise that today's rate keeps up, with its 90% interval. It is 0 once the rate is.
  v1::Estimate RemovableNoise() const;

  // Where the run was at a step, or is now if the step has not come.
  Position PositionAt(double step) const;
  const Position& now() const { return positions_.back(); }

  // The loss is base() + exp(log gap).
  double base() const { return base_; }
  const CurveFit& fit() const { return fit_; }
  const Traits& traits() const { return traits_; }
  const Dynamics& dynamics() const { return dynamics_; }
  const std::vector<Leg>& history() const { return history_; }
  const NoiseFloor& floor() const { return floor_; }
  // The prior odds of the noise at the reference rate.
  double odds() const { return odds_; }
  // The standard deviation of log(odds) after the fit.
  double OddsSpread() const;
  // The least error of any prediction, on the log gap.
  double least_error() const { return least_error_; }
  int siblings_used() const { return siblings_used_; }
  bool from_ceiling() const { return from_ceiling_; }

 private:
  LossModel() = default;

  bool AdoptTemplate(const RunView& run, const v1::Ceiling& ceiling);
  void FitCurve(const RunView& run, std::span<const RunView* const> siblings);

  Traits traits_;
  Dynamics dynamics_;
  NoiseFloor floor_;
  CurveFit fit_;
  std::vector<Leg> history_;
  std::vector<double> steps_;  // Of each position.
  std::vector<Position> positions_;
  double base_ = 0;
  double base_error_ = 0;
  double odds_ = 0;
  double least_error_ = 0;
  int siblings_used_ = 0;
  bool from_ceiling_ = false;
};

// exp(log_gap), held where sums and products of it stay finite.
double GapOf(double log_gap);

v1::Estimate EstimateOf(double value, double low, double high);

}  // namespace optatlas
