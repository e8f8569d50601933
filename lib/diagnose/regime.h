// The part of a run on which rate templates may be fitted.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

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
  Block last;             // The last block of the run, even if rounding hides its progress.
  int64_t run_start = 0;  // The first step that was logged.
  std::optional<RegimeChange> change;  // What began it, unless that was the start of the run.
  // Set if the loss has stopped moving at the precision with which it is logged.
  std::optional<int64_t> rounding_step;
  double quantum = 0;  // See texture.h.
  double scatter = 0;
  // The descent sometimes speeds up. On a convex function that takes momentum or noise: plain
  // and proximal gradient descent gain no more in one step than in the one before.
  bool ripples = false;

  bool Trimmed() const { return blocks.empty() || blocks.back().last_step < last.last_step; }

  // The blocks from `step` on. Empty if that would straddle the change.
  std::span<const Block> Since(double step) const;
  // Likewise, those in the last `share` of the steps that the run has logged.
  std::span<const Block> Last(double share) const;
};

// The run has a usable loss, and outlives the result.
Regime FindRegime(const RunView& run);

// Plain gradient descent gains `descent_ratio` times lr |g|^2 a step, and gradients keep their
// digits long after the loss has lost its own. This is `regime`, which is trimmed, with its loss
// rebuilt in that way in `storage`, or unchanged if the result contradicts the log.
Regime RebuildFromGradients(const RunView& run, Regime regime, double descent_ratio,
                            std::vector<Block>& storage);

}  // namespace optatlas::diagnosis
