#pragma once

#include "lib/advise/ranking.h"

namespace optatlas {

// Lists the best pairs of moves that gain more than either does alone.
void ListPlans(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
               v1::Guidance& guidance);

}  // namespace optatlas
