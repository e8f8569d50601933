#include "lib/diagnose/fits.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/diagnose/texture.h"
#include "lib/stats/line.h"
#include "lib/stats/summary.h"

namespace optatlas::diagnosis {
namespace {

// Exponents from 0.05 to 3.95 are tried.
constexpr int kExponents = 27;
constexpr double kLowestExponent = 0.05;
constexpr double kExponentStep = 0.15;

double WeightOf(std::span<const double> weights, size_t bin) {
  return weights.empty() ? 1 : weights[bin];
}

double WeightedMean(std::span<const double> values, std::span<const double> weights) {
  double sum = 0;
  for (size_t i = 0; i < values.size(); ++i) sum += WeightOf(weights, i) * values[i];
  return sum / static_cast<double>(values.size());
}

}  // namespace

std::vector<double> BootstrapWeights(size_t count, Random& random) {
  // The usual block length, n^(1/3) (Hall, Horowitz and Jing, 1995), from a random start.
  const auto length = static_cast<size_t>(std::max(std::cbrt(static_cast<double>(count)), 1.0));
  const size_t offset = random.Below(length);
  std::vector<double> weights(count);
  double draw = 0;
  for (size_t i = 0; i < count; ++i) {
    if (i == 0 || i % length == offset) draw = -std::log(random.Uniform(1e-9, 1));
    weights[i] = draw;
  }
  const double mean = Mean(weights);
  for (double& weight : weights) weight /= mean;
  return weights;
}

bool PowerFit::Telling() const {
  return distance < 0.5 && exponent > kLowestExponent &&
         exponent < kLowestExponent + (kExponents - 1.5) * kExponentStep;
}

PowerCurve::PowerCurve(std::span<const Block> window, std::optional<double> f_star, bool by_lr) {
  constexpr int kBins = 16;
  constexpr size_t kFewestBins = 8;
  const std::vector<Block> bins = LogBins(window, kBins);
  if (bins.size() < kFewestBins) return;
  const auto clock = [&](const Block& bin) {
    return by_lr ? bin.cumulative_lr - bin.lr * (static_cast<double>(bin.last_step) - bin.step)
                 : bin.step;
  };
  end_ = clock(window.back());
  floor_known_ = f_star && *f_star < bins.back().loss;
  origin_ = floor_known_ ? *f_star : bins.back().loss;

  // The gap itself is unknown. In its place stands the furthest that the loss is from the origin
  // in this bin or a later one, and at least in the last quarter of the bins.
  std::vector<double> gaps(bins.size());
  double gap = 0;
  for (size_t i = bins.size(); i-- > 0;) {
    gaps[i] = gap = std::max(gap, std::abs(bins[i].loss - origin_));
  }
  unit_ = floor_known_ ? gaps.back() : gaps[bins.size() * 3 / 4 - 1];
  for (size_t i = 0; i < bins.size(); ++i) {
    gap = std::max(gaps[i], unit_);
    time_.push_back(clock(bins[i]) / end_);
    scale_.push_back(unit_ / gap);
    level_.push_back((bins[i].loss - origin_) / gap);
  }
  if (!(unit_ > 0 && time_.front() > 1e-9 && time_.front() < time_.back())) return;

  shapes_.resize(kExponents * size());
  for (size_t i = 0; i < size(); ++i) {
    const double factor = std::pow(time_[i], -kExponentStep);
    double shape = std::pow(time_[i], -kLowestExponent);
    for (int row = 0; row < kExponents; ++row, shape *= factor) shapes_[row * size() + i] = shape;
  }
}

// Least squares for level = floor * scale + gap * scale * shape.
PowerFit PowerCurve::Project(std::span<const double> shape, std::span<const double> weights) const {
  double ss = 0, sx = 0, sy = 0, xx = 0, xy = 0, yy = 0;
  for (size_t i = 0; i < size(); ++i) {
    const double w = WeightOf(weights, i), s = scale_[i], x = s * shape[i], y = level_[i];
    ss += w * s * s;
    sx += w * s * x;
    sy += w * s * y;
    xx += w * x * x;
    xy += w * x * y;
    yy += w * y * y;
  }
  const double movement = yy - sy * sy / ss;
  if (!floor_known_) {
    xx -= sx * sx / ss;
    xy -= sx * sy / ss;
    yy = movement;
  }
  const double gap = xy > 0 && xx > 0 ? xy / xx : 0;
  const double misfit = movement > 0 ? std::clamp((yy - gap * xy) / movement, 0.0, 1.0) : 1;
  return {.floor = origin_ + (floor_known_ ? 0 : unit_ * (sy - gap * sx) / ss),
          .gap = unit_ * gap,
          .distance = std::sqrt(misfit)};
}

PowerFit PowerCurve::FitExponent(double exponent, std::span<const double> weights) const {
  std::vector<double> shape = time_;
  for (double& time : shape) time = std::pow(time, -exponent);
  PowerFit fit = Project(shape, weights);
  fit.exponent = exponent;
  return fit;
}

PowerFit PowerCurve::Fit(std::span<const double> weights) const {
  std::array<double, kExponents> misfits;
  for (int row = 0; row < kExponents; ++row) {
    const double distance = Project({&shapes_[row * size()], size()}, weights).distance;
    misfits[row] = distance * distance;
  }
  const auto best = std::min_element(misfits.begin(), misfits.end());
  auto row = static_cast<double>(best - misfits.begin());
  if (row > 0 && row < kExponents - 1) {
    // The vertex of the parabola through the best row and its neighbours.
    const double bend = best[-1] - 2 * best[0] + best[1];
    if (bend > 0) row += (best[-1] - best[1]) / (2 * bend);
  }
  return FitExponent(kLowestExponent + kExponentStep * row, weights);
}

double PowerCurve::GeometricDistance(double rate) const {
  constexpr double kMostFolds = 300;  // Its square must not overflow.
  std::vector<double> shape = time_;
  for (double& time : shape) time = std::exp(std::min(rate * end_ * (1 - time), kMostFolds));
  return Project(shape, {}).distance;
}

SpeedCurve::SpeedCurve(std::span<const Block> window) {
  if (window.size() < kBins) return;
  // Bins of one length in steps, whatever the stride.
  const auto first = static_cast<double>(window.front().first_step);
  const auto last = static_cast<double>(window.back().last_step);
  std::vector<Block> bins;
  double current = -1;
  for (const Block& block : window) {
    const double bin = std::floor(kBins * (block.step - first + 0.5) / (last - first + 1));
    if (bin == current) {
      bins.back().Absorb(block);
    } else {
      bins.push_back(block);
    }
    current = bin;
  }
  if (bins.size() < kBins - 4) return;

  std::vector<double> log_speed;
  for (size_t i = 1; i < bins.size(); ++i) {
    const double speed = (bins[i - 1].loss - bins[i].loss) / (bins[i].step - bins[i - 1].step);
    if (!(speed > 0 && std::isfinite(speed))) return;
    time_.push_back((bins[i - 1].step + bins[i].step) / 2 / last);
    log_speed.push_back(std::log(speed * last));
  }
  log_speed_ = std::move(log_speed);
}

GeometricFit SpeedCurve::Fit(std::span<const double> weights) const {
  const size_t half = size() / 2;
  const auto fit_from = [&](size_t first) {
    return FitLine(std::span(time_).subspan(first, half),
                   std::span(log_speed_).subspan(first, half),
                   weights.empty() ? weights : weights.subspan(first, half));
  };
  const Line early = fit_from(0), late = fit_from(size() - half);
  const double early_time = Mean(std::span(time_).first(half));
  const double late_time = Mean(std::span(time_).last(half));
  // Twice averaging e^(-r t) over a width w inflates it by (sinh(h) / h)^2, with h = r w / 2.
  const double h =
      late.slope * (time_.back() - time_.front()) / static_cast<double>(size() - 1) / 2;
  const double speed = std::exp(late.At(1)) * std::pow(h / std::sinh(h), 2);
  // A rate of r + s / time, times the time, is a line of slope r.
  return {.rate = -late.slope,
          .lasting_rate =
              (early.slope * early_time - late.slope * late_time) / (late_time - early_time),
          .misfit = std::hypot(early.residual, late.residual) / std::sqrt(2.0),
          .gap = late.slope < 0 ? speed / -late.slope : 0};
}

LevelCurve::LevelCurve(std::span<const Block> window) {
  constexpr int kGroups = 128;
  constexpr size_t kBins = 32;
  constexpr double kTrimmedShare = 0.1;
  // A mean of many skewed losses outranks most single ones, so what is ranked has one size.
  const std::vector<Block> groups = Regroup(window, kGroups);
  std::vector<double> sorted;
  sorted.reserve(groups.size());
  for (const Block& group : groups) sorted.push_back(group.loss);
  std::sort(sorted.begin(), sorted.end());
  const double low = Quantile(sorted, kTrimmedShare), high = Quantile(sorted, 1 - kTrimmedShare);
  const double middle = TrimmedMean(sorted, kTrimmedShare);

  const size_t bins = std::min(kBins, groups.size());
  for (size_t bin = 0; bin < bins; ++bin) {
    const size_t begin = bin * groups.size() / bins, end = (bin + 1) * groups.size() / bins;
    double step = 0, rank = 0, loss = 0;
    for (size_t i = begin; i < end; ++i) {
      const auto [below, above] = std::equal_range(sorted.begin(), sorted.end(), groups[i].loss);
      step += groups[i].step;
      rank += static_cast<double>((below - sorted.begin()) + (above - sorted.begin())) / 2;
      loss += std::clamp(groups[i].loss, low, high);
    }
    const auto count = static_cast<double>(end - begin);
    log_step_.push_back(std::log1p(step / count));
    rank_.push_back(rank / count);
    trimmed_loss_.push_back(loss / count);
  }
  // A trimmed mean varies as the clamped values do, over the share that is kept (Tukey and
  // McLaughlin, 1963). These terms average to the one and vary as the other.
  const double clamped = Mean(trimmed_loss_);
  for (double& loss : trimmed_loss_) loss = middle + (loss - clamped) / (1 - 2 * kTrimmedShare);
}

LevelFit LevelCurve::Fit(std::span<const double> weights) const {
  const auto count = static_cast<double>(size());
  const double mean = WeightedMean(rank_, weights);
  double deviations = 0, differences = 0;
  for (size_t i = 0; i < size(); ++i) {
    deviations += WeightOf(weights, i) * std::pow(rank_[i] - mean, 2);
    if (i > 0) differences += WeightOf(weights, i) * std::pow(rank_[i] - rank_[i - 1], 2) / 2;
  }
  if (!(differences > 0 && deviations > 0)) return {.wander = 0};

  LevelFit fit{.wander = std::max(1 - differences / deviations, 0.0)};
  const double variance = differences / (count - 1);
  double sum = 0, before = 0;
  for (size_t i = 0; i + 1 < size(); ++i) {
    sum += WeightOf(weights, i) * (rank_[i] - mean);
    before += WeightOf(weights, i);
    const double error = std::sqrt(variance * before * (count - before) / count);
    fit.shift = std::max(fit.shift, std::abs(sum) / error);
  }
  const Line line = FitLine(log_step_, rank_, weights);
  // Residuals with a correlation r between neighbours leave (1 - r) / (1 + r) of the information.
  // Beyond a half, they are the bend of a real trend rather than noise.
  const double residuals = line.residual * line.residual * (count - 2);
  const double r = std::clamp(1 - differences / residuals, 0.0, 0.5);
  fit.trend = line.slope == 0 ? 0 : line.slope / line.slope_error * std::sqrt((1 - r) / (1 + r));
  return fit;
}

double LevelCurve::Floor(std::span<const double> weights) const {
  return WeightedMean(trimmed_loss_, weights);
}

}  // namespace optatlas::diagnosis
