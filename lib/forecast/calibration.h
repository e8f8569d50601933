#pragma once

namespace optatlas {

// The constants that theory leaves open and that were fitted on branched training runs, whole
// model families being left out in turn. docs/advice.md has the method. A "spread" is the standard
// deviation of a logarithm.
struct Calibration {
  // The noise floor over lr * variance / 4, which is exact for a quadratic.
  double floor_scale = 1.07;
  // How much of the true gradient that buys no descent counts as noise. It is oscillation across
  // a sharp valley, which a smaller step also removes.
  double oscillation_share = 0.28;
  // Adam's effective step over that of momentum SGD with updates of the same size.
  double adam_step_scale = 0.77;
  // The variance of the batch gradient over that of the batch loss, where only the loss is logged.
  double variance_per_scatter = 80;

  double measured_floor_spread = 0.5;
  double inferred_floor_spread = 0.8;
  // Where the floor comes from the run itself, its lags over those of large public runs.
  double lag_scale = 0.25;

  // The floor grows in proportion to the rate only far from instability. Beyond that a run takes
  // damage, this many times the square of the added noise, which no later decay undoes.
  double damage = 5.5;

  // The usual slope of log loss against log time, towards which a noisy estimate is drawn.
  double usual_slope = 0.2;
  double usual_slope_spread = 0.52;

  // Adam at 1e-3 over SGD at the same noise level: its speed, and its noise.
  double adam_speed = 1.64;
  double adam_noise = 0.79;
  // Where the gradient variance is inferred, Adam's step over what the inference gives.
  double inferred_adam_scale = 1.87;

  // How far a change of rate by a factor e departs from the model, in speed and in noise.
  double response_spread = 0.3;
  // The luck of one continuation, as a share of its noise floor.
  double luck = 0.25;
  // How far the model may miss what a pilot shows, as a share of the pilot's effect.
  double pilot_misfit = 0.24;
};

}  // namespace optatlas
