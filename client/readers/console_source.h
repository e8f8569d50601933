// What a job prints. `names` must outlive the sources.
#pragma once

#include <memory>
#include <string>

#include "client/readers/names.h"
#include "client/readers/source.h"

namespace optatlas {

// Reads the names and numbers in each line, and works out its counters.
std::unique_ptr<Source> MakeConsoleSource(std::unique_ptr<Input> input, Names& names);

// Reads the lines that match `pattern`, whose named groups are the columns.
absl::StatusOr<std::unique_ptr<Source>> MakePatternSource(std::unique_ptr<Input> input,
                                                          const std::string& pattern, Names& names);

}  // namespace optatlas
