// Where a run stands, whether or not it sits on a template.
#pragma once

#include <cstdint>

#include "lib/diagnose/regime.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/diagnosis.pb.h"

namespace optatlas::diagnosis {

// Everything but the removable noise. The run has a usable loss.
v1::Progress AssessProgress(const RunView& run, const Regime& regime, const v1::Ceiling& ceiling,
                            uint64_t seed);

}  // namespace optatlas::diagnosis
