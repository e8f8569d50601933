#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lib/advise/budget.h"
#include "lib/advise/pilots.h"
#include "lib/advise/simulator.h"

namespace optatlas {

// A move with its worth.
struct Appraisal {
  Move move;
  Draws gains;  // Empty if it has no gain to show.
  v1::RankedMove ranked;
  // Nothing but its chance of a gain, or a doubt that a pilot would lift, keeps it from being
  // eligible.
  bool open = false;
};

// Decides what moves are worth and which may be recommended. What it is given must outlive it.
class Appraiser {
 public:
  Appraiser(const Situation& situation, const Response& response, const Budget& budget,
            const PilotFindings& pilots, std::span<const v1::MoveOutcome> outcomes);

  Appraisal Appraise(const Move& move) const;

  // Why no move at all may be recommended yet. Empty if one may.
  std::string GeneralObjection() const;

  // The move that was applied last, while it is still being judged. Null if there is none.
  const v1::MoveOutcome* OnTrial() const;

  // Whether so many of `gains` are positive that a move with them is eligible.
  bool Convincing(std::span<const double> gains) const;

  bool Piloted(const Move& move) const { return pilots_.beliefs.moves.contains(move.name); }

  // It has no doubt that is still waiting for a pilot.
  bool Trusted(const Move& move) const { return move.doubt.empty() || Piloted(move); }

  const Situation& situation() const { return situation_; }
  const Response& response() const { return response_; }
  const Budget& budget() const { return budget_; }
  const Simulator& simulator() const { return simulator_; }
  double confidence() const { return confidence_; }

 private:
  // Why `move` may not be recommended whatever it gains, short of a veto. Empty if it may.
  std::string Objection(const Move& move) const;
  std::string ObjectionFromHistory(const Move& move) const;
  bool PaysOnlyIfRunEndsSoon(const Move& move) const;

  const Situation& situation_;
  const Response& response_;
  const Budget& budget_;
  const PilotFindings& pilots_;
  std::span<const v1::MoveOutcome> outcomes_;
  Simulator simulator_;
  double confidence_;
};

// Eligible moves first, then the others with a gain, each by return on cost; then the rest.
void Rank(std::vector<Appraisal>& appraisals);

// `gain` over a positive `cost`.
v1::Estimate ReturnOn(const v1::Estimate& gain, double cost);

}  // namespace optatlas
