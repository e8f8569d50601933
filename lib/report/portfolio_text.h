#pragma once

#include <string>

#include "optatlas/v1/portfolio.pb.h"

namespace optatlas {

// A portfolio for the terminal.
std::string PortfolioText(const v1::Portfolio& portfolio);

}  // namespace optatlas
