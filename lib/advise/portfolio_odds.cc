#include "lib/advise/portfolio_odds.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/stats/line.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

// The shape of Decline() that the loss model takes to be usual.
constexpr double kShape = 0.6;
// A point at a share s of the latest progress has the weight s to this power.
constexpr double kRecency = 3;
// A rise of this many times a track's median change, which does not last, is a spike.
constexpr double kSpike = 5;

// The next five were chosen on sweeps of small networks; docs/portfolio.md has the method.
// A run's own trend is noisy and levels off unforeseeably. It counts for this share of its further
// gain, and the leading runs' trend for the rest.
constexpr double kOwnShare = 0.2;
// The scale of the error, as shares of the run's scatter, its projected gain and the leaders'.
constexpr double kScatterError = 0.7;
constexpr double kGainError = 0.2;
constexpr double kLeadersError = 0.5;
// A wild run is not a promising one: its scatter counts up to this many times what moves the
// leaders.
constexpr double kMostScatter = 2;

// A track's course, as far as it could be seen at some point.
struct Trend {
  double level = 0;
  double gain = 0;  // From there to its end.
  double scatter = 0;
};

// What the best quarter of the runs looked like at some point, and how those that finished did.
struct Leaders {
  double gain = 0;
  double movement = 0;  // The mean size of their gains.
  double scatter = 0;
  double surprise = 0;  // How far above their projections they ended.
};

Track WithoutSpikes(const Track& track) {
  const std::vector<double>& y = track.y;
  if (y.size() < 4) return track;
  std::vector<double> changes;
  for (size_t i = 1; i < y.size(); ++i) changes.push_back(std::abs(y[i] - y[i - 1]));
  const double bar = kSpike * Quantile(changes, 0.4);
  Track calm = {.end = track.end};
  for (size_t i = 0; i < y.size(); ++i) {
    if (i > 0 && y[i] > y[i - 1] + bar && (i + 1 == y.size() || y[i] > y[i + 1] + bar)) continue;
    calm.x.push_back(track.x[i]);
    calm.y.push_back(y[i]);
  }
  return calm;
}

// From the points up to `x`. Nothing without two of them.
std::optional<Trend> TrendAt(const Track& track, double x) {
  const size_t count = std::ranges::upper_bound(track.x, x) - track.x.begin();
  if (count < 2) return std::nullopt;
  const double now = track.x[count - 1];
  std::vector<double> declines(count), weights(count);
  for (size_t i = 0; i < count; ++i) {
    declines[i] = Decline(track.x[i] / now, kShape);
    weights[i] = std::pow(std::max(track.x[i] / now, 1e-3), kRecency);
  }
  const Line line = FitLine(declines, std::span(track.y).first(count), weights);
  return Trend{.level = line.intercept,
               .gain = -line.slope * Decline(std::max(track.end / now, 1.0), kShape),
               .scatter = count > 2 ? line.residual : 0};
}

double Projection(const Trend& trend, const Leaders& leaders) {
  return trend.level - kOwnShare * trend.gain - (1 - kOwnShare) * leaders.gain;
}

// `calm` is `tracks` without their spikes.
Leaders LeadersAt(std::span<const Track> tracks, std::span<const Track> calm, double x) {
  std::vector<std::pair<Trend, const Track*>> field;
  for (size_t i = 0; i < tracks.size(); ++i) {
    // One that got less than about that far would bring the larger gains of an earlier stage.
    if (tracks[i].x.empty() || tracks[i].x.back() < 0.75 * x) continue;
    if (const auto trend = TrendAt(calm[i], x)) field.emplace_back(*trend, &tracks[i]);
  }
  std::ranges::stable_sort(field, {}, [](const auto& one) { return one.first.level; });
  field.resize(std::min(field.size(), std::max<size_t>(tracks.size() / 4, 2)));

  Leaders leaders;
  const auto count = static_cast<double>(field.size());
  for (const auto& [trend, track] : field) {
    leaders.gain += trend.gain / count;
    leaders.movement += std::abs(trend.gain) / count;
    leaders.scatter += trend.scatter / count;
  }
  // This is how a cooldown or overfitting that no trend shows yet is foreseen.
  std::vector<double> surprises;
  for (const auto& [trend, track] : field) {
    if (track->finished) surprises.push_back(track->y.back() - Projection(trend, leaders));
  }
  if (!surprises.empty()) leaders.surprise = Median(surprises);
  return leaders;
}

// Minus the log of the chance that `outlook`, whose scale is positive, ends above `value`.
double Hazard(const Outlook& outlook, double value) {
  const double t = std::clamp((value - outlook.centre) / outlook.scale, -1e3, 1e3);
  const double u = t / std::sqrt(4 + t * t);
  return -std::log((1 - u) * (1 - u) * (2 + u) / 4);
}

}  // namespace

std::vector<std::optional<Outlook>> ProjectEnds(std::span<const Track> tracks) {
  std::vector<Track> calm(tracks.size());
  std::ranges::transform(tracks, calm.begin(), WithoutSpikes);

  // Runs whose progress is within a fifth of each other share one look at the leaders.
  const auto stage = [](const Track& track) { return std::floor(4 * std::log2(track.x.back())); };
  const auto projected = [](const Track& track) { return !track.finished && track.x.size() >= 2; };
  std::map<double, double> stage_ends;
  for (const Track& track : tracks) {
    if (!projected(track)) continue;
    double& end = stage_ends[stage(track)];
    end = std::max(end, track.x.back());
  }
  std::map<double, Leaders> stages;
  for (const auto& [key, x] : stage_ends) stages[key] = LeadersAt(tracks, calm, x);

  std::vector<std::optional<Outlook>> outlooks(tracks.size());
  for (size_t i = 0; i < tracks.size(); ++i) {
    const Track& track = tracks[i];
    if (track.finished && !track.y.empty()) outlooks[i] = {track.y.back(), 0};
    const std::optional<Trend> trend = TrendAt(calm[i], HUGE_VAL);
    if (!projected(track) || !trend) continue;
    const Leaders& leaders = stages[stage(track)];
    const double scatter =
        std::min(trend->scatter, kMostScatter * (leaders.scatter + leaders.movement));
    Outlook outlook = {Projection(*trend, leaders) + leaders.surprise,
                       std::hypot(kScatterError * scatter, kGainError * std::max(trend->gain, 0.0),
                                  kLeadersError * leaders.movement)};
    if (track.forecast) {
      outlook = {track.forecast->mean,
                 std::hypot(track.forecast->deviation, kLeadersError * leaders.movement)};
    }
    outlook.scale = std::max({outlook.scale, 1e-9 * std::abs(outlook.centre), 1e-100});
    outlooks[i] = outlook;
  }
  return outlooks;
}

// The lowest value is followed upwards over a grid. The chance that it lies in an interval is
// shared out in proportion to each run's hazard there, and what is left goes to the best certain
// value.
std::vector<double> ChancesOfLowest(std::span<const Outlook> outlooks) {
  constexpr size_t kGridPoints = 128;
  double top = HUGE_VAL;
  for (const Outlook& one : outlooks) top = std::min(top, one.centre + 20 * one.scale);
  std::vector<double> grid = {top};
  for (const Outlook& one : outlooks) {
    for (const double t : {-20.0, -8.0, -4.0, -2.5, -1.5, -0.75, 0.0, 0.75, 1.5, 3.0}) {
      if (one.centre + t * one.scale < top) grid.push_back(one.centre + t * one.scale);
    }
  }
  std::ranges::sort(grid);

  std::vector<double> chances(outlooks.size()), hazards(outlooks.size()), added(outlooks.size());
  double left = 1;
  const size_t stride = grid.size() / kGridPoints + 1;
  for (size_t at = (grid.size() - 1) % stride; at < grid.size() && left > 1e-9; at += stride) {
    double total = 0;
    for (size_t i = 0; i < outlooks.size(); ++i) {
      if (outlooks[i].scale == 0) continue;
      total += added[i] = std::max(Hazard(outlooks[i], grid[at]) - hazards[i], 0.0);
      hazards[i] += added[i];
    }
    if (total == 0) continue;
    const double here = -left * std::expm1(-total);
    for (size_t i = 0; i < outlooks.size(); ++i) chances[i] += here * added[i] / total;
    left -= here;
  }
  const auto at_top = [&](const Outlook& one) { return one.centre + 20 * one.scale == top; };
  const auto ties = static_cast<double>(std::ranges::count_if(outlooks, at_top));
  for (size_t i = 0; i < outlooks.size(); ++i) {
    if (at_top(outlooks[i])) chances[i] += left / ties;
  }
  return chances;
}

}  // namespace optatlas
