#pragma once

#include <span>

#include "absl/status/status.h"
#include "optatlas/v1/portfolio.pb.h"

namespace optatlas {

// Fills in `portfolio.sweep` for two or more `contenders`, and adds what it assumed to the notes.
absl::Status JudgeSweep(std::span<const v1::Contender> contenders,
                        const v1::PortfolioOptions& options, v1::Portfolio& portfolio);

}  // namespace optatlas
