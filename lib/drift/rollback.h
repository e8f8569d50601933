#pragma once

#include <optional>

#include "lib/trace/run_view.h"

namespace optatlas {

// Where to go back to, if an incident is not recovering.
std::optional<v1::Rollback> ChooseRollback(const RunView& run);

}  // namespace optatlas
