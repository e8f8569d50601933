#include "client/cli/commands.h"

namespace optatlas {

void AddDoctorCommand(Command&) {}

}  // namespace optatlas
