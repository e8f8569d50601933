#include "lib/forecast/traits.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <vector>

#include "absl/strings/match.h"
#include "lib/stats/line.h"

namespace optatlas {
namespace {

constexpr double kRecentShare = 0.25;

bool IsOneOf(absl::string_view name, std::initializer_list<absl::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

Method MethodOf(const RunView& run, const Traits& traits) {
  const std::string& name = run.settings.optimizer();
  const bool noisy = traits.batch_grad_variance > 0;
  const bool batched = noisy || traits.batch > 1;
  if (!noisy && IsOneOf(name, {"gd", "subgradient", "ista", "fista", "lbfgs", "cg", "newton"})) {
    return Method::kSolver;
  }
  if (!batched && IsOneOf(name, {"nesterov", "heavy_ball"})) return Method::kSolver;
  // A held-out loss that is logged now and then is as smooth as a solver's, so its shape alone
  // does not tell.
  const bool solver_shape =
      traits.ceiling != v1::CEILING_UNDETERMINED && traits.ceiling != v1::CEILING_NOISE;
  if (traits.batch_grad_variance == 0 ||
      (solver_shape && !batched && (traits.batch == 1 || traits.stride == 1))) {
    return Method::kSolver;
  }
  if (absl::StrContains(name, "adam") || WasApplied(run, "switch_adam")) return Method::kAdam;
  if (IsOneOf(name, {"sgd", "gd", "momentum", "nesterov", "heavy_ball"})) return Method::kSgd;
  return name.empty() ? Method::kUnknown : Method::kOther;
}

// Batch noise differs as much between neighbours as between points further apart. An exact or
// smoothed loss does not.
bool ScattersLikeBatches(std::span<const Block> blocks) {
  constexpr size_t kLag = 8;
  const auto recent = blocks.last(std::min(blocks.size(), Snapshot::kRecentPoints));
  double near = 0, far = 0;
  for (size_t i = kLag; i < recent.size(); ++i) {
    near += std::abs(recent[i].loss - recent[i - 1].loss);
    far += std::abs(recent[i].loss - recent[i - kLag].loss);
  }
  return near > 0.55 * far;
}

double FallPerStep(std::span<const Block> blocks) {
  std::vector<double> steps, losses, rows;
  for (const Block& block : Regroup(blocks, 16)) {
    steps.push_back(block.step);
    losses.push_back(block.loss);
    rows.push_back(block.rows);
  }
  return std::fmax(-FitLine(steps, losses, rows).slope, 0);
}

}  // namespace

double Traits::RateOfBatch(double factor) const {
  if (solver()) return 1;
  return method == Method::kSgd ? 1 / factor : 1 / std::sqrt(factor);
}

bool WasApplied(const RunView& run, absl::string_view move) {
  return std::any_of(run.marks.begin(), run.marks.end(),
                     [&](const v1::Mark& mark) { return mark.move_applied() == move; });
}

Traits TraitsOf(const RunView& run, const v1::Ceiling& ceiling, const v1::Theory& theory) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  const Block recent = Merge(LastShare(blocks, kRecentShare));
  const Block& last = blocks.back();
  const v1::RunSettings& settings = run.settings;

  Traits traits;
  traits.ceiling = ceiling.label();
  if (settings.has_parameters()) traits.parameters = static_cast<double>(settings.parameters());
  traits.lr = last.lr;
  if (last.max_batch > 0) traits.batch = last.max_batch;
  if (recent.rows > 1) {
    traits.stride = static_cast<double>(recent.last_step - recent.first_step) / (recent.rows - 1);
  }
  traits.mean_lr = recent.lr;
  traits.loss = recent.loss;
  traits.fall_per_step = FallPerStep(LastShare(blocks, 2 * kRecentShare));
  traits.grad_square = recent.grad_square.value();
  traits.batch_grad_variance = recent.grad_variance.value() / traits.batch;
  traits.update_square = recent.update_square.value();

  const double declared = settings.has_steps_averaged()
                              ? static_cast<double>(settings.steps_averaged())
                              : (traits.stride < 1.5 ? 1 : kNaN);
  const double averaged = run.snapshot->last()->Get(v1::COLUMN_STEPS_AVERAGED, declared);
  if (ScattersLikeBatches(blocks) && averaged >= 1 && Usable(averaged)) {
    traits.batch_loss_variance = averaged * recent.squared_changes / (2 * recent.rows);
  }

  traits.method = MethodOf(run, traits);
  traits.interpolates = theory.interpolation();
  const bool usual_momentum = traits.method == Method::kAdam ||
                              IsOneOf(settings.optimizer(), {"momentum", "nesterov", "heavy_ball"});
  traits.momentum = settings.has_momentum() ? settings.momentum() : (usual_momentum ? 0.9 : 0);
  return traits;
}

}  // namespace optatlas
