// Each of these adds one subcommand to `optatlas`.
#pragma once

#include "common/program/command.h"

namespace optatlas {

void AddDemoCommand(Command& root);
void AddDiagnoseCommand(Command& root);
void AddSendCommand(Command& root);
void AddRunsCommand(Command& root);
void AddWatchCommand(Command& root);
void AddAuditCommand(Command& root);
void AddExportCommand(Command& root);
void AddCompareCommand(Command& root);
void AddPortfolioCommand(Command& root);
void AddAtlasCommand(Command& root);
void AddDoctorCommand(Command& root);

}  // namespace optatlas
