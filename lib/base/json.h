// The protobuf JSON mapping, with the field names of the .proto files.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"

namespace optatlas {

enum class JsonLayout { kIndented, kOneLine };

// Ends with a line feed. Empty lists and zeros are written out.
std::string ToJson(const google::protobuf::Message& message,
                   JsonLayout layout = JsonLayout::kIndented);

absl::Status FromJson(absl::string_view json, google::protobuf::Message& message);

}  // namespace optatlas
