#include "client/cli/commands.h"

int main(int argc, char** argv) {
  return optatlas::Command::Main(argc, argv,
                                 "Says what limits a training run, and what to do about it.",
                                 [](optatlas::Command& root) {
                                   AddDiagnoseCommand(root);
                                   AddExportCommand(root);
                                   AddCompareCommand(root);
                                   AddPortfolioCommand(root);
                                   AddAtlasCommand(root);
                                 });
}
