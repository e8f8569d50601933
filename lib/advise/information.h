#pragma once

#include "lib/advise/ranking.h"

namespace optatlas {

// Lists what a pilot of each move that could be taken is worth, and names the one to run.
// `appraisals` are ranked.
void ValuePilots(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
                 v1::Guidance& guidance);

}  // namespace optatlas
