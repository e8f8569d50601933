// The part of a run on which rate templates may be fitted.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "lib/trace/run_view.h"

namespace optatlas::diagnosis {

struct RegimeChange {
  int64_t step = 0;  // The first of the new regime.
  std::string what;  // A clause: "the learning rate changed".
};

// The latest stretch of a run with one set of settings and one behaviour.
struct Regime {
  // Without the last points, if rounding hides their progress. Part of the run's snapshot.
  std::span<const Block> blocks;
  int64_t run_start = 0;               // The first step that was logged.
  std::optional<RegimeChange> change;  // What began it, unless that was the start of the run.
  // Set if the loss has stopped moving at the precision with which it is logged.
  std::optional<int64_t> rounding_step;
  double quantum = 0;  // See texture.h.
  double scatter = 0;
  // The descent sometimes speeds up. On a convex function that takes momentum or noise: plain
  // and proximal gradient descent gain no more in one step than in the one before.
  bool ripples = false;

  // The blocks from `step` on. Empty if that would straddle the change.
  std::span<const Block> Since(double step) const;
  // Likewise, those in the last `share` of the steps that the run has logged.
  std::span<const Block> Last(double share) const;
};

// The run has a usable loss, and outlives the result.
Regime FindRegime(const RunView& run);

}  // namespace optatlas::diagnosis
