#include "client/cli/advice_flags.h"

namespace optatlas {

void AdviceFlags::AddTo(Command& command) {
  command.Integer(
      "--horizon", [this](int64_t steps) { advice_.set_horizon(steps); },
      "Steps left at today's batch size");
}

absl::Status AdviceFlags::Apply(v1::ReportOptions& options) const {
  *options.mutable_advice() = advice_;
  return absl::OkStatus();
}

}  // namespace optatlas
