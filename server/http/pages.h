// What the pages show. Nothing here writes, so looking at a run leaves no audit record.
#pragma once

#include <cstdint>
#include <string>

#include "optatlas/v1/page.pb.h"
#include "server/core.h"

namespace optatlas::pages {

// Of one group, or of all if `group` is empty.
absl::StatusOr<v1::Page> List(Core& core, const std::string& group, absl::Duration seen_within);

// `run` is a name or an id.
absl::StatusOr<v1::Page> Run(Core& core, const std::string& run);

// The loss from step `first` to `last`, read from the run's log.
absl::StatusOr<v1::Page> Curve(Core& core, const std::string& run, int64_t first, int64_t last);

}  // namespace optatlas::pages
