#include "client/cli/commands.h"

namespace optatlas {

void AddAtlasCommand(Command&) {}

}  // namespace optatlas
