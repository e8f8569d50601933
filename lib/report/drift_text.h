#pragma once

#include <string>

#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The part of the text report on the events, changes and rollback. May be empty.
std::string DriftText(const v1::Report& report);

}  // namespace optatlas
