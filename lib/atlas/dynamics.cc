#include "lib/atlas/dynamics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <vector>

#include "lib/atlas/geometry.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

constexpr size_t kNeighbours = 31;  // A median of so many follows a trend and ignores a spike.
constexpr size_t kFewestForTail = 100;
// A smaller share is too few values to tell 1.3 from 2; a larger one reaches into the body.
constexpr double kTailShare = 0.2;
constexpr double kFewestRows = 64;

std::span<const Point> RecentSamples(const RunView& run) {
  const auto samples = run.snapshot->samples();
  return Latest(samples, samples.size() / 4 + 1);
}

// Hill's (1975) estimator, on each squared gradient norm over the median of its neighbours. Older
// blocks hold means of many steps, but a sum has the tail index of its terms.
void ProbeTail(std::span<const Block> blocks, v1::Probes& probes) {
  std::vector<double> squares;
  for (const Block& block : LastShare(blocks, 0.9)) {
    if (block.grad_square.value() > 0) squares.push_back(block.grad_square.value());
  }
  if (squares.size() < kFewestForTail + kNeighbours) return;
  std::vector<double> ratios(squares.size() - kNeighbours + 1);
  std::array<double, kNeighbours> sorted{};
  std::partial_sort_copy(squares.data(), squares.data() + kNeighbours, sorted.begin(),
                         sorted.end());
  for (size_t i = 0; i < ratios.size(); ++i) {
    // The falling values after a spike are its echo, not fresh draws.
    const size_t middle = i + kNeighbours / 2;
    if (squares[middle] > squares[middle - 1])
      ratios[i] = squares[middle] / sorted[kNeighbours / 2];
    if (i + 1 == ratios.size()) break;
    // Slide the window: drop its oldest value, and insert the next in order.
    auto* oldest = std::lower_bound(sorted.begin(), sorted.end(), squares[i]);
    std::copy(oldest + 1, sorted.end(), oldest);
    sorted.back() = squares[i + kNeighbours];
    std::rotate(std::upper_bound(sorted.begin(), sorted.end() - 1, sorted.back()), sorted.end() - 1,
                sorted.end());
  }
  const auto count = static_cast<ptrdiff_t>(kTailShare * static_cast<double>(ratios.size()));
  std::nth_element(ratios.begin(), ratios.begin() + count, ratios.end(), std::greater());
  std::sort(ratios.begin(), ratios.begin() + count);  // The sum must not depend on the library.
  double excess = 0;
  for (ptrdiff_t i = 0; i < count; ++i) excess += std::log(ratios[i] / ratios[count]);
  // The norm's index is twice its square's.
  const double index = 2 * static_cast<double>(count) / excess;
  if (!Usable(index) || index <= 0) return;
  const double reach = kZ90 / std::sqrt(static_cast<double>(count));
  *probes.mutable_tail_index() = OpenEstimate(index, index * (1 - reach), index * (1 + reach));
}

// The share of the squared batch gradient that is the true gradient's, over four stretches.
std::optional<v1::Estimate> SignalShare(std::span<const Block> groups) {
  std::vector<double> shares;
  for (const Block& group : groups) {
    const double share =
        1 - group.grad_variance.value() / group.max_batch / group.grad_square.value();
    if (Usable(share)) shares.push_back(share);
  }
  if (shares.size() != 4) return std::nullopt;
  const double mean = Mean(shares), reach = kStudent90OfFour * StandardDeviation(shares) / 2;
  const auto share = [](double x) { return std::clamp(x, 0.0, 1.0); };
  return OpenEstimate(share(mean), share(mean - reach), share(mean + reach));
}

// The noise has fallen a hundredfold with the loss, and it is still falling or has vanished. The
// batch gradient bounds the noise but also holds the signal, so it has to fall further to count.
bool NoiseVanishes(std::span<const Block> eighths, v1::CeilingLabel ceiling) {
  const bool logged = eighths.back().grad_variance.count > 0;
  const auto noise = [&](const Block& b) {
    return (logged ? b.grad_variance : b.grad_square).value();
  };
  const double first = noise(eighths.front()), last = noise(eighths.back());
  if (eighths.back().loss >= eighths.front().loss || !(first > 0)) return false;
  if (last < 1e-12 * first) return true;
  return ceiling != v1::CEILING_NOISE && last < (logged ? 1e-2 : 1e-4) * first &&
         2 * last < noise(eighths[eighths.size() / 2 - 1]);
}

// The largest lr times curvature at which the optimizer is stable on a quadratic (Cohen, Kaur, Li,
// Kolter and Talwalkar, 2021).
double StabilityLimit(const v1::RunSettings& settings) {
  const double beta = settings.momentum();
  if (!OptimizerIs(settings, {"nesterov", "fista"})) return 2 + 2 * beta;
  return settings.has_momentum() ? (2 + 2 * beta) / (1 + 2 * beta) : 4.0 / 3;
}

void ProbeEdge(const RunView& run, const Trajectory& path, v1::Theory& theory) {
  std::vector<double> curvatures = PositiveValues(RecentSamples(run), v1::COLUMN_SHARPNESS);
  const bool measured = !curvatures.empty();
  if (!measured && path.gradient_method) {
    for (const Secant& secant : Latest(path.secants, 16)) curvatures.push_back(secant.stretch);
  }
  if (curvatures.empty() || !(path.lr > 0)) return;
  for (double& value : curvatures) value *= path.lr / StabilityLimit(run.settings);
  const v1::Estimate closeness = SpreadOf(curvatures);
  *theory.mutable_probes()->mutable_edge_of_stability() = closeness;
  theory.set_at_edge_of_stability(measured && path.chatters &&
                                  std::abs(closeness.value() - 1) < 0.15);
}

}  // namespace

void ProbeDynamics(const RunView& run, v1::CeilingLabel ceiling, const Trajectory& path,
                   v1::Theory& theory) {
  v1::Probes& probes = *theory.mutable_probes();
  const auto blocks = run.snapshot->blocks();
  // An adaptive optimizer's stability depends on the preconditioned curvature, which is not logged.
  if (!path.adaptive) ProbeEdge(run, path, theory);
  if (!path.is_noisy() || TotalRows(blocks) < kFewestRows) return;

  // Norms that grow with a blow-up say nothing about the noise.
  std::span<const Block> calm = blocks;
  for (const v1::Event& event : run.drift.events()) {
    if (event.outcome() == v1::OUTCOME_NOT_RECOVERING)
      calm = Between(calm, 0, event.onset_step() - 1);
  }
  ProbeTail(calm, probes);
  theory.set_heavy_tails(probes.has_tail_index() && probes.tail_index().high() < 2);
  const std::vector<Block> eighths = Regroup(blocks, 8);
  theory.set_interpolation(NoiseVanishes(eighths, ceiling));
  const std::optional<v1::Estimate> signal = SignalShare(Latest(eighths, 4));
  if (!signal) return;
  if (signal->value() > 0) {
    *probes.mutable_strong_growth() =
        OpenEstimate(1 / signal->value(), 1 / signal->high(), 1 / signal->low());
  }
  // At a noise floor what the signal gains the noise loses, which makes this share lr curvature
  // / 2.
  if (ceiling == v1::CEILING_NOISE && !path.adaptive && !path.has_momentum &&
      !probes.has_edge_of_stability()) {
    *probes.mutable_edge_of_stability() = *signal;
  }
}

// A high quantile, not the maximum: one reading from a narrow band says little about the next step.
double RecentSharpness(const RunView& run) {
  const std::vector<double> values = PositiveValues(RecentSamples(run), v1::COLUMN_SHARPNESS);
  return values.empty() ? kNaN : std::max(Quantile(values, 0.9), values.back());
}

double NormGrowthShare(const RunView& run, const Trajectory& path) {
  if (!path.gradient_method || path.has_momentum || run.settings.weight_decay() > 0) return kNaN;
  const auto samples = run.snapshot->samples();
  if (samples.size() < 2) return kNaN;
  const double first = samples.front().Get(v1::COLUMN_PARAM_NORM);
  const double last = samples.back().Get(v1::COLUMN_PARAM_NORM);
  const auto blocks =
      Between(run.snapshot->blocks(), samples.front().step, samples.back().step - 1);
  if (blocks.empty()) return kNaN;
  const auto steps = static_cast<double>(samples.back().step - samples.front().step);
  const double expected = Merge(blocks).update_square.value() * steps;
  // Less growth than this is lost in the rounding of the norm.
  return expected > 1e-4 * last * last ? (last * last - first * first) / expected : kNaN;
}

// An adaptive update does not shrink as the parameters grow, so it loses one power of their norm.
void ProbeEffectiveLr(const RunView& run, const Trajectory& path, v1::Probes& probes) {
  std::vector<double> rates;
  for (const double norm :
       PositiveValues(Latest(run.snapshot->samples(), 8), v1::COLUMN_PARAM_NORM)) {
    const double rate = path.lr / (path.adaptive ? norm : norm * norm);
    if (Usable(rate)) rates.push_back(rate);
  }
  if (!rates.empty()) *probes.mutable_effective_lr() = SpreadOf(rates);
}

}  // namespace optatlas
