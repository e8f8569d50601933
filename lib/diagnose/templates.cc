#include "lib/diagnose/templates.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/match.h"
#include "lib/diagnose/texture.h"
#include "lib/stats/line.h"

namespace optatlas::diagnosis {
namespace {

bool Within(double value, double low, double high) { return value >= low && value <= high; }

Flags FlagIf(bool condition, v1::FitFlag flag) { return condition ? FlagBit(flag) : 0; }

// Whether the speed falls along a line in its logarithm, at a rate that is there to stay.
bool Geometric(const Verdict& verdict) {
  constexpr double kLeastLastingFolds = 3;
  constexpr double kMostMisfit = 0.008;  // As a share of the e-folds.
  if (!verdict.geometric) return false;
  const GeometricFit& fit = *verdict.geometric;
  return fit.misfit <= kMostMisfit * fit.rate &&
         Within(fit.lasting_rate, kLeastLastingFolds, 1.4 * fit.rate);
}

// Ripples too weak to raise the speed still bend it, by more e-folds than plain descent does.
bool Bends(const Verdict& verdict) {
  constexpr double kMostBend = 0.04;
  return !verdict.geometric || verdict.geometric->misfit > kMostBend;
}

// Whether `fit` also accounts, to within a third, for the fall that rounding kept out of the
// windows. Ripples make so short a fall say little.
bool Foretells(const Regime& regime, const PowerFit& fit) {
  const Block& end = regime.blocks.back();
  const double foretold = fit.gap * (1 - std::pow(regime.last.step / end.step, -fit.exponent));
  const double fall = end.loss - regime.last.loss;
  return !regime.Trimmed() || regime.ripples || std::abs(foretold - fall) <= std::abs(fall) / 3;
}

// The power laws that a template accepts.
struct Band {
  double least_exponent;
  double most_exponent;
  double most_distance;
};

// Without f* the exponent of a 1/k descent comes out between 0.2 and 1.8 on an uneven spectrum, and
// that of a 1/k^2 descent between 1.1 and 3. So the mechanism decides wherever it shows: the more
// that a run reveals of it, the wider the band. Each band holds nearly all real optimizers of its
// kind, and leaves out those of other kinds that reveal as much.
constexpr Band kSublinearByGradients = {0.1, 2.3, 0.3};
constexpr Band kSublinearByEvenSpeed = {0.1, 1.75, 0.3};
constexpr Band kSublinearByShape = {0.1, 1.2, 0.3};
constexpr Band kAcceleratedByMomentum = {1.1, 3.3, 0.5};
constexpr Band kAcceleratedByBends = {1.7, 2.5, 0.12};
constexpr Band kAcceleratedByShape = {1.85, 2.2, 0.04};
constexpr Band kNonsmoothByGradients = {0.15, 1.2, 0.4};
constexpr Band kNonsmoothByJitter = {0.3, 0.75, 0.25};
constexpr Band kNonsmoothByHints = {0.3, 0.75, 0.1};
constexpr Band kNonsmoothByShape = {0.45, 0.55, 0.02};

// A descent that has turned geometric has left its power law, however long it followed one.
Flags PowerFlags(const Regime& regime, const Verdict& verdict, const Band& band) {
  if (!verdict.power) return FlagBit(v1::FIT_TOO_SHORT);
  const PowerFit& fit = *verdict.power;
  if (fit.distance > band.most_distance || Geometric(verdict) || !Foretells(regime, fit)) {
    return FlagBit(v1::FIT_POOR);
  }
  return FlagIf(!Within(fit.exponent, band.least_exponent, band.most_exponent), v1::FIT_WRONG_RATE);
}

// The blocks from `share` of the last step on, or from the start of the regime if that is later.
// Over less than a factor of four in the step, a power law looks like any other decay.
std::span<const Block> PowerStretch(const Regime& regime, double share) {
  constexpr double kLeastSpan = 4;
  if (regime.blocks.empty()) return {};
  const double end = regime.blocks.back().step;
  const auto start = static_cast<double>(regime.blocks.front().first_step);
  const std::span<const Block> blocks = regime.Since(std::max(share * end, start));
  return end >= kLeastSpan * start && TotalRows(regime.blocks) >= kFewestSmoothRows
             ? blocks
             : blocks.first(0);
}

// The last `share` of the run, or all of the regime if that is less.
std::span<const Block> AtMostLast(const Regime& regime, double share) {
  const std::span<const Block> blocks = regime.Last(share);
  return blocks.empty() ? regime.blocks : blocks;
}

// d in value ~ step^-d. NaN unless every bin has a positive value.
double Decay(std::span<const Block> bins, double (*value)(const Block&)) {
  std::vector<double> x, y;
  for (const Block& bin : bins) {
    x.push_back(std::log(bin.step));
    y.push_back(std::log(value(bin)));
  }
  return bins.size() < 3 ? kNaN : -FitLine(x, y).slope;
}

// The fall of the loss over the sum of lr |g|^2.
double DescentRatio(std::span<const Block> blocks) {
  if (blocks.size() < 2) return kNaN;
  const Block after = Merge(blocks.subspan(1));
  // Gradients that were logged at only some points stand for the others too.
  const double descent = after.descent * after.rows / after.grad_square.count;
  const double ratio = (blocks.front().last_loss - after.last_loss) / descent;
  return descent > 0 && Usable(ratio) ? ratio : kNaN;
}

// A run nears its noise floor geometrically, which is steeper than any power law here. One that
// came down on a power law is still on it, even once the scatter hides that.
bool DescendsSlowly(const Regime& regime) {
  constexpr Band kSlow = {0, 2, 0.7};  // At this distance a fit explains half of the movement.
  const PowerCurve curve(PowerStretch(regime, 1.0 / 48), std::nullopt);
  if (!curve.usable()) return false;
  const PowerFit fit = curve.Fit();
  return fit.exponent < kSlow.most_exponent && fit.distance < kSlow.most_distance;
}

// Whether the latest losses are much nearer to those two points back than to their neighbours.
bool Zigzags(std::span<const Block> blocks) {
  blocks = blocks.last(std::min(blocks.size(), Snapshot::kRecentPoints));
  double one_back = 0, two_back = 0;
  for (size_t i = 2; i < blocks.size(); ++i) {
    one_back += std::abs(blocks[i].last_loss - blocks[i - 1].last_loss);
    two_back += std::abs(blocks[i].last_loss - blocks[i - 2].last_loss);
  }
  return two_back < one_back / 2;
}

}  // namespace

bool SteadyLr(std::span<const Block> blocks) {
  constexpr int kBins = 32;  // Means over bins overlook a stray value.
  constexpr double kMostRatio = 1.25;
  double lowest = INFINITY, highest = 0;
  for (const Block& bin : Regroup(blocks, kBins)) {
    lowest = std::fmin(lowest, bin.lr);
    highest = std::fmax(highest, bin.lr);
  }
  return highest <= kMostRatio * lowest && lowest > 0;
}

Clues FindClues(const RunView& run, const Regime& regime) {
  constexpr int kBins = 8;
  Clues clues;
  const std::span<const Block> late = AtMostLast(regime, kLevelShare);
  if (late.empty()) return clues;

  clues.steady_lr = SteadyLr(late);
  clues.lost_ground = FindSetback(run.snapshot->blocks(), Merge(late).loss, regime.scatter).undone;
  clues.zigzag = Zigzags(late);
  clues.slow_descent = DescendsSlowly(regime);
  clues.descent_ratio = DescentRatio(late);
  clues.steps_gained = clues.descent_ratio * (late.back().step - late.front().step);
  clues.adaptive = absl::StrContains(run.settings.optimizer(), "adam");
  clues.stochastic = Merge(late).grad_variance.sum > 0;

  const std::vector<Block> bins = LogBins(PowerStretch(regime, 1.0 / 16), kBins);
  clues.lr_decay = Decay(bins, [](const Block& bin) { return bin.lr; });
  clues.jitter_decay = Decay(bins, [](const Block& bin) { return bin.rise / bin.rows; });
  return clues;
}

v1::CeilingLabel Verdict::Label() const {
  const auto fits = [&](v1::CeilingLabel label) { return flags[label] == 0; };
  return std::count_if(kCeilings.begin(), kCeilings.end(), fits) == 1
             ? *std::find_if(kCeilings.begin(), kCeilings.end(), fits)
             : v1::CEILING_UNDETERMINED;
}

Windows::Windows(const Regime& regime, const Clues& clues, std::optional<double> f_star, int index)
    : regime_(regime),
      clues_(clues),
      f_star_(f_star),
      power_stretch_(PowerStretch(regime, 1.0 / (8 << index))),
      late_stretch_(regime.Last(kLevelShare + 0.1 * (index - 1))),
      power_(power_stretch_, f_star),
      speed_(late_stretch_),
      level_(late_stretch_),
      long_level_(AtMostLast(regime, kTrendShare)) {}

std::span<const Block> Windows::StretchFor(v1::CeilingLabel label) const {
  return label == v1::CEILING_CURVATURE || label == v1::CEILING_NOISE ? late_stretch_
                                                                      : power_stretch_;
}

Verdict Windows::Judge(Random* random) const {
  const auto weights = [&](size_t count) {
    return random != nullptr ? BootstrapWeights(count, *random) : std::vector<double>();
  };
  Verdict verdict;
  if (power_.usable()) verdict.power = power_.Fit(weights(power_.size()));
  if (speed_.usable()) {
    verdict.geometric = speed_.Fit(weights(speed_.size()));
    if (const double last = late_stretch_.back().last_loss; f_star_ && *f_star_ < last) {
      verdict.geometric->gap = last - *f_star_;
    }
  }
  if (level_.size() >= LevelCurve::kFewestBins && long_level_.size() >= LevelCurve::kFewestBins) {
    const std::vector<double> level_weights = weights(level_.size());
    verdict.level = level_.Fit(level_weights);
    verdict.level->trend = long_level_.Fit(weights(long_level_.size())).trend;
    verdict.level_floor = level_.Floor(level_weights);
  }
  verdict.flags[v1::CEILING_CURVATURE] = CurvatureFlags(verdict);
  verdict.flags[v1::CEILING_SUBLINEAR] = SublinearFlags(verdict);
  verdict.flags[v1::CEILING_ACCELERATED] = AcceleratedFlags(verdict);
  verdict.flags[v1::CEILING_NONSMOOTH] = NonsmoothFlags(verdict);
  verdict.flags[v1::CEILING_NOISE] = NoiseFlags(verdict);
  return verdict;
}

Flags Windows::CurvatureFlags(const Verdict& verdict) const {
  // With fewer e-folds a geometric decay looks like a power law on an uneven spectrum.
  constexpr double kLeastFolds = 4;
  const Flags flags = FlagIf(!clues_.steady_lr, v1::FIT_WRONG_SCHEDULE);
  if (late_stretch_.size() < SpeedCurve::kBins) return flags | FlagBit(v1::FIT_TOO_SHORT);
  if (!Geometric(verdict)) {
    return flags | FlagBit(regime_.scatter > 0 ? v1::FIT_NOISY : v1::FIT_POOR);
  }
  return flags | FlagIf(verdict.geometric->rate < kLeastFolds, v1::FIT_TOO_SHORT);
}

Flags Windows::SublinearFlags(const Verdict& verdict) const {
  const bool plain = clues_.Plain();
  const bool even = !regime_.Trimmed() && !Bends(verdict);
  const Band by_loss = even ? kSublinearByEvenSpeed : kSublinearByShape;
  return PowerFlags(regime_, verdict, plain ? kSublinearByGradients : by_loss) |
         FlagIf(!clues_.steady_lr, v1::FIT_WRONG_SCHEDULE) |
         FlagIf(!std::isnan(clues_.descent_ratio) && !plain, v1::FIT_WRONG_GRADIENTS) |
         FlagIf(regime_.scatter > 0, v1::FIT_NOISY) |
         FlagIf(regime_.ripples || !verdict.geometric, v1::FIT_POOR);
}

Flags Windows::AcceleratedFlags(const Verdict& verdict) const {
  const double ratio = clues_.descent_ratio;
  const bool momentum = std::isnan(ratio) ? regime_.ripples : ratio >= kLeastMomentumRatio;
  const Band without = Bends(verdict) ? kAcceleratedByBends : kAcceleratedByShape;
  return PowerFlags(regime_, verdict, momentum ? kAcceleratedByMomentum : without) |
         FlagIf(!clues_.steady_lr, v1::FIT_WRONG_SCHEDULE) |
         FlagIf(ratio < kLeastMomentumRatio, v1::FIT_WRONG_GRADIENTS) |
         FlagIf(regime_.scatter > 0, v1::FIT_NOISY);
}

Flags Windows::NonsmoothFlags(const Verdict& verdict) const {
  // The jitter of a subgradient method shrinks with its step, and that of batches does not.
  constexpr double kLeastJitterDecay = 0.2;
  const bool scheduled = Within(clues_.lr_decay, 0.35, 0.65);
  const bool cancelling = scheduled && clues_.steps_gained <= kMostKinkSteps;
  const bool scattered = regime_.scatter > 0;
  const bool jitters = scattered && (clues_.jitter_decay >= kLeastJitterDecay || clues_.zigzag);

  // Logging every other step can hide the jitter, and leave only the odd jolt.
  Band band = kNonsmoothByShape;
  if (cancelling && (clues_.zigzag || !scattered)) {
    band = kNonsmoothByGradients;
  } else if (jitters || (scheduled && !scattered)) {
    band = kNonsmoothByJitter;
  } else if (cancelling || (regime_.ripples && !scattered)) {
    band = kNonsmoothByHints;
  }
  return PowerFlags(regime_, verdict, band) |
         FlagIf(!std::isnan(clues_.lr_decay) && !scheduled, v1::FIT_WRONG_SCHEDULE) |
         FlagIf(clues_.stochastic || clues_.adaptive || clues_.steps_gained > kMostKinkSteps,
                v1::FIT_WRONG_GRADIENTS) |
         FlagIf(scattered && !jitters && !cancelling, v1::FIT_NOISY);
}

Flags Windows::NoiseFlags(const Verdict& verdict) const {
  const Flags flags = FlagIf(!clues_.steady_lr, v1::FIT_WRONG_SCHEDULE) |
                      FlagIf(regime_.scatter == 0 || regime_.rounding_step, v1::FIT_SMOOTH);
  if (!verdict.level || TotalRows(late_stretch_) < kFewestLevelRows) {
    return flags | FlagBit(v1::FIT_TOO_SHORT);
  }
  const LevelFit& fit = *verdict.level;
  return flags |
         FlagIf(fit.wander > kMostWander || fit.shift > kClearShift || clues_.lost_ground,
                v1::FIT_POOR) |
         FlagIf(fit.trend < -kClearTrend || clues_.slow_descent, v1::FIT_WRONG_RATE);
}

}  // namespace optatlas::diagnosis
