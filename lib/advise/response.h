// How the loss answers to a move, given values for what the loss model leaves uncertain.
#pragma once

#include <span>
#include <vector>

#include "lib/advise/moves.h"

namespace optatlas {

// The uncertain quantities, each in standard deviations of its prior. The first kShared belong to
// the run, and the others to one move.
enum Unknown : uint8_t { kSlope, kOdds, kShape, kDelay, kSpeed, kNoise, kLevel, kUnknowns };
inline constexpr int kShared = kSpeed;
using Unknowns = std::array<double, kUnknowns>;

// Legs of equal length from a position, as the run would take them if it were left alone.
struct Course {
  Position origin;
  double leg_steps = 0;
  std::vector<double> lr;
};

// Where a course has led. What the move itself drives is kept apart, for its unknowns to scale.
struct Waypoint {
  double clock = 0;
  double moved_clock = 0;
  double noise = 0;
  double moved_noise = 0;
  double peak_level = 0;  // The highest noise level that the move has driven towards.
  double contraction = 0;
};

struct Route {
  std::vector<Waypoint> waypoints;  // One after each leg.
  double speed_spread = 0;
  double noise_spread = 0;
  double level_spread = 0;
};

class Response {
 public:
  Response(const LossModel& model, const Calibration& calibration);

  // The run's own parameters under some unknowns.
  struct Run {
    double slope = 0;
    double shape = 0;
    double odds = 0;
    double noise_now = 0;
    double slow_share = 0;  // Of a change in noise, which a short pilot hardly sees.
  };
  // The factors that a move's unknowns put on a route.
  struct Factors {
    double speed = 1;
    double noise = 1;
    double level = 0;
  };

  Run RunUnder(const Unknowns& unknowns) const;
  static Factors FactorsUnder(const Route& route, const Unknowns& unknowns);

  Route RouteOf(const Course& course, std::span<const Effect> effects) const;

  // The log gap at a waypoint minus the log gap now.
  double Change(const Run& run, const Factors& factors, const Waypoint& waypoint) const;
  // The part of the log gap there that is noise.
  double NoiseAt(const Run& run, const Factors& factors, const Waypoint& waypoint) const;
  // What a pilot shows: the log gap at `with` minus that at `without`. Part of the change in noise
  // and most of the damage are still to come, so little harm in a pilot does not clear a move.
  double Shown(const Run& run, const Factors& factors, const Waypoint& with,
               const Waypoint& without) const;

  double odds_spread() const { return odds_spread_; }

 private:
  double Level(const PerLag& noise) const;
  double Damage(const Run& run, const Factors& factors, const Waypoint& waypoint,
                double accrued) const;

  const LossModel& model_;
  double damage_;
  Gaussian log_slope_;
  Gaussian shape_;
  double odds_spread_ = 0;
  double noise_strength_ = 1;
  PerLag lag_shares_{};
};

}  // namespace optatlas
