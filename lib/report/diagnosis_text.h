#pragma once

#include <string>

#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The part of the text report on the evidence for the ceiling and the phase. May be empty.
std::string DiagnosisText(const v1::Report& report);

}  // namespace optatlas
