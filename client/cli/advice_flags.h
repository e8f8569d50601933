#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/command.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The flags that say what to forecast and how to rank moves.
class AdviceFlags {
 public:
  void AddTo(Command& command);

  // Writes what was given into `options`, reading the files that the flags name.
  absl::Status Apply(v1::ReportOptions& options) const;

 private:
  v1::AdviceOptions advice_;
};

}  // namespace optatlas
