// Checks on what writers send. Each error names the field and its rule.
#pragma once

#include "absl/status/status.h"
#include "optatlas/v1/stream.pb.h"

namespace optatlas {

// A server cannot even parse a message with other text than UTF-8, so only its sender can tell.
absl::Status ValidateText(const google::protobuf::Message& message);

absl::Status ValidateOpen(const v1::Open& open);
absl::Status ValidateMark(const v1::Mark& mark);
absl::Status ValidateStoredSettings(const v1::RunSettings& settings);

}  // namespace optatlas
