// Each of these adds one subcommand to `optatlas`.
#pragma once

#include "client/cli/command.h"

namespace optatlas {

void AddDiagnoseCommand(Command& root);
void AddExportCommand(Command& root);
void AddCompareCommand(Command& root);
void AddPortfolioCommand(Command& root);
void AddAtlasCommand(Command& root);

}  // namespace optatlas
