#include "lib/report/compare_text.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "lib/diagnose/compare.h"
#include "lib/diagnose/estimate.h"

namespace optatlas {
namespace {

std::string Rate(const v1::ComparedRun& run) {
  const v1::Ceiling& ceiling = run.ceiling();
  if (ceiling.has_contraction()) {
    return absl::StrCat(Percent(1 - ceiling.contraction().value()), " a step");
  }
  if (!ceiling.has_exponent()) return "-";
  return absl::StrCat("step^-", Number(ceiling.exponent().value(), 2));
}

// The smallest difference between two runs that follow each other in a column.
double Resolution(const v1::Comparison& comparison, int column) {
  double resolution = INFINITY;
  for (int i = 1; i < comparison.runs_size(); ++i) {
    const v1::Estimate& above = comparison.runs(i - 1).losses(column).loss();
    const v1::Estimate& below = comparison.runs(i).losses(column).loss();
    resolution = std::min(
        resolution, std::max(std::abs(below.value() - above.value()), below.high() - below.low()));
  }
  return resolution;
}

}  // namespace

std::string ComparisonText(const v1::Comparison& comparison) {
  const std::string unit = Words(v1::CompareAxis_Name(comparison.axis()));
  std::vector<std::vector<std::string>> rows = {{"run"}};
  for (const v1::ComparedLoss& loss : comparison.runs(0).losses()) {
    rows[0].push_back(absl::StrCat("at ", PositionText(loss.position())));
  }
  const std::string target =
      comparison.has_target() ? Number(comparison.target(), 5) : "the target";
  rows[0].insert(rows[0].end(), {absl::StrCat(unit, " to ", target), "rate", "ceiling", "phase"});

  bool extrapolated = false;
  for (const v1::ComparedRun& run : comparison.runs()) {
    std::vector<std::string>& row = rows.emplace_back(1, Printable(run.name()));
    for (int column = 0; column < run.losses_size(); ++column) {
      const v1::Estimate& loss = run.losses(column).loss();
      row.push_back(loss.has_value()
                        ? diagnosis::LossText(loss.value(), Resolution(comparison, column))
                        : "-");
    }
    extrapolated = extrapolated || run.extrapolated();
    row.push_back(run.has_to_target()
                      ? absl::StrCat(run.extrapolated() ? "~" : "", PositionText(run.to_target()))
                      : "not reached");
    row.insert(row.end(), {Rate(run), Words(v1::CeilingLabel_Name(run.ceiling().label())),
                           Words(v1::Phase_Name(run.progress().phase()))});
  }
  return absl::StrCat(Printable(comparison.summary()), "\n\n", Table(rows),
                      extrapolated ? "\n~ lies ahead, at the run's present rate.\n" : "");
}

}  // namespace optatlas
