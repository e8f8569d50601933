// The probes of the deep-learning layer: the noise, and how the step size meets the curvature.
#pragma once

#include "lib/atlas/trajectory.h"
#include "optatlas/v1/theory.pb.h"

namespace optatlas {

// Fills in the tail index, strong growth and the edge of stability, with the findings that follow
// from them: `heavy_tails`, `interpolation` and `at_edge_of_stability`.
void ProbeDynamics(const RunView& run, v1::CeilingLabel ceiling, const Trajectory& path,
                   v1::Theory& theory);

// The measured sharpness that a step must respect. NaN if none was logged of late.
double RecentSharpness(const RunView& run);

// On a scale-invariant loss each gradient is orthogonal to the parameters, so plain steps add
// exactly |update|^2 to |x|^2 (T44). Returns what they added as a share of that, or NaN.
double NormGrowthShare(const RunView& run, const Trajectory& path);

// Fills in the effective step size, for a run that is known to be scale-invariant.
void ProbeEffectiveLr(const RunView& run, const Trajectory& path, v1::Probes& probes);

}  // namespace optatlas
