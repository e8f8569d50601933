// The three shapes that a loss can take: a power law, a geometric decay and a level. Each class
// bins a window once, and can then be fitted many times with the weights of a bootstrap. Empty
// weights count every bin once. None of the fits changes when the loss is shifted or scaled.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/stats/random.h"
#include "lib/trace/block.h"

namespace optatlas::diagnosis {

// Weights for `count` bins from the Bayesian bootstrap (Rubin, 1981). Each block of neighbouring
// bins shares one draw, because their errors are correlated. The weights average 1.
std::vector<double> BootstrapWeights(size_t count, Random& random);

// loss = floor + gap (step / last step)^-exponent.
struct PowerFit {
  double exponent = 0;
  double floor = 0;
  double gap = 0;
  // The root mean square of the misfit over that of the loss's movement, in [0, 1].
  double distance = 1;

  // Whether the exponent is worth reporting: the fit is fair, and not at an end of its range.
  bool Telling() const;
};

// Errors count relative to the gap, so that each doubling of the steps has an equal say.
class PowerCurve {
 public:
  // With `f_star` the floor is not fitted. With `by_lr` the cumulative learning rate is the clock,
  // in place of the step.
  PowerCurve(std::span<const Block> window, std::optional<double> f_star, bool by_lr = false);

  // The others may be called only if this holds.
  bool usable() const { return !shapes_.empty(); }
  size_t size() const { return level_.size(); }

  PowerFit Fit(std::span<const double> weights = {}) const;
  PowerFit FitExponent(double exponent, std::span<const double> weights = {}) const;
  // The distance of a geometric decay by e^-rate a step, on the scale of the power laws.
  double GeometricDistance(double rate) const;

 private:
  PowerFit Project(std::span<const double> shape, std::span<const double> weights) const;

  double origin_ = 0;  // f*, or the loss of the last bin.
  double unit_ = 0;    // The size of the gap there.
  double end_ = 0;     // The clock at the end of the window.
  bool floor_known_ = false;
  // For each bin: its clock over end_, unit_ over its gap, and its loss above origin_ over its gap.
  std::vector<double> time_;
  std::vector<double> scale_;
  std::vector<double> level_;
  std::vector<double> shapes_;  // time_^-p, a row for each p on a grid.
};

// The speed of descent, as e^(-rate step). Taking speeds removes the unknown floor. Rates are in
// e-folds over the whole run, that is, per step times the last step.
struct GeometricFit {
  double rate = 0;  // In the later half of the window.
  // Its limit, if it keeps falling as it did, like 1 / step. It is 0 for any power law.
  double lasting_rate = 0;
  double misfit = 0;  // Root mean square, in e-folds.
  double gap = 0;     // At the last step.
};

class SpeedCurve {
 public:
  static constexpr size_t kBins = 13;

  explicit SpeedCurve(std::span<const Block> window);

  // Whether the loss fell from each bin to the next. Fit() may be called only if it did.
  bool usable() const { return !log_speed_.empty(); }
  size_t size() const { return log_speed_.size(); }

  GeometricFit Fit(std::span<const double> weights = {}) const;

 private:
  std::vector<double> time_;  // The step over the last one.
  std::vector<double> log_speed_;
};

// Three ways in which a scattered loss can fail to hold a level.
struct LevelFit {
  // The share of the bins' variance that their successive differences do not account for (one
  // minus half von Neumann's ratio): 0 about a level, and near 1 for a random walk.
  double wander = 1;
  // The largest difference between the bins before and after any one point, in standard errors.
  double shift = 0;
  // The slope against the logarithm of the step, in standard errors. Negative if the loss falls.
  double trend = 0;
};

// Works on ranks, so that heavy tails and spikes count for little.
class LevelCurve {
 public:
  static constexpr size_t kFewestBins = 8;  // For a fit to mean anything.

  explicit LevelCurve(std::span<const Block> window);

  size_t size() const { return rank_.size(); }

  LevelFit Fit(std::span<const double> weights = {}) const;
  // The trimmed mean of the losses.
  double Floor(std::span<const double> weights = {}) const;

 private:
  std::vector<double> log_step_;
  std::vector<double> rank_;
  std::vector<double> trimmed_loss_;
};

}  // namespace optatlas::diagnosis
