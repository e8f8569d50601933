// The operator's log, on standard error. Each message is one line, whatever users' text it holds.
#pragma once

#include "absl/strings/string_view.h"

namespace optatlas {

void LogInfo(absl::string_view message);
void LogWarning(absl::string_view message);
void LogError(absl::string_view message);

}  // namespace optatlas
