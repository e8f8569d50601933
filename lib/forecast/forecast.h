#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "lib/forecast/loss_model.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The loss of `run` under its plan, or under the horizon or schedule in `options`. It has no
// points if the run cannot be fitted. Fails only if the options leave no step ahead.
absl::StatusOr<v1::Forecast> ForecastLoss(const RunView& run, const v1::ReportOptions& options = {},
                                          std::span<const RunView> siblings = {});

// The same from a fitted model, with a point for each row of `rows` if it has any.
v1::Forecast ForecastFrom(const LossModel& model, const Plan& plan, const v1::Schedule& rows = {});

// Where the plan takes the run after each of the `steps` ahead, which rise.
std::vector<Position> Follow(const LossModel& model, const Plan& plan,
                             std::span<const double> steps);

}  // namespace optatlas
