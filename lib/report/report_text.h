#pragma once

#include <string>

#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The report for a terminal: the summary on the first line, a plot of the loss, the evidence.
std::string ReportText(const v1::Report& report);

}  // namespace optatlas
