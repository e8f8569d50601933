#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace optatlas {

// The checksum in TensorBoard's records: CRC-32C (RFC 3720), rotated and offset.
uint32_t MaskedCrc32c(absl::string_view bytes);

}  // namespace optatlas
