// JSON lines, and JSON documents that hold a list of records, as trainer_state.json does.
// `names` must outlive the sources.
#pragma once

#include <memory>

#include "client/readers/names.h"
#include "client/readers/source.h"

namespace optatlas {

// Real logs nest less than ten deep.
inline constexpr size_t kMaxJsonDepth = 64;

std::unique_ptr<Source> MakeJsonLinesSource(std::unique_ptr<Input> input, Names& names);

// Parses the whole document at once. If other text follows it, as in a console log that opens with
// its configuration, returns null and leaves `input` to the caller.
absl::StatusOr<std::unique_ptr<Source>> MakeJsonDocumentSource(std::unique_ptr<Input>& input,
                                                               Names& names);

}  // namespace optatlas
