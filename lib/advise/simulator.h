// The score after a move, over seeded draws of all that is uncertain.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "lib/advise/response.h"

namespace optatlas {

// One value for each draw. A draw means the same run under every move, so differences are paired.
using Draws = std::vector<double>;
inline constexpr size_t kDraws = 200;

// Standard normal, with a mean of exactly 0 and a variance of exactly 1. They depend only on the
// arguments, so a move's figures do not depend on which others are ranked.
Draws NormalDraws(uint64_t seed, absl::string_view name, int stream);

// What pilots have made of the unknowns. Whatever is absent keeps its prior.
struct Beliefs {
  std::vector<Draws> shared;                        // kShared of them, or none.
  std::map<std::string, std::vector<Draws>> moves;  // The others, for each piloted move.
};

// `legs` legs over the first `share` of the steps that a move acts on.
Course CourseAhead(const Situation& situation, size_t legs, double share = 1);

class Simulator {
 public:
  // `situation` and `response` must outlive it.
  Simulator(const Situation& situation, const Response& response, Beliefs beliefs);

  // The score under the run's own plan minus that after `first`, and then `second` if it is given.
  Draws Gains(const Move& first, const Move* second = nullptr) const;

  // The same for one draw at the centre of the others, at a small share of the cost.
  double CentralGain(const Move& first, const Move* second = nullptr) const;

  // What a pilot of `move` would show at the end of `course`, on the log gap.
  Draws Contrasts(const Course& course, const Move& move) const;

  // What the score would gain if the run had `share` more steps, at its present rate.
  double GainOfMoreSteps(double share) const;

  // Under the run's own plan: the median score, and the fall of the loss from now to the end.
  double Baseline() const;
  Draws RemainingFall() const;

  // The score that is used. A finished run has only a final loss.
  v1::Score score() const { return score_; }

 private:
  Route RouteOf(const Move& first, const Move* second) const;
  std::vector<Unknowns> UnknownsOf(const Move& move) const;
  // `luck` shifts the log gap throughout.
  double Score(const Response::Run& run, const Response::Factors& factors, const Route& route,
               double luck) const;

  const Situation& situation_;
  const Response& response_;
  Beliefs beliefs_;
  v1::Score score_;
  Course course_;
  Route plan_;
  double log_gap_ = 0;
  std::vector<Response::Run> runs_;
  Response::Run central_;
  Draws baseline_;
};

// The median and the 90% interval.
v1::Estimate Summarise(std::span<const double> draws);

// The share of `gains` that are positive.
double ChanceOfGain(std::span<const double> gains);

}  // namespace optatlas
