// What moves cost, and which are forbidden.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "lib/advise/moves.h"

namespace optatlas {

// Names the offending field of the cost model or the constraints.
absl::Status ValidateBudget(const v1::RunSettings& settings);

// The veto that `settings` put on a move by its name, if any.
std::optional<v1::Veto> VetoByName(const v1::RunSettings& settings, absl::string_view move);

class Budget {
 public:
  // Fails if the unit needs a figure that is neither given nor logged. `situation` must outlive it.
  static absl::StatusOr<Budget> Of(const Situation& situation);

  v1::CostUnit unit() const { return unit_; }

  // Of the rest of the run after `move`, and then `second` if it is given. Positive.
  double Cost(const Move& move, const Move* second = nullptr) const;
  // Of a pilot that is `share` as long as the rest of the run.
  double PilotCost(const Move& move, double share) const;

  // The first constraint that it would break, with a pilot of `pilot_share` if that is not 0.
  std::optional<v1::Veto> VetoOf(const Move& move, const Move* second = nullptr,
                                 double pilot_share = 0) const;

 private:
  explicit Budget(const Situation& situation) : situation_(situation) {}

  double WorkCost(const Move& move) const;
  double MemoryAfter(double batch_factor, double bytes_per_parameter) const;

  const Situation& situation_;
  v1::CostUnit unit_ = v1::COST_STEPS;
  double per_step_ = 1;
  double seconds_per_step_ = kNaN;
};

}  // namespace optatlas
