// Whether the moves that were applied did what they should.
#pragma once

#include <optional>
#include <vector>

#include "lib/forecast/calibration.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/advice.pb.h"

namespace optatlas {

struct Review {
  std::vector<v1::MoveOutcome> outcomes;  // Oldest first.
  // Set while the latest move has done harm and is still in force.
  std::optional<v1::Recommendation> undo;
};

// Compares the run after each of its latest moves with the forecast from before it. The forecast
// is made afresh from the points up to the move, so nothing has to be remembered.
Review ReviewMoves(const RunView& run, bool finished, const Calibration& calibration);

}  // namespace optatlas
