// Moves for solvers with exact gradients, whose gains follow from convergence theorems.
#pragma once

#include <vector>

#include "lib/advise/moves.h"

namespace optatlas {

// Adds those that cross the run's binding ceiling.
void AddSolverMoves(const Situation& situation, std::vector<Move>& moves);

// Acceleration as it acts once a nonsmooth loss has been smoothed.
Move AccelerationAfterSmoothing(const Situation& situation);

}  // namespace optatlas
