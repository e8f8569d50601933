// The moves, and what each does to the loss model.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/advise/situation.h"

namespace optatlas {

// A "spread" is the standard deviation of a logarithm.
struct Effect {
  double start = 0;  // When it takes effect, as a share of the steps ahead.
  double lr_factor = 1;
  double batch_factor = 1;
  bool cools = false;  // The rate falls linearly to zero at the end.
  // Factors on the clock and on the noise level, beyond those of the rate and the batch.
  double speed = 1;
  double noise = 1;
  // Momentum turns k steps into k^2 / 8, up to this many times k. 0 without momentum.
  double acceleration = 0;
  double contraction = 0;  // What each step takes off the log gap, besides.

  double speed_spread = 0;
  double noise_spread = 0;
  double level_spread = 0;  // Of a lasting shift in the log gap.
};

// What making a change costs by default, as a share of the rest of the run.
inline constexpr double kTroubleOfRestart = 0.1;
inline constexpr double kTroubleOfCode = 0.3;

struct Move {
  std::string name;
  std::string action;  // An instruction, as a clause.
  Effect effect = {};
  // If not, `effect` is only a vague prior for a pilot to correct, and is never shown.
  bool modelled = true;
  double trouble = 0;
  double bytes_per_parameter = 0;  // Of new optimizer state.
  // It is one setting of the optimizer as it is, and can be applied again.
  bool repeatable = false;
  // It lowers the noise only for the weights that the run ends with.
  bool needs_end = false;

  std::string objection = {};  // Why it may not be recommended.
  std::string doubt = {};      // The same, until it is piloted.

  // The settings that it leads to. NaN if they are unchanged or unknown.
  double lr = kNaN;
  double batch = kNaN;
  // For Q4: a setting that it tunes, and the value.
  std::string setting = {};
  double value = kNaN;
};

// The names of the built-in moves.
std::span<const absl::string_view> KnownMoves();

// The moves that apply to the run, the user's own among them.
std::vector<Move> ApplicableMoves(const Situation& situation);

// Multiplies the learning rate and the batch size.
Move Rescale(const Situation& situation, const std::string& name, double lr_factor,
             double batch_factor = 1);

// Cools down from `start`, a share of the steps ahead.
Move Cooldown(const Situation& situation, const std::string& name, double start);

// A move about which nothing is known.
Move Unmodelled(const std::string& name, const std::string& action);

// Of replacing SGD by Adam at kAdamLr. Nothing if the run does not tell.
inline constexpr double kAdamLr = 1e-3;
std::optional<Effect> AdamEffect(const LossModel& model, const Calibration& calibration);

}  // namespace optatlas
