// One budget over many runs, and which runs of a sweep to stop. docs/portfolio.md explains both.
#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/portfolio.pb.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// What a portfolio needs of one run, in a few kilobytes, so that the runs need not all be in memory
// at once. With an empty `report` the run can be ranked and stopped, but has no moves to fund.
v1::Contender MakeContender(const RunView& run, const v1::Report& report);

// Fails if an option is out of range, if the runs disagree on the objective's direction, or if a
// budget is given and they disagree on what costs and gains are measured in.
absl::StatusOr<v1::Portfolio> PlanPortfolio(std::span<const v1::Contender> contenders,
                                            const v1::PortfolioOptions& options);

// A chance as a percentage, without false precision at either end.
std::string ChanceText(double chance);

}  // namespace optatlas
