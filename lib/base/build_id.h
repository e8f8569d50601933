#pragma once

namespace optatlas {

// The version, then "+" and a digest of the analysis sources and the compiler. Two programs with
// the same id give the same reports.
const char* BuildId();

}  // namespace optatlas
