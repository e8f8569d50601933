#include "client/cli/commands.h"

namespace optatlas {

void AddCompareCommand(Command&) {}

}  // namespace optatlas
