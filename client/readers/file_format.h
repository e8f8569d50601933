#pragma once

#include <memory>
#include <string>

#include "client/readers/names.h"
#include "client/readers/source.h"

namespace optatlas {

// Opens a file or "-" as the format that its content shows. `names` must outlive the source.
absl::StatusOr<std::unique_ptr<Source>> OpenFile(const std::string& path,
                                                 const ReadOptions& options, Names& names);

}  // namespace optatlas
