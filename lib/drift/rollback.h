#pragma once

#include <optional>

#include "lib/trace/run_view.h"

namespace optatlas {

// How many rollbacks are recommended to a run whose settings do not say.
inline constexpr int kDefaultRollbackBudget = 3;

// Where to go back to, if a critical incident is not recovering: the last checkpoint marked before
// its onset that can still be loaded or, with none, the last safe step. If the fault has come back
// where one was rolled back before, it goes further than that rollback did.
std::optional<v1::Rollback> ChooseRollback(const RunView& run);

}  // namespace optatlas
