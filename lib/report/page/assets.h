// The files of this folder, and Chart.js, as the build embeds them.
#pragma once

namespace optatlas::page {

extern const char kStyle[];
extern const char kScript[];
extern const char kScriptDigest[];  // SHA-256, in hexadecimal.

}  // namespace optatlas::page
