#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace optatlas {

// 32 bytes.
std::string Sha256(absl::string_view bytes);

// 128 bits from the system's secure generator, in hexadecimal.
std::string RandomId();

// Takes the same time wherever the two differ.
bool SameSecret(absl::string_view a, absl::string_view b);

}  // namespace optatlas
