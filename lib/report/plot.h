#pragma once

#include <string>

#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The loss against the step in Braille dots, with labelled axes. Empty below two points.
std::string PlotCurve(const v1::Curve& curve);

}  // namespace optatlas
