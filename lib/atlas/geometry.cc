#include "lib/atlas/geometry.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/stats/line.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

constexpr size_t kFewestPoints = 8;
constexpr size_t kMostPoints = 128;  // More would not sharpen a slope or a quantile.
constexpr double kFewestDecades = 0.5;

size_t Stride(size_t count) { return count / kMostPoints + 1; }

// Points on log-log axes, oldest first.
class LogPlot {
 public:
  void Add(double x, double y) {
    if (!(x > 0 && y > 0) || !std::isfinite(x + y)) return;
    x_.push_back(std::log10(x));
    y_.push_back(std::log10(y));
  }

  // The points in the lower half of the abscissa's range.
  LogPlot LowerHalf() const {
    if (x_.empty()) return {};
    const auto [least, most] = std::minmax_element(x_.begin(), x_.end());
    return Within(*least, (*least + *most) / 2);
  }

  // The points in the top decade and a half, or as far down as it takes to fit a slope.
  LogPlot Top() const {
    if (x_.size() < kFewestPoints) return {};
    std::vector<double> highest(kFewestPoints);
    std::partial_sort_copy(x_.begin(), x_.end(), highest.begin(), highest.end(), std::greater());
    return Within(std::min(highest.back(), highest.front() - 1.5), highest.front());
  }

  // Neighbours on a trajectory are far from independent, so the interval is a jackknife's that
  // leaves out a quarter of the points at a time.
  std::optional<Slope> Fit() const {
    const size_t count = x_.size();
    if (count < kFewestPoints) return std::nullopt;
    const auto [least, most] = std::minmax_element(x_.begin(), x_.end());
    if (*most - *least < kFewestDecades) return std::nullopt;
    std::vector<double> slopes(4);
    for (size_t quarter = 0; quarter < 4; ++quarter) {
      std::vector<double> weights(count);
      for (size_t i = 0; i < count; ++i) weights[i] = 4 * i / count == quarter ? 0 : 1;
      slopes[quarter] = FitLine(x_, y_, weights).slope;
    }
    const double value = FitLine(x_, y_).slope;
    const double reach = kStudent90OfFour * 1.5 * StandardDeviation(slopes);  // (n - 1) / sqrt(n)
    const double latest = FitLine(Latest(x_, count / 4), Latest(y_, count / 4)).slope;
    return Slope{value, value - reach, value + reach, latest, *most - *least};
  }

 private:
  LogPlot Within(double low, double high) const {
    LogPlot part;
    for (size_t i = 0; i < x_.size(); ++i) {
      if (x_[i] < low || x_[i] > high) continue;
      part.x_.push_back(x_[i]);
      part.y_.push_back(y_[i]);
    }
    return part;
  }

  std::vector<double> x_;
  std::vector<double> y_;
};

// Adds the probe of `condition`, whose `ratio` may be NaN at some of the `points`.
template <typename Points, typename Ratio>
void AddProbe(const char* condition, const Points& points, Ratio ratio, v1::Probes& probes) {
  std::vector<double> ratios;
  ratios.reserve(points.size());
  for (const auto& point : points) {
    if (const double value = ratio(point); Usable(value)) ratios.push_back(value);
  }
  if (ratios.size() < 2) return;
  v1::ConditionProbe& probe = *probes.add_conditions();
  probe.set_condition(condition);
  const auto [least, most] = std::minmax_element(ratios.begin(), ratios.end());
  probe.set_constant(probe.condition().ends_with('-') ? *least : *most);
  size_t kept = 0;
  for (size_t i = 0; i < ratios.size(); i += Stride(ratios.size())) ratios[kept++] = ratios[i];
  *probe.mutable_ratio() = SpreadOf(std::span(ratios).first(kept));
}

// conditions.h defines the ratios.
void AddDistanceProbes(const std::vector<DistancePoint>& points, v1::Probes& probes) {
  using P = const DistancePoint&;
  const auto add_both = [&](absl::string_view name, double (*ratio)(P)) {
    for (const char* side : {"-", "+"}) {
      AddProbe(absl::StrCat(name, side).c_str(), points, ratio, probes);
    }
  };
  add_both("*SC", [](P p) { return 2 * (p.product - p.gap) / (p.distance * p.distance); });
  add_both("RSI", [](P p) { return p.product / (p.distance * p.distance); });
  add_both("EB", [](P p) { return p.grad_norm / p.distance; });
  add_both("QG", [](P p) { return 2 * p.gap / (p.distance * p.distance); });
}

double PlRatio(const GapPoint& point) { return point.grad_square / (2 * point.gap); }
double UpperPlRatio(const GapPoint& point) { return point.grad_square / (2 * point.widest_gap); }

// On a convex bowl the PL ratio is about the curvature. A thousandth of it is no bowl.
bool CrossedPlateau(const Trajectory& path) {
  auto place = path.gaps.begin();
  for (const Secant& secant : path.secants) {
    if (!secant.concave) continue;
    while (place != path.gaps.end() && place->step < secant.step) ++place;
    if (place == path.gaps.end()) break;
    if (PlRatio(*place) < 1e-3 * secant.stretch) return true;
  }
  return false;
}

// A median, so that a narrow band of high curvature, which the continuous conditions ignore, does
// not move it.
double RecentCurvature(const Trajectory& path) {
  std::vector<double> values;
  for (const Secant& secant : Latest(path.secants, kFewestPoints)) values.push_back(secant.stretch);
  if (values.empty()) {
    for (const GapPoint& point : Latest(path.gaps, kFewestPoints)) {
      if (Usable(UpperPlRatio(point))) values.push_back(UpperPlRatio(point));
    }
  }
  return Median(values);
}

void FitSlopes(const Trajectory& path, Geometry& geometry) {
  LogPlot gradients, distances, stretches;
  // The latest points are dense and the earliest sparse, so thin by the gap as well as by count.
  double last_gap = 0;
  for (size_t i = 0; i < path.gaps.size(); ++i) {
    const GapPoint& point = path.gaps[i];
    if (i % Stride(path.gaps.size()) != 0 && 1.5 * point.gap > last_gap) continue;
    gradients.Add(point.gap, std::sqrt(point.grad_square));
    last_gap = point.gap;
  }
  for (const DistancePoint& point : path.distances) distances.Add(point.gap, point.distance);
  for (size_t i = 0; i < path.secants.size(); i += Stride(path.secants.size())) {
    stretches.Add(path.secants[i].length, path.secants[i].stretch);
  }
  geometry.gradient_far = gradients.Top().Fit();
  if (path.diverging) return;
  geometry.gradient_near = gradients.LowerHalf().Fit();
  geometry.distance_near = distances.LowerHalf().Fit();
  geometry.stretch = stretches.LowerHalf().Fit();
}

}  // namespace

v1::Estimate OpenEstimate(double value, double low, double high) {
  v1::Estimate estimate;
  estimate.set_value(value);
  if (std::isfinite(low)) estimate.set_low(low);
  if (std::isfinite(high)) estimate.set_high(high);
  return estimate;
}

v1::Estimate SpreadOf(std::span<const double> values) {
  return OpenEstimate(Median(values), Quantile(values, 0.05), Quantile(values, 0.95));
}

double ProbedConstant(const v1::Probes& probes, absl::string_view condition) {
  for (const v1::ConditionProbe& probe : probes.conditions()) {
    if (probe.condition() == condition) return probe.constant();
  }
  return kNaN;
}

Geometry ProbeShape(const Trajectory& path, v1::Probes& probes) {
  Geometry geometry;
  FitSlopes(path, geometry);
  geometry.plateau = CrossedPlateau(path);
  geometry.recent_curvature = RecentCurvature(path);
  const auto& kl = geometry.gradient_near;
  const auto& distance = geometry.distance_near;
  // Under PL the distance to the nearest minimiser falls as gap^(1/2).
  geometry.other_minimiser = kl && kl->high < kLinearKl && distance && distance->high < 0.1;

  AddProbe(
      "SC-", path.secants, [](const Secant& s) { return s.curvature; }, probes);
  AddProbe(
      "SC+", path.secants, [](const Secant& s) { return s.stretch; }, probes);
  AddProbe("PL-", path.gaps, PlRatio, probes);
  AddProbe("PL+", path.gaps, UpperPlRatio, probes);
  probes.set_gap_estimated(path.is_exact() && !path.f_star && !path.gaps.empty());
  if (kl) *probes.mutable_kl_exponent() = OpenEstimate(kl->value, kl->low, kl->high);
  if (geometry.other_minimiser) return geometry;

  AddDistanceProbes(path.distances, probes);
  const auto inverse = [](double x) { return x > 0 ? 1 / x : kNaN; };
  if (distance && distance->value > 0) {
    *probes.mutable_sharpness_exponent() =
        OpenEstimate(1 / distance->value, inverse(distance->high), inverse(distance->low));
  } else if (kl && kl->value < 1 && path.distances.empty()) {
    // For a convex loss, p = 1 / (1 - theta) (Bolte, Nguyen, Peypouquet and Suter, 2017).
    *probes.mutable_sharpness_exponent() =
        OpenEstimate(1 / (1 - kl->value), inverse(1 - kl->low), inverse(1 - kl->high));
  }
  return geometry;
}

}  // namespace optatlas
