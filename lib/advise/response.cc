#include "lib/advise/response.h"

#include <algorithm>
#include <cmath>

namespace optatlas {
namespace {

// The slope ahead differs from today's by about this share, and the shape by this much.
constexpr double kSlopeError = 0.25;
constexpr double kShapeError = 0.25;
// Today's slope is compared with that at this share of the clock.
constexpr double kEarlier = 0.6;
// Noise along flat directions settles with this lag, as a share of the clock: the longest lag of
// public runs. Its share of all noise may be nearly anything, so its log odds have a wide spread.
constexpr double kSlowLag = 0.08;
constexpr double kSlowShareSpread = 1.5;

// Progress is positive, but a noisy run's fitted slope need not be. This is the posterior of its
// logarithm, under a Student's t prior about the usual slope.
Gaussian LogSlope(Gaussian fitted, const Calibration& calibration) {
  constexpr int kGrid = 140;
  double total = 0, sum = 0, squares = 0;
  for (int i = 0; i < kGrid; ++i) {
    const double log_slope = -14 + 0.15 * i;
    const double slope = std::exp(log_slope);
    const double deviation = std::hypot(fitted.deviation, kSlopeError * slope);
    const double unusual =
        (log_slope - std::log(calibration.usual_slope)) / calibration.usual_slope_spread;
    const double weight =
        std::exp(-std::pow((std::max(fitted.mean, 0.0) - slope) / deviation, 2) / 2) / deviation *
        std::pow(1 + unusual * unusual / 4, -2.5);
    total += weight;
    sum += weight * log_slope;
    squares += weight * log_slope * log_slope;
  }
  if (!(total > 0)) return {std::log(calibration.usual_slope), calibration.usual_slope_spread};
  const double mean = sum / total;
  return {mean, std::sqrt(std::fmax(squares / total - mean * mean, kSlopeError * kSlopeError))};
}

// The fit has one shape for the whole run, and bends its slope to follow the rest. A loss that
// drops and then levels off loses its slope far faster than that shape says. The slope goes as
// clock^-shape, so its recent fall, taken a standard deviation low, gives a second shape. Where
// that is the higher, the truth is taken to lie between the two.
Gaussian ShapeAhead(const LossModel& model, double log_slope) {
  const Gaussian earlier = model.fit().Slope(kEarlier * model.now().clock);
  const double recent =
      (log_slope - std::log(earlier.mean - earlier.deviation)) / std::log(kEarlier);
  const double excess = std::fmax(recent - model.fit().shape(), 0);
  return {model.fit().shape() + excess / 2, std::hypot(kShapeError, excess / 4)};
}

// The steps of plain descent that `steps` with momentum are worth.
double Accelerated(double steps, double lr_factor, double most) {
  return std::max(steps, std::min(steps * steps / 8, most * steps)) * lr_factor;
}

}  // namespace

Response::Response(const LossModel& model, const Calibration& calibration)
    : model_(model), damage_(calibration.damage), odds_spread_(model.OddsSpread()) {
  const Gaussian slope = model.fit().Slope(model.now().clock);
  if (model.from_ceiling()) {
    log_slope_ = {std::log(slope.mean),
                  std::hypot(std::min(slope.deviation / slope.mean, 1.0), kSlopeError / 2)};
    shape_ = {model.fit().shape(), 0};
  } else {
    log_slope_ = LogSlope(slope, calibration);
    shape_ = ShapeAhead(model, log_slope_.mean);
  }
  lag_shares_ = model.fit().NoiseWeights();
  double total = 0;
  for (double& share : lag_shares_) total += share = std::clamp(share, 0.1, 10.0);
  for (double& share : lag_shares_) share /= total;
  noise_strength_ = total / kLags;
}

double Response::Level(const PerLag& noise) const {
  double level = 0;
  for (size_t j = 0; j < kLags; ++j) level += lag_shares_[j] * noise[j];
  return level;
}

Response::Run Response::RunUnder(const Unknowns& unknowns) const {
  const double odds = model_.odds() * std::exp(odds_spread_ * unknowns[kOdds]);
  return {.slope = std::exp(log_slope_.mean + log_slope_.deviation * unknowns[kSlope]),
          .shape = std::max(shape_.mean + shape_.deviation * unknowns[kShape], -1.0),
          .odds = odds,
          .noise_now = noise_strength_ * std::log1p(odds * Level(model_.now().noise)),
          .slow_share = 1 / (1 + std::exp(-kSlowShareSpread * unknowns[kDelay]))};
}

Response::Factors Response::FactorsUnder(const Route& route, const Unknowns& unknowns) {
  return {.speed = std::exp(route.speed_spread * unknowns[kSpeed]),
          .noise = std::exp(route.noise_spread * unknowns[kNoise]),
          .level = route.level_spread * unknowns[kLevel]};
}

Route Response::RouteOf(const Course& course, std::span<const Effect> effects) const {
  const Dynamics& dynamics = model_.dynamics();
  Route route;
  for (const Effect& effect : effects) {
    route.speed_spread = std::hypot(route.speed_spread, effect.speed_spread);
    route.noise_spread = std::hypot(route.noise_spread, effect.noise_spread);
    route.level_spread = std::hypot(route.level_spread, effect.level_spread);
  }
  const auto legs = static_cast<double>(course.lr.size());
  Position before = course.origin, moved;
  Waypoint waypoint;
  for (size_t i = 0; i < course.lr.size(); ++i) {
    const double share = (static_cast<double>(i) + 0.5) / legs;
    double lr = course.lr[i], factor = 1, speed = 1, noise = 1;
    bool moving = false;
    for (const Effect& effect : effects) {
      if (share < effect.start) continue;
      moving = true;
      if (effect.cools) {
        lr = course.lr[static_cast<size_t>(effect.start * legs)] * (1 - share) / (1 - effect.start);
      }
      if (effect.acceleration > 0) {
        const double steps = static_cast<double>(i) * course.leg_steps;
        speed *= (Accelerated(steps + course.leg_steps, effect.lr_factor, effect.acceleration) -
                  Accelerated(steps, effect.lr_factor, effect.acceleration)) /
                 course.leg_steps;
      } else {
        factor *= effect.lr_factor * model_.traits().RateOfBatch(effect.batch_factor);
      }
      speed *= effect.speed;
      noise *= effect.noise;
      waypoint.contraction += effect.contraction * course.leg_steps;
    }
    const double ticks = course.leg_steps * speed * dynamics.Speed(factor * lr);
    const double level = noise * dynamics.Noise(factor * lr);
    before = dynamics.Advance(before, ticks, moving ? 0 : level);
    if (moving) {
      moved = dynamics.Advance(moved, ticks, level);
      waypoint.peak_level = std::max(waypoint.peak_level, level);
    }
    waypoint.clock = before.clock - moved.clock;
    waypoint.moved_clock = moved.clock;
    waypoint.noise = Level(before.noise);
    waypoint.moved_noise = Level(moved.noise);
    route.waypoints.push_back(waypoint);
  }
  return route;
}

double Response::NoiseAt(const Run& run, const Factors& factors, const Waypoint& waypoint) const {
  return noise_strength_ *
         std::log1p(run.odds * (waypoint.noise + factors.noise * waypoint.moved_noise));
}

double Response::Damage(const Run& run, const Factors& factors, const Waypoint& waypoint,
                        double accrued) const {
  // The run has been stable at the reference rate, whose level is 1.
  if (waypoint.peak_level <= 1) return 0;
  const double added = run.odds * factors.noise * (waypoint.peak_level - 1);
  return std::log1p(accrued * damage_ * added * added);
}

double Response::Change(const Run& run, const Factors& factors, const Waypoint& waypoint) const {
  const double clock = waypoint.clock + factors.speed * waypoint.moved_clock;
  return run.slope * Decline(clock / model_.now().clock, run.shape) +
         NoiseAt(run, factors, waypoint) - run.noise_now + factors.level -
         factors.speed * waypoint.contraction + Damage(run, factors, waypoint, 1);
}

double Response::Shown(const Run& run, const Factors& factors, const Waypoint& with,
                       const Waypoint& without) const {
  // Damage accrues evenly, over as much clock again as the run has had.
  const double elapsed = with.moved_clock / model_.now().clock;
  const double damage_to_come =
      Damage(run, factors, with, 1) - Damage(run, factors, with, std::min(elapsed, 1.0));
  const double noise_to_come = run.slow_share * std::exp(-elapsed / kSlowLag) *
                               (NoiseAt(run, factors, with) - NoiseAt(run, {}, without));
  return Change(run, factors, with) - Change(run, {}, without) - damage_to_come - noise_to_come;
}

}  // namespace optatlas
