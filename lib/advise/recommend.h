// The one thing to do, in words.
#pragma once

#include <optional>

#include "lib/advise/ranking.h"

namespace optatlas {

// Whether `move` is on the caller's list of moves, or there is no list.
bool Listed(const v1::ReportOptions& options, absl::string_view move);

// Whether that list and the run's vetoes let `move` be recommended.
bool Allowed(const RunView& run, const v1::ReportOptions& options, absl::string_view move);

// For a run that has diverged, or that the loss model cannot be fitted to.
v1::Recommendation RecommendWithoutModel(const RunView& run, const v1::ReportOptions& options,
                                         const v1::Report& report, bool finished);

// Stopping, which gives up what is left to gain and saves its cost. It is eligible only once the
// target is reached or the run has converged.
v1::RankedMove AppraiseStop(const Appraiser& appraiser);

// The best of the ranked `appraisals`, or why there is none.
v1::Recommendation Recommend(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
                             const v1::Guidance& guidance);

// "a final loss 0.03 lower (0.01 to 0.05)".
std::string GainText(v1::Score score, const v1::Estimate& gain);

}  // namespace optatlas
