#include "common/validate.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "lib/advise/budget.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/trace/settings.h"

namespace optatlas {
namespace {

absl::Status ValidateName(absl::string_view field, const std::string& name, bool required = false) {
  if (required && name.empty()) return absl::InvalidArgumentError(absl::StrCat(field, " is empty"));
  if (name.size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, " is longer than the limit of ", kMaxNameBytes, " bytes"));
  }
  if (name.find('\n') != std::string::npos || Printable(name) != name) {
    return absl::InvalidArgumentError(absl::StrCat(field, " holds a control character"));
  }
  return absl::OkStatus();
}

absl::Status ValidateSize(absl::string_view what, const google::protobuf::Message& message,
                          size_t limit) {
  if (message.ByteSizeLong() <= limit) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(what, " may take at most ", limit, " bytes"));
}

}  // namespace

absl::Status ValidateText(const google::protobuf::Message& message) {
  const std::unique_ptr<google::protobuf::Message> copy(message.New());
  if (copy->ParseFromString(message.SerializeAsString())) return absl::OkStatus();
  return absl::InvalidArgumentError("names and other text must be valid UTF-8");
}

absl::Status ValidateOpen(const v1::Open& open) {
  RETURN_IF_ERROR(ValidateText(open));
  RETURN_IF_ERROR(ValidateName("the run's id", open.run_id(), /*required=*/true));
  RETURN_IF_ERROR(ValidateName("the run's name", open.name(), /*required=*/true));
  RETURN_IF_ERROR(ValidateName("the writer's id", open.writer_id(), /*required=*/true));
  RETURN_IF_ERROR(ValidateName("the launch", open.launch()));
  RETURN_IF_ERROR(ValidateName("the source", open.source()));
  if (open.ranks() < 0 || open.ranks() > kMaxRanks) {
    return absl::InvalidArgumentError(absl::StrCat("a run has from 1 to ", kMaxRanks, " ranks"));
  }
  if (const int ranks = std::max(open.ranks(), 1); open.rank() < 0 || open.rank() >= ranks) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", open.rank(), " is not among the ", ranks, " that report"));
  }
  return ValidateStoredSettings(open.settings());
}

absl::Status ValidateMark(const v1::Mark& mark) {
  if (mark.kind_case() == v1::Mark::KIND_NOT_SET || mark.step() < 0) {
    return absl::InvalidArgumentError("a mark needs a kind, and a step from 0 up");
  }
  RETURN_IF_ERROR(ValidateName("the move", mark.move_applied(), mark.has_move_applied()));
  return ValidateSize("a mark", mark, kMaxMarkBytes);
}

absl::Status ValidateStoredSettings(const v1::RunSettings& settings) {
  RETURN_IF_ERROR(ValidateSize("the settings", settings, kMaxSettingsBytes));
  RETURN_IF_ERROR(ValidateName("the group", settings.group()));
  RETURN_IF_ERROR(ValidateBudget(settings));
  return ValidateSettings(settings);
}

}  // namespace optatlas
