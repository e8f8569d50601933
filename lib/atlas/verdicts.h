#pragma once

#include "lib/atlas/geometry.h"
#include "lib/atlas/trajectory.h"
#include "optatlas/v1/theory.pb.h"

namespace optatlas {

// Judges A1 to A14, in order, by the probes that `theory` already has, and names its world.
// A trace is finite, so "contradicted" means that the axiom's inequality failed, or that its
// constant kept sliding with no sign of a limit.
void JudgeAxioms(const RunView& run, v1::CeilingLabel ceiling, const Trajectory& path,
                 const Geometry& geometry, v1::Theory& theory);

// The axioms by number.
enum AxiomNumber : int {
  kConvex = 1,
  kSmooth,
  kStronglyConvex,
  kPl,
  kErrorBound,
  kLipschitz,
  kBoundedVariance,
  kComposite,
  kQuadraticGrowth,
  kHeavyTails,
  kRelativelySmooth,
  kStrongGrowth,
  kScaleInvariant,
  kLipschitzHessian,
};

// For a theory whose axioms have been judged.
inline bool Supports(const v1::Theory& theory, AxiomNumber axiom) {
  return theory.axioms(axiom - 1).verdict() == v1::VERDICT_SUPPORTED;
}
inline bool Contradicts(const v1::Theory& theory, AxiomNumber axiom) {
  return theory.axioms(axiom - 1).verdict() == v1::VERDICT_CONTRADICTED;
}

}  // namespace optatlas
