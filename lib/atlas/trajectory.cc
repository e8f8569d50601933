#include "lib/atlas/trajectory.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/match.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

// A difference counts once it is this many times the rounding of the values behind it.
constexpr double kRoundingMargin = 100;
// Without f*, the lowest loss stands in for it wherever the squared gradient is this many times
// its last value. Under PL that leaves the gap within 1%.
constexpr double kUnconvergedRatio = 100;
constexpr size_t kFewestRows = 8;

bool Adjacent(const Block& a, const Block& b) {
  return a.rows == 1 && b.rows == 1 && b.first_step - a.last_step == 1;
}

// The least height above the bottom at which the loss still means something.
double Resolution(std::span<const Block> blocks, double lowest, double f_star) {
  double least_change = std::numeric_limits<double>::infinity();
  bool ties = false;
  for (size_t i = 1; i < blocks.size(); ++i) {
    const double change = std::abs(blocks[i].last_loss - blocks[i - 1].last_loss);
    ties |= change == 0;
    if (change > 0) least_change = std::min(least_change, change);
  }
  const double fall = blocks.front().loss - lowest;
  // Computing a loss loses about two digits.
  double rounding =
      std::max(100 * std::numeric_limits<double>::epsilon() * std::abs(lowest), 1e-200);
  // Ties betray a loss that was printed short or computed in single precision.
  if (ties && least_change < 1e-3 * fall) rounding = std::max(rounding, least_change);
  // A loss that fell nine decades may be resting on the rounding of the parameters.
  const double left = std::abs(lowest - f_star);
  if (left < 1e-9 * fall) rounding = std::max(rounding, 10 * left);
  return kRoundingMargin * rounding;
}

// The share of values at which a series turns: 2/3 for noise, near 0 for a smooth curve and near 1
// for an oscillation.
template <typename Value>
std::optional<double> TurningShare(std::span<const Block> blocks, Value value) {
  double turns = 0, count = 0;
  for (size_t i = 2; i < blocks.size(); ++i) {
    const double before = value(blocks[i - 1]) - value(blocks[i - 2]);
    const double after = value(blocks[i]) - value(blocks[i - 1]);
    if (std::isnan(before + after)) continue;
    count += 1;
    turns += (before > 0 && after < 0) || (before < 0 && after > 0) ? 1 : 0;
  }
  return count >= kFewestRows ? std::optional(turns / count) : std::nullopt;
}

std::optional<bool> GradientsAreExact(const RunView& run, v1::CeilingLabel ceiling,
                                      std::span<const Block> recent) {
  const double variance = Merge(Latest(run.snapshot->blocks(), 32)).grad_variance.value();
  if (!std::isnan(variance)) return variance == 0;
  if (ceiling == v1::CEILING_NOISE) return false;
  if (run.settings.optimizer() == "gd" || ceiling == v1::CEILING_NONSMOOTH ||
      OptimizerIs(run.settings, {"subgradient", "ista"})) {
    return true;
  }
  // A loss may be smooth only because it is an average, so the gradient's norm decides.
  const auto turning = TurningShare(recent, [](const Block& b) { return b.grad_square.value(); });
  if (turning) return *turning < 1.0 / 3 || *turning > 0.95;
  if (ceiling != v1::CEILING_UNDETERMINED) return true;
  const auto loss_turning = TurningShare(recent, [](const Block& b) { return b.loss; });
  return loss_turning > 0.5 ? std::optional(false) : std::nullopt;
}

// One step of gradient descent, as three adjacent rows show it if the step's gradient stands
// `lag` rows below the loss from which it starts.
struct DescentStep {
  DescentStep(std::span<const Block> rows, size_t lag)
      : lr(rows[lag].lr),
        grad_norm(std::sqrt(rows[lag].grad_square.value())),
        overlap(2 * (rows[0].loss - rows[1].loss) / (lr * grad_norm * grad_norm) - 1),
        growth(std::sqrt(rows[lag + 1].grad_square.value()) / grad_norm) {}

  // By the trapezoid rule the overlap is <g, g'> / |g|^2, which for a short step is the growth.
  double Mismatch() const { return std::abs(std::abs(overlap) - growth); }

  double lr;
  double grad_norm;
  double overlap;
  double growth;  // |g'| / |g|
};

// The smoothness probe of T35, from losses and gradient norms alone. It holds only for plain
// gradient descent, so the rows must first agree on one of the two ways of logging that. Returns
// the lag on which they do.
std::optional<size_t> AddDescentSecants(std::span<const Block> blocks, double resolution,
                                        std::vector<Secant>& secants) {
  std::vector<Secant> by_lag[2];
  size_t steps = 0;
  for (size_t i = 0; i + 2 < blocks.size(); ++i) {
    const auto rows = blocks.subspan(i, 3);
    if (!Adjacent(rows[0], rows[1]) || !Adjacent(rows[1], rows[2]) ||
        std::abs(rows[0].loss - rows[1].loss) < resolution) {
      continue;
    }
    const DescentStep readings[] = {{rows, 0}, {rows, 1}};
    if (!Usable(readings[0].Mismatch() + readings[1].Mismatch())) continue;
    ++steps;
    for (const size_t lag : {0, 1}) {
      const DescentStep& step = readings[lag];
      if (3 * step.Mismatch() >= readings[1 - lag].Mismatch()) continue;
      const double curvature = (1 - step.overlap) / step.lr;
      by_lag[lag].push_back({.step = rows[0].step,
                             .curvature = curvature,
                             .stretch = std::abs(curvature),
                             .length = step.lr * step.grad_norm,
                             .concave = step.overlap > 1 && step.growth > 1});
    }
  }
  for (const size_t lag : {0, 1}) {
    if (by_lag[lag].size() >= 4 && 3 * by_lag[lag].size() > 2 * steps) {
      secants = std::move(by_lag[lag]);
      return lag;
    }
  }
  return std::nullopt;
}

std::vector<Secant> LoggedSecants(std::span<const Point> samples) {
  std::vector<Secant> secants;
  for (const Point& point : samples) {
    const double length = point.Get(v1::COLUMN_PARAM_CHANGE_NORM);
    // Over a shorter step, single precision leaves little of the change in the gradient.
    if (!(length > 1e-5 * point.Get(v1::COLUMN_PARAM_NORM, 0))) continue;
    const double curvature = point.Get(v1::COLUMN_SECANT_PRODUCT) / length / length;
    const double stretch = std::abs(point.Get(v1::COLUMN_GRAD_CHANGE_NORM) / length);
    const double widest = std::fmax(stretch, std::abs(curvature));
    if (!Usable(widest)) continue;
    secants.push_back({.step = static_cast<double>(point.step),
                       .curvature = curvature,
                       .stretch = widest,
                       .length = length,
                       .concave = curvature < -0.01 * widest});
  }
  return secants;
}

std::vector<GapPoint> ExactGaps(std::span<const Block> blocks, double bottom, double resolution,
                                double least_grad_square, std::optional<size_t> lag) {
  std::vector<GapPoint> gaps;
  gaps.reserve(blocks.size());
  for (size_t i = lag == 0 ? 0 : 1; i < blocks.size(); ++i) {
    const Block& block = blocks[i];
    GapPoint point{block.step, block.loss - bottom, block.loss - bottom, block.grad_square.value()};
    if (lag == 1 && Adjacent(blocks[i - 1], block)) {
      point.gap = point.widest_gap = blocks[i - 1].loss - bottom;
    } else if (lag != 0) {
      point.widest_gap = std::max(point.gap, blocks[i - 1].loss - bottom);
    }
    if (point.gap > resolution && point.grad_square > least_grad_square) gaps.push_back(point);
  }
  return gaps;
}

// The true gradient is what is left of the batch's without its variance, where that is most of it.
std::vector<GapPoint> NoisyGaps(std::span<const Block> blocks, double f_star) {
  std::vector<GapPoint> gaps;
  for (const Block& group : Regroup(blocks, 32)) {
    const double noise = group.grad_variance.value() / group.max_batch;
    const double signal = group.grad_square.value() - noise;
    const double gap = group.loss - f_star;
    if (signal > noise && gap > 1e-200) gaps.push_back({group.step, gap, gap, signal});
  }
  return gaps;
}

// Gaps are known up to `last_gap_step`.
std::vector<DistancePoint> Distances(std::span<const Point> samples, double bottom,
                                     double last_gap_step) {
  std::vector<DistancePoint> distances;
  for (const Point& point : samples) {
    const double distance = point.Get(v1::COLUMN_SOLUTION_DISTANCE);
    if (!(distance > 1e-100) || !Usable(distance)) continue;
    const bool has_gap = static_cast<double>(point.step) <= last_gap_step && point.loss() > bottom;
    distances.push_back({has_gap ? point.loss() - bottom : kNaN, distance,
                         point.Get(v1::COLUMN_GRAD_NORM), point.Get(v1::COLUMN_SOLUTION_PRODUCT)});
  }
  return distances;
}

// The median of |update| / (lr |gradient|): 1 for plain gradient steps. NaN if it is not logged.
double UpdateRatio(std::span<const Block> recent) {
  std::vector<double> ratios;
  for (const Block& block : recent) {
    const double ratio =
        std::sqrt(block.update_square.value() / block.grad_square.value()) / block.lr;
    if (Usable(ratio)) ratios.push_back(ratio);
  }
  return Median(ratios);
}

void ReadOptimizer(const v1::RunSettings& settings, v1::CeilingLabel ceiling,
                   std::span<const Block> recent, bool plain_descent, Trajectory& path) {
  path.adaptive = OptimizerIs(settings, {"ada", "rms", "lion", "lamb", "lars", "muon", "shampoo",
                                         "soap", "sign", "bfgs", "newton"});
  path.has_momentum = settings.momentum() > 0 || ceiling == v1::CEILING_ACCELERATED ||
                      OptimizerIs(settings, {"nesterov", "fista", "momentum", "heavy"});
  if (path.adaptive) return;
  const double ratio = UpdateRatio(recent);
  // Over a stretch, plain gradient steps gain between half and all of lr |gradient|^2.
  const Block rest = Merge(recent.size() > 1 ? recent.subspan(1) : recent);
  const double gained = (recent.front().last_loss - rest.last_loss) / rest.descent;
  path.gradient_method =
      plain_descent || std::abs(ratio - 1) < 0.02 ||
      OptimizerIs(settings, {"gd", "gradient", "nesterov", "ista", "momentum", "heavy"}) ||
      (settings.optimizer().empty() && std::isnan(ratio) && path.is_exact() &&
       (ceiling == v1::CEILING_ACCELERATED || (gained > 0.4 && gained < 1.25)));
}

}  // namespace

bool OptimizerIs(const v1::RunSettings& settings, std::initializer_list<absl::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](absl::string_view part) {
    return absl::StrContains(settings.optimizer(), part);
  });
}

std::vector<double> PositiveValues(std::span<const Point> samples, v1::Column column) {
  std::vector<double> values;
  for (const Point& point : samples) {
    if (const double value = point.Get(column); value > 0 && Usable(value)) values.push_back(value);
  }
  return values;
}

Trajectory ReadTrajectory(const RunView& run, v1::CeilingLabel ceiling) {
  Trajectory path;
  const std::span<const Block> all = run.snapshot->blocks();
  if (all.size() < 2) return path;
  path.lr = all.back().lr;

  double lowest = all.front().min_loss;
  for (const Block& block : all) lowest = std::min(lowest, block.min_loss);
  const double resolution = Resolution(all, lowest, run.settings.f_star());
  if (run.settings.has_f_star() && lowest > run.settings.f_star() - resolution) {
    path.f_star = run.settings.f_star();
  }
  const double bottom = path.f_star.value_or(lowest);
  // Once a run rests on its rounding it shows nothing more.
  std::span<const Block> live = all;
  while (live.size() > 2 && live.back().max_loss - lowest <= resolution &&
         live[live.size() - 2].max_loss - lowest <= resolution) {
    live = live.first(live.size() - 1);
  }

  const auto recent = Latest(live, Snapshot::kRecentPoints);
  path.exact = GradientsAreExact(run, ceiling, recent);
  const Block late = Merge(LastShare(live, 0.25));
  path.chatters = std::min(late.rise, late.fall) > 0.1 * std::max(late.rise, late.fall);
  path.diverging = late.rise > 10 * late.fall && late.rows >= 2;

  std::optional<size_t> lag;
  if (!path.is_noisy()) lag = AddDescentSecants(live, resolution, path.secants);
  if (lag) path.exact = true;
  ReadOptimizer(run.settings, ceiling, recent, lag.has_value(), path);
  if (!path.is_exact()) {
    if (run.settings.has_f_star()) path.gaps = NoisyGaps(all, run.settings.f_star());
    return path;
  }

  const double last_grad_square = Merge(Latest(all, 4)).grad_square.value();
  const double least_grad_square = path.f_star ? 0 : kUnconvergedRatio * last_grad_square;
  path.gaps = ExactGaps(live, bottom, resolution, least_grad_square, lag);

  std::span<const Point> samples = run.snapshot->samples();
  while (!samples.empty() && samples.back().step > live.back().last_step) {
    samples = samples.first(samples.size() - 1);
  }
  path.distances = Distances(samples, bottom, path.gaps.empty() ? -1 : path.gaps.back().step);
  const std::vector<Secant> logged = LoggedSecants(samples);
  const auto middle = path.secants.insert(path.secants.end(), logged.begin(), logged.end());
  std::inplace_merge(path.secants.begin(), middle, path.secants.end(),
                     [](const Secant& a, const Secant& b) { return a.step < b.step; });
  return path;
}

}  // namespace optatlas
