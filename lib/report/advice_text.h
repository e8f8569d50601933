#pragma once

#include <string>

#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The part of the text report on the forecast and the moves. May be empty.
std::string AdviceText(const v1::Report& report);

}  // namespace optatlas
