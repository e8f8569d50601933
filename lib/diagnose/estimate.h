// Building and printing values with intervals.
#pragma once

#include <span>
#include <string>

#include "lib/trace/block.h"
#include "optatlas/v1/diagnosis.pb.h"

namespace optatlas::diagnosis {

// `blocks` is not empty.
v1::Window WindowOf(std::span<const Block> blocks);

// From a standard error.
v1::Estimate NormalEstimate(double value, double error);

// From bootstrap resamples, none of them NaN. The interval is widened to hold `value`.
v1::Estimate BootstrapEstimate(double value, std::span<const double> resamples);

// A loss with enough digits to show a change of `resolution`.
std::string LossText(double loss, double resolution);

// "0.52 (0.48 to 0.57)", with enough digits to tell the ends apart.
std::string EstimateText(const v1::Estimate& estimate, int digits = 3);

// A number of steps, rounded up: "1,250", or "3e+15" where digits would say nothing.
std::string StepsText(double steps);

}  // namespace optatlas::diagnosis
