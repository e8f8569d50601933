// The best settings of the optimizer as it is.
#pragma once

#include <vector>

#include "lib/advise/ranking.h"

namespace optatlas {

// "lr_set" at the best rate and "cooldown_later" from the best step, where they are expected to
// gain and break no constraint.
std::vector<Move> TunedMoves(const Appraiser& appraiser);

// Lists the values to type that `appraisals` hold.
void ListTuning(std::span<const Appraisal> appraisals, v1::Guidance& guidance);

}  // namespace optatlas
