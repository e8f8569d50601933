#pragma once

#include <string>

#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The part of the text report on the probes and theorems. May be empty.
std::string TheoryText(const v1::Report& report);

}  // namespace optatlas
