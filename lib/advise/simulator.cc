#include "lib/advise/simulator.h"

#include <algorithm>
#include <cmath>

#include "lib/stats/random.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

constexpr size_t kLegs = 64;
// Scores that depend on the whole path look at it after every so many legs.
constexpr size_t kLegsPerLook = 8;
// However well a pilot is measured, the speed that it shows may not last to the horizon.
// This share of its prior spread remains.
constexpr double kCarryShare = 0.4;
constexpr int kLuck = kUnknowns;  // The stream of draws after those of the unknowns.

// The finished run's own rates, against the steps from its start.
LrCurve PastCurve(const LossModel& model) {
  LrCurve curve;
  double steps = 0;
  for (const Leg& leg : model.history()) curve.Add(steps += std::max(leg.steps, 1e-3), leg.lr);
  return curve;
}

}  // namespace

Draws NormalDraws(uint64_t seed, absl::string_view name, int stream) {
  for (const char letter : name) seed = Random(seed + static_cast<unsigned char>(letter)).Next();
  Random random(Random(seed + stream).Next());
  Draws draws(kDraws);
  double squares = 0;
  for (size_t i = 0; i < kDraws; i += 2) {
    draws[i] = random.Normal();
    draws[i + 1] = -draws[i];
    squares += 2 * draws[i] * draws[i];
  }
  const double scale = std::sqrt(kDraws / squares);
  for (double& draw : draws) draw *= scale;
  return draws;
}

Course CourseAhead(const Situation& situation, size_t legs, double share) {
  const bool next_run = situation.plan.finished;
  const LrCurve past = next_run ? PastCurve(situation.model) : LrCurve();
  const LrCurve& curve = next_run ? past : situation.plan.curve;
  const double steps = next_run ? past.steps.back() : static_cast<double>(situation.plan.horizon);
  Course course{.origin = next_run ? Position() : situation.model.now(),
                .leg_steps = share * steps / static_cast<double>(legs),
                .lr = {}};
  for (size_t i = 0; i < legs; ++i) {
    course.lr.push_back(curve.At((static_cast<double>(i) + 0.5) * course.leg_steps));
  }
  return course;
}

Simulator::Simulator(const Situation& situation, const Response& response, Beliefs beliefs)
    : situation_(situation),
      response_(response),
      beliefs_(std::move(beliefs)),
      score_(situation.plan.finished ? v1::SCORE_FINAL_LOSS : situation.options.advice().score()),
      course_(CourseAhead(situation, kLegs)),
      plan_(response.RouteOf(course_, {})),
      log_gap_(situation.model.fit().LogGap(situation.model.now()).mean) {
  for (int k = static_cast<int>(beliefs_.shared.size()); k < kShared; ++k) {
    beliefs_.shared.push_back(NormalDraws(situation.options.seed(), "", k));
  }
  Unknowns unknowns{};
  for (size_t d = 0; d < kDraws; ++d) {
    for (int k = 0; k < kShared; ++k) unknowns[k] = beliefs_.shared[k][d];
    runs_.push_back(response.RunUnder(unknowns));
    baseline_.push_back(Score(runs_.back(), {}, plan_, 0));
  }
  for (int k = 0; k < kShared; ++k) unknowns[k] = Mean(beliefs_.shared[k]);
  central_ = response.RunUnder(unknowns);
}

Route Simulator::RouteOf(const Move& first, const Move* second) const {
  std::vector<Effect> effects = {first.effect};
  if (second != nullptr) effects.push_back(second->effect);
  return response_.RouteOf(course_, effects);
}

std::vector<Unknowns> Simulator::UnknownsOf(const Move& move) const {
  std::vector<Unknowns> unknowns(kDraws);
  const auto piloted = beliefs_.moves.find(move.name);
  for (int k = kShared; k < kUnknowns; ++k) {
    if (k == kLevel && move.effect.level_spread == 0) continue;
    const Draws draws = piloted != beliefs_.moves.end()
                            ? piloted->second[k - kShared]
                            : NormalDraws(situation_.options.seed(), move.name, k);
    for (size_t d = 0; d < kDraws; ++d) unknowns[d][k] = draws[d];
  }
  return unknowns;
}

double Simulator::Score(const Response::Run& run, const Response::Factors& factors,
                        const Route& route, double luck) const {
  const auto log_gap_after = [&](size_t legs) {
    return log_gap_ + luck + response_.Change(run, factors, route.waypoints[legs - 1]);
  };
  if (score_ == v1::SCORE_FINAL_LOSS) return GapOf(log_gap_after(kLegs));

  // Between two looks the log gap is taken to be linear.
  const double steps = kLegsPerLook * course_.leg_steps;
  const double room = situation_.options.target() - situation_.model.base();
  const double target = room > 0 ? std::log(room) : -HUGE_VAL;
  double sum = 0, before = log_gap_;
  for (size_t legs = kLegsPerLook; legs <= kLegs; legs += kLegsPerLook) {
    const double after = log_gap_after(legs);
    const double fall = before - after;
    if (score_ == v1::SCORE_AREA) {
      sum += steps * (std::abs(fall) < 1e-6 ? GapOf(after) : (GapOf(before) - GapOf(after)) / fall);
    } else if (before <= target) {
      break;
    } else {
      sum += steps * (after <= target ? (before - target) / fall : 1);
    }
    before = after;
  }
  return sum;
}

Draws Simulator::Gains(const Move& first, const Move* second) const {
  const Route route = RouteOf(first, second);
  const std::vector<Unknowns> unknowns = UnknownsOf(first);
  // Two continuations of a run end apart by a share of their noise. Large models average over
  // more directions, and so does a score that is a sum.
  const LossModel& model = situation_.model;
  const bool averaged = model.floor().source == v1::SOURCE_PRIOR || score_ == v1::SCORE_AREA;
  const double luck = situation_.calibration.luck / (averaged ? 3 : 1);
  const bool piloted = beliefs_.moves.contains(first.name);
  Draws gains = NormalDraws(situation_.options.seed(), first.name, kLuck);
  for (size_t d = 0; d < kDraws; ++d) {
    Response::Factors factors = Response::FactorsUnder(route, unknowns[d]);
    if (piloted) factors.speed *= std::exp(-kCarryShare * route.speed_spread * gains[d]);
    const double noise = response_.NoiseAt(runs_[d], factors, route.waypoints.back()) +
                         response_.NoiseAt(runs_[d], {}, plan_.waypoints.back());
    const double deviation = std::hypot(luck * std::min(noise, 1.0), model.least_error() / 2);
    gains[d] = baseline_[d] - Score(runs_[d], factors, route, gains[d] * deviation);
  }
  return gains;
}

double Simulator::CentralGain(const Move& first, const Move* second) const {
  Unknowns unknowns{};
  if (const auto piloted = beliefs_.moves.find(first.name); piloted != beliefs_.moves.end()) {
    for (int k = kShared; k < kUnknowns; ++k) unknowns[k] = Mean(piloted->second[k - kShared]);
  }
  const Route route = RouteOf(first, second);
  return Score(central_, {}, plan_, 0) -
         Score(central_, Response::FactorsUnder(route, unknowns), route, 0);
}

Draws Simulator::Contrasts(const Course& course, const Move& move) const {
  const Waypoint without = response_.RouteOf(course, {}).waypoints.back();
  const Route route = response_.RouteOf(course, {&move.effect, 1});
  const std::vector<Unknowns> unknowns = UnknownsOf(move);
  Draws contrasts(kDraws);
  for (size_t d = 0; d < kDraws; ++d) {
    contrasts[d] = response_.Shown(runs_[d], Response::FactorsUnder(route, unknowns[d]),
                                   route.waypoints.back(), without);
  }
  return contrasts;
}

double Simulator::GainOfMoreSteps(double share) const {
  return CentralGain({.name = "", .action = "", .effect = {.speed = 1 + share}});
}

double Simulator::Baseline() const {
  return Median(baseline_) + (score_ == v1::SCORE_FINAL_LOSS ? situation_.model.base() : 0);
}

Draws Simulator::RemainingFall() const {
  Draws falls;
  for (const Response::Run& run : runs_) {
    falls.push_back(GapOf(log_gap_) -
                    GapOf(log_gap_ + response_.Change(run, {}, plan_.waypoints.back())));
  }
  return falls;
}

v1::Estimate Summarise(std::span<const double> draws) {
  Draws sorted(draws.begin(), draws.end());
  std::sort(sorted.begin(), sorted.end());
  // Order statistics, so that the interval is above zero just when the chance of a gain is 95%.
  const size_t tail = sorted.size() / 20, middle = sorted.size() / 2;
  return EstimateOf((sorted[middle - 1] + sorted[middle]) / 2, sorted[tail],
                    sorted[sorted.size() - 1 - tail]);
}

double ChanceOfGain(std::span<const double> gains) {
  const auto positive = std::count_if(gains.begin(), gains.end(), [](double g) { return g > 0; });
  return static_cast<double>(positive) / static_cast<double>(gains.size());
}

}  // namespace optatlas
