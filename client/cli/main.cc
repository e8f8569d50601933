#include "client/cli/commands.h"

int main(int argc, char** argv) {
  return optatlas::Command::Main(argc, argv, "optatlas",
                                 "Says what limits a training run, and what to do about it.",
                                 [](optatlas::Command& root) {
                                   AddDemoCommand(root);
                                   AddDiagnoseCommand(root);
                                   AddSendCommand(root);
                                   AddRunsCommand(root);
                                   AddWatchCommand(root);
                                   AddExportCommand(root);
                                   AddCompareCommand(root);
                                   AddPortfolioCommand(root);
                                   AddAuditCommand(root);
                                   AddAtlasCommand(root);
                                   AddDoctorCommand(root);
                                 });
}
