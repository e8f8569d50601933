#include "client/cli/commands.h"

namespace optatlas {

void AddPortfolioCommand(Command&) {}

}  // namespace optatlas
