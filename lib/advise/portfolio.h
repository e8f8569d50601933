#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/portfolio.pb.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// What a portfolio needs of one run, so that the runs need not all be in memory at once.
v1::Contender MakeContender(const RunView& run, const v1::Report& report);

absl::StatusOr<v1::Portfolio> PlanPortfolio(std::span<const v1::Contender> contenders,
                                            const v1::PortfolioOptions& options);

}  // namespace optatlas
