#pragma once

#include <string>

#include "optatlas/v1/compare.pb.h"

namespace optatlas {

// The summary, then a table with a row for each run.
std::string ComparisonText(const v1::Comparison& comparison);

}  // namespace optatlas
