// The best settings of the optimizer as it is.
#pragma once

#include <vector>

#include "lib/advise/ranking.h"

namespace optatlas {

// Adds "lr_set" at the best rate and "cooldown_later" from the best step, where they are expected
// to gain, and drops the plain moves that they make redundant.
void AddTunedMoves(const Appraiser& appraiser, std::vector<Move>& moves);

// Lists the values to type that `appraisals` hold.
void ListTuning(std::span<const Appraisal> appraisals, v1::Guidance& guidance);

}  // namespace optatlas
