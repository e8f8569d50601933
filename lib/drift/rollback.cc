#include "lib/drift/rollback.h"

namespace optatlas {

std::optional<v1::Rollback> ChooseRollback(const RunView&) { return std::nullopt; }

}  // namespace optatlas
