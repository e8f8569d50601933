// What the probes advise. Both functions take a theory whose axioms have been judged.
#pragma once

#include "lib/atlas/geometry.h"
#include "lib/atlas/trajectory.h"
#include "optatlas/v1/theory.pb.h"

namespace optatlas {

// Sets the theory's step, where one can be advised. A trajectory bounds L only from below, so the
// step exceeds today's only on a supplied L or a measured sharpness.
void AdviseStepSize(const RunView& run, const Trajectory& path, const Geometry& geometry,
                    v1::Theory& theory);

// Sets the remedies that apply. Call it after AdviseStepSize.
void FindRemedies(const RunView& run, const Trajectory& path, const Geometry& geometry,
                  v1::Theory& theory);

}  // namespace optatlas
