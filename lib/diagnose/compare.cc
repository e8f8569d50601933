#include "lib/diagnose/compare.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/diagnose/diagnose.h"
#include "lib/diagnose/estimate.h"
#include "lib/diagnose/texture.h"

namespace optatlas {
namespace {

using diagnosis::LossText;

// Of the common extent. The last is where the runs are ranked.
constexpr double kShares[] = {0.25, 0.5, 1};

double Position(const Block& block, v1::CompareAxis axis) {
  return axis == v1::AXIS_EXAMPLES  ? block.examples
         : axis == v1::AXIS_SECONDS ? block.seconds
                                    : static_cast<double>(block.last_step);
}

absl::Status Check(const RunView& run, v1::CompareAxis axis) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  if (run.snapshot->last() == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat(run.name, " has no training loss yet"));
  }
  if (blocks.empty() || std::isfinite(Position(blocks.back(), axis))) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      run.name, " does not log ", axis == v1::AXIS_SECONDS ? "wall_time" : "batch_size or examples",
      ", so it cannot be compared by ", Words(v1::CompareAxis_Name(axis))));
}

bool Diverged(const v1::ComparedRun& run) { return run.progress().phase() == v1::PHASE_DIVERGED; }

// Linear between the smoothed losses on each side of `position`. Empty outside the run.
v1::Estimate LossAt(std::span<const Block> blocks, v1::CompareAxis axis, double position) {
  const auto after = std::find_if(blocks.begin(), blocks.end(),
                                  [&](const Block& b) { return Position(b, axis) >= position; });
  if (after == blocks.end()) return {};
  diagnosis::Smoothed smoothed = diagnosis::SmoothedLoss({blocks.begin(), after + 1});
  if (const double beyond = Position(*after, axis) - position; beyond > 0) {
    const double before = after == blocks.begin() ? kNaN : Position(after[-1], axis);
    if (std::isnan(before)) return {};
    const double earlier = diagnosis::SmoothedLoss({blocks.begin(), after}).loss;
    smoothed.loss += (earlier - smoothed.loss) * beyond / (Position(*after, axis) - before);
  }
  return diagnosis::NormalEstimate(smoothed.loss, smoothed.error);
}

v1::ComparedRun Describe(const RunView& run, v1::CompareAxis axis, std::optional<double> target) {
  v1::ReportOptions options;
  if (target) options.set_target(*target);
  v1::Report report;
  Diagnose(run, options, report);
  v1::ComparedRun compared;
  compared.set_name(run.name);
  *compared.mutable_ceiling() = report.ceiling();
  *compared.mutable_progress() = report.progress();
  const std::span<const Block> blocks = run.snapshot->blocks();
  if (blocks.empty()) return compared;
  const double extent = Position(blocks.back(), axis);
  compared.set_extent(extent);

  const v1::Target& reach = report.ceiling().target();
  double to_target = kNaN;
  if (reach.has_reached_step()) {
    to_target = Position(Between(blocks, 0, reach.reached_step()).back(), axis);
  } else if (reach.has_steps()) {
    // Further steps cost what the latest did.
    const Block& earlier = LastShare(blocks, 0.1).front();
    const double pace = (extent - Position(earlier, axis)) /
                        static_cast<double>(blocks.back().last_step - earlier.last_step);
    to_target = extent + pace * reach.steps().value();
  }
  if (std::isfinite(to_target)) {
    compared.set_to_target(to_target);
    compared.set_extrapolated(reach.has_steps());
  }
  return compared;
}

const v1::Estimate& FinalLoss(const v1::ComparedRun& run) { return run.losses().rbegin()->loss(); }

bool Contends(const v1::ComparedRun& run) { return !Diverged(run) && FinalLoss(run).has_value(); }

std::string Summary(const v1::Comparison& comparison) {
  const v1::ComparedRun &first = comparison.runs(0), &second = comparison.runs(1);
  if (Diverged(first)) return "Every run has diverged.";
  if (Diverged(second)) return absl::StrCat("Only ", first.name(), " has not diverged.");
  if (!Contends(second)) return "The runs do not overlap, so none can be said to lead.";
  const v1::Estimate &best = FinalLoss(first), &next = FinalLoss(second);
  const double lead = next.value() - best.value();
  const double margin = std::hypot(best.high() - best.value(), next.high() - next.value());
  const std::string after = absl::StrCat("After ", PositionText(comparison.common_extent()), " ",
                                         Words(v1::CompareAxis_Name(comparison.axis())), ", ");
  if (lead <= margin) {
    return absl::StrCat(after, first.name(), " and ", second.name(), " are level",
                        lead > 0 ? " to within their scatter" : "", ", at a loss of ",
                        LossText(best.value(), margin), ".");
  }
  return absl::StrCat(after, first.name(), " leads with a loss of ", LossText(best.value(), lead),
                      ", which is ", Number(lead, 2), " below ", second.name(), ".");
}

}  // namespace

std::string PositionText(double position) {
  return position < 100 ? Number(position, 3) : diagnosis::StepsText(std::round(position));
}

absl::StatusOr<v1::Comparison> CompareRuns(std::span<const RunView> runs,
                                           const v1::CompareOptions& options) {
  const v1::CompareAxis axis = options.axis();
  if (runs.size() < 2) return absl::InvalidArgumentError("a comparison needs at least two runs");
  if (!v1::CompareAxis_IsValid(axis)) return absl::InvalidArgumentError("the axis is unknown");
  if (!Usable(options.target())) return absl::InvalidArgumentError("the target must be finite");

  // A run that blew up early must not cut the others short.
  double extent = kNaN, reached_by_all = kNaN;
  for (const RunView& run : runs) {
    RETURN_IF_ERROR(Check(run, axis));
    const v1::ComparedRun alone = Describe(run, axis, std::nullopt);
    if (Diverged(alone)) continue;
    extent = std::fmin(extent, alone.extent());
    reached_by_all = std::fmax(reached_by_all, alone.progress().loss());
  }
  v1::Comparison comparison;
  comparison.set_axis(axis);
  const double target = options.has_target() ? options.target() : reached_by_all;
  if (!std::isnan(target)) comparison.set_target(target);
  if (!std::isnan(extent)) comparison.set_common_extent(extent);

  std::vector<v1::ComparedRun> compared;
  for (const RunView& run : runs) {
    v1::ComparedRun& entry = compared.emplace_back(
        Describe(run, axis, std::isnan(target) ? std::nullopt : std::optional(target)));
    if (std::isnan(extent)) continue;
    for (const double share : kShares) {
      const double position = axis == v1::AXIS_SECONDS ? share * extent : std::ceil(share * extent);
      v1::ComparedLoss& loss = *entry.add_losses();
      loss.set_position(std::min(position, extent));
      const v1::Estimate estimate = LossAt(run.snapshot->blocks(), axis, loss.position());
      if (estimate.has_value()) *loss.mutable_loss() = estimate;
    }
  }
  const auto rank = [](const v1::ComparedRun& run) {
    return std::pair(Diverged(run), Contends(run) ? FinalLoss(run).value() : INFINITY);
  };
  std::stable_sort(compared.begin(), compared.end(),
                   [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  comparison.mutable_runs()->Add(compared.begin(), compared.end());
  comparison.set_summary(Summary(comparison));
  return comparison;
}

}  // namespace optatlas
