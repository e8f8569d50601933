// The files of this folder, and Chart.js, as the build embeds them.
#pragma once

#include "absl/strings/string_view.h"

namespace optatlas::page {

extern const char kStyle[];
extern const char kScript[];
extern const absl::string_view kScriptDigest;  // SHA-256.

}  // namespace optatlas::page
