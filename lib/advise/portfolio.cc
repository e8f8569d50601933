#include "lib/advise/portfolio.h"

namespace optatlas {

v1::Contender MakeContender(const RunView&, const v1::Report&) { return {}; }
absl::StatusOr<v1::Portfolio> PlanPortfolio(std::span<const v1::Contender>,
                                            const v1::PortfolioOptions&) {
  return absl::UnimplementedError("portfolio");
}

}  // namespace optatlas
