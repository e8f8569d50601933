#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/commands.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// The flags that say what to forecast, how to rank moves, what they cost and which are forbidden.
class AdviceFlags {
 public:
  void AddTo(Command& command);

  // Writes what was given into `options`, reading the files that the flags name.
  absl::Status Apply(v1::ReportOptions& options) const;

 private:
  void AddBudgetFlags(Command& command);
  absl::Status ApplyBudget(v1::RunSettings& settings) const;

  v1::AdviceOptions advice_;
  v1::CostModel costs_;
  v1::Constraints constraints_;
  std::string schedule_file_;
  std::string moves_;
  std::string score_;
  std::string cost_unit_;
  std::vector<std::string> move_costs_;
  std::vector<std::string> definitions_;
  std::vector<std::string> vetoes_;
};

}  // namespace optatlas
