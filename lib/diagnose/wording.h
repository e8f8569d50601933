// The sentences of a diagnosis.
#pragma once

#include <string>

#include "lib/diagnose/regime.h"
#include "lib/diagnose/templates.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/diagnosis.pb.h"

namespace optatlas::diagnosis {

// Clauses that can open the summary. The ceiling is a linear rate or a power law.
std::string CeilingClause(const v1::Ceiling& ceiling);
std::string OverfittingClause(const v1::Overfitting& overfitting);

// What can follow "the": "spike", "growth in variance".
std::string IncidentName(v1::EventKind kind);

// Why the ceiling has its label or, with none, why not and what would give one.
std::string Reason(const RunView& run, const Regime& regime, const Clues& clues,
                   const v1::Ceiling& ceiling, v1::Phase phase);

// Whether and when the ceiling's target is reached.
std::string TargetText(const v1::Ceiling& ceiling);

}  // namespace optatlas::diagnosis
