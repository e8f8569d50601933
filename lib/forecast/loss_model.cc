#include "lib/forecast/loss_model.h"

#include <algorithm>
#include <cmath>

#include "lib/forecast/observations.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

// These were chosen on public training curves.
constexpr double kAdaptiveSpeedPower = 0.75;
constexpr double kAdaptiveNoisePower = 0.9;
constexpr PerLag kLagShares = {0.003, 0.015, 0.08};  // Of the longest run's clock.
// How far the future departs from the fit: shares of the predicted progress, and of the predicted
// change in noise.
constexpr double kProgressError = 0.25;
constexpr double kNoiseError = 0.2;
// Shares of the range of the observed log gap: the misfit of any stretch, and the least error of
// any prediction.
constexpr double kMisfit = 0.006;
constexpr double kLeastError = 0.02;

constexpr size_t kMostSiblings = 4;
// Siblings may differ in level by this much. For each factor e between their peak rates they may
// differ by more, and in slope by a share.
constexpr double kSiblingOffset = 0.002;
constexpr double kOffsetPerRate = 0.05;
constexpr double kTiltPerRate = 0.3;

double PeakOf(const std::vector<Leg>& legs) {
  double peak = 0;
  for (const Leg& leg : legs) peak = std::max(peak, leg.lr);
  return peak;
}

double ClockOf(const Dynamics& dynamics, const std::vector<Leg>& legs) {
  double clock = 0;
  for (const Leg& leg : legs) clock += leg.steps * dynamics.Speed(leg.lr);
  return clock;
}

bool CanFit(const RunView& run) {
  return TotalRows(run.snapshot->blocks()) >= LossModel::kFewestPoints &&
         Usable(run.snapshot->last()->loss());
}

// The longest of the siblings that trained soundly in the same way.
std::vector<const RunView*> ChooseSiblings(const RunView& run, std::span<const RunView> siblings) {
  const auto lasting = [](const v1::Event& e) { return e.outcome() == v1::OUTCOME_NOT_RECOVERING; };
  std::vector<const RunView*> chosen;
  for (const RunView& sibling : siblings) {
    const auto& events = sibling.drift.events();
    const bool other_optimizer = run.settings.has_optimizer() && sibling.settings.has_optimizer() &&
                                 run.settings.optimizer() != sibling.settings.optimizer();
    if (CanFit(sibling) && !other_optimizer &&
        sibling.snapshot->Has(v1::COLUMN_LR) == run.snapshot->Has(v1::COLUMN_LR) &&
        std::none_of(events.begin(), events.end(), lasting)) {
      chosen.push_back(&sibling);
    }
  }
  // Those whose peak rate is within a factor 2 of the run's come first.
  const double peak = Merge(run.snapshot->blocks()).max_lr;
  std::vector<std::pair<std::pair<double, int64_t>, const RunView*>> ranked;
  for (const RunView* sibling : chosen) {
    const double apart = std::abs(std::log2(Merge(sibling->snapshot->blocks()).max_lr / peak));
    ranked.push_back(
        {{std::floor(std::fmax(apart, 0)), -sibling->snapshot->last()->step}, sibling});
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  chosen.resize(std::min(chosen.size(), kMostSiblings));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = ranked[i].second;
  return chosen;
}

struct Sibling {
  std::vector<Leg> legs;
  double apart = 0;  // |log| of its peak rate over the run's.
  double noise = 1;  // A factor on its noise level.
};

// Whole runs of an adaptive method at different peak rates differ far less than a change of rate
// within one run implies. So such a sibling is read as a run at this one's peak.
Sibling Align(const RunView& run, const Traits& traits, const Dynamics& dynamics,
              double unlogged_lr) {
  Sibling sibling{.legs = LegsOf(run, traits, unlogged_lr)};
  const double ratio = PeakOf(sibling.legs) / dynamics.reference_lr;
  sibling.apart = std::abs(std::log(ratio));
  if (traits.adaptive() && Usable(sibling.apart)) {
    for (Leg& leg : sibling.legs) leg.lr /= ratio;
    sibling.noise = std::pow(ratio, kPeakRatePower);
  }
  return sibling;
}

// A level below the loss, from which gaps are measured.
double BaseOf(const RunView& run, const Traits& traits, const v1::Ceiling& ceiling) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  const double lowest = Merge(blocks).min_loss;
  const double latest = Merge(LastShare(blocks, 0.02)).loss;
  const auto below = [&](double level) { return level <= lowest && level < latest; };
  if (run.settings.has_f_star() && below(run.settings.f_star())) return run.settings.f_star();
  if (traits.solver() && ceiling.floor().has_value() && below(ceiling.floor().value())) {
    return ceiling.floor().value();
  }
  if (below(0)) return 0;
  return lowest - std::max({std::abs(lowest), traits.loss - lowest, 1e-30});
}

// Frees the level of what came before the latest lasting shift in the loss.
void AllowForShift(const RunView& run, const LossModel& model, std::vector<Observation>& own,
                   CurvePrior& prior) {
  std::optional<int64_t> onset;
  for (const v1::Event& event : run.drift.events()) {
    if (event.kind() == v1::EVENT_LEVEL_SHIFT && event.outcome() != v1::OUTCOME_RECOVERED &&
        event.outcome() != v1::OUTCOME_ROLLED_BACK) {
      onset = event.onset_step();
    }
  }
  if (!onset) return;
  const double clock = model.PositionAt(static_cast<double>(*onset)).clock;
  if (own.back().position.clock <= clock) return;
  for (Observation& seen : own) {
    if (seen.position.clock < clock) seen.offset = static_cast<int>(prior.offsets.size());
  }
  prior.offsets.push_back({.level = 1});
}

double RangeOf(std::span<const Observation> observations) {
  const auto [low, high] = std::minmax_element(
      observations.begin(), observations.end(),
      [](const Observation& a, const Observation& b) { return a.log_gap < b.log_gap; });
  return std::max(high->log_gap - low->log_gap, 1e-3);
}

// Root mean square, over the later half.
double Misfit(const CurveFit& fit, std::span<const Observation> observations) {
  const auto later = observations.subspan(observations.size() / 2);
  double sum = 0;
  for (const Observation& seen : later) {
    sum += std::pow(fit.LogGap(seen.position).mean - seen.log_gap, 2);
  }
  return std::sqrt(sum / static_cast<double>(later.size()));
}

// A Gaussian prior would hold the floor near its guess against any evidence. Where the curve pulls
// it up by more than a standard deviation, the guess was poor, and the fit is made again around
// what the curve says. The effect is that of a prior with heavy tails.
CurveFit FitWithHeavyTails(std::span<const Observation> observations, CurvePrior prior) {
  CurveFit fit = CurveFit::Of(observations, prior);
  const double weight = Mean(fit.NoiseWeights());
  if (prior.odds == 0 || !(weight > 2 - std::exp(-prior.odds_spread))) return fit;
  prior.odds *= std::min(weight, 10.0);
  prior.odds_spread *= 2;
  return CurveFit::Of(observations, prior);
}

double Deviation(const v1::Estimate& estimate) {
  return estimate.has_low() && estimate.has_high() ? (estimate.high() - estimate.low()) / (2 * kZ90)
                                                   : 0;
}

}  // namespace

double GapOf(double log_gap) { return std::exp(std::clamp(log_gap, -700.0, 230.0)); }

v1::Estimate EstimateOf(double value, double low, double high) {
  v1::Estimate estimate;
  estimate.set_value(value);
  estimate.set_low(low);
  estimate.set_high(high);
  return estimate;
}

std::optional<LossModel> LossModel::Fit(const RunView& run, const Plan& plan,
                                        const ModelEvidence& evidence) {
  if (!CanFit(run)) return std::nullopt;
  const v1::Ceiling& ceiling =
      evidence.ceiling != nullptr ? *evidence.ceiling : v1::Ceiling::default_instance();
  LossModel model;
  const Traits& traits = model.traits_ = TraitsOf(
      run, ceiling, evidence.theory != nullptr ? *evidence.theory : v1::Theory::default_instance());
  model.history_ = LegsOf(run, traits, plan.curve.At(0));
  model.base_ = BaseOf(run, traits, ceiling);
  const std::vector<const RunView*> siblings = ChooseSiblings(run, evidence.siblings);

  Dynamics& dynamics = model.dynamics_;
  dynamics.reference_lr = PeakOf(model.history_);
  if (plan.warming_up) {
    for (const double lr : plan.curve.lr)
      dynamics.reference_lr = std::max(dynamics.reference_lr, lr);
  }
  if (traits.adaptive()) {
    dynamics.speed_power = kAdaptiveSpeedPower;
    dynamics.noise_power = kAdaptiveNoisePower;
  }
  // Under momentum, time runs as the root of the step (Su, Boyd and Candes, 2016).
  if (traits.solver() && traits.ceiling == v1::CEILING_ACCELERATED) dynamics.speed_power = 0.5;
  double longest = dynamics.reference_lr > 0 ? ClockOf(dynamics, model.history_) : 0;
  if (!(longest > 1e-9)) return std::nullopt;
  for (const RunView* sibling : siblings) {
    longest = std::max(longest,
                       ClockOf(dynamics, Align(*sibling, traits, dynamics, plan.curve.At(0)).legs));
  }

  const NoiseFloor& floor = model.floor_ = evidence.floor.value_or(EstimateNoiseFloor(
      traits, traits.loss - model.base_, dynamics.reference_lr, evidence.calibration));
  model.odds_ = floor.odds / (floor.lr > 0 ? std::max(dynamics.Noise(floor.lr), 1e-3) : 1);
  const double lag_scale = floor.source == v1::SOURCE_PRIOR ? 1 : evidence.calibration.lag_scale;
  for (size_t j = 0; j < kLags; ++j) dynamics.lags[j] = lag_scale * kLagShares[j] * longest;

  model.positions_ = Travel(dynamics, model.history_);
  for (const Block& block : run.snapshot->blocks()) model.steps_.push_back(block.step);
  model.from_ceiling_ = traits.solver() && model.AdoptTemplate(run, ceiling);
  if (model.from_ceiling_) return model;
  model.FitCurve(run, siblings);
  model.odds_ = model.fit_.odds();
  return model;
}

bool LossModel::AdoptTemplate(const RunView& run, const v1::Ceiling& ceiling) {
  const bool linear = ceiling.label() == v1::CEILING_CURVATURE;
  const bool power =
      ceiling.label() == v1::CEILING_SUBLINEAR || ceiling.label() == v1::CEILING_ACCELERATED;
  const v1::Estimate& rate = linear ? ceiling.contraction() : ceiling.exponent();
  const bool base_is_floor =
      run.settings.has_f_star() ? base_ == run.settings.f_star() : base_ == ceiling.floor().value();
  if (!(linear || power) || !(rate.value() > 0) || !base_is_floor) return false;

  // The template's rate is against the step, and the slope is against the clock.
  const double speed = dynamics_.Speed(history_.back().lr);
  const double per_step = linear ? -std::log(rate.value()) : rate.value() / (steps_.back() + 1);
  const double slope = per_step * now().clock / speed;
  const double relative = Deviation(rate) / (linear ? rate.value() * per_step : rate.value());
  // Momentum ripples, so the level is a mean over the latest points.
  const Block latest = Merge(LastShare(run.snapshot->blocks(), 0.01));
  const double log_gap = std::log(latest.loss - base_) - per_step * (steps_.back() - latest.step);
  if (!(slope > 0) || !Usable(slope) || !Usable(log_gap) || !Usable(relative)) return false;
  least_error_ = kLeastError;
  if (!run.settings.has_f_star())
    base_error_ = std::fmin(Deviation(ceiling.floor()), GapOf(log_gap));
  fit_ = CurveFit::Known(now().clock, {log_gap, 0}, {slope, slope * relative}, linear ? -1 : 0);
  return true;
}

void LossModel::FitCurve(const RunView& run, std::span<const RunView* const> siblings) {
  CurvePrior prior{.odds = odds_, .odds_spread = floor_.spread, .offsets = {}};
  std::vector<Observation> own = Observe(run.snapshot->blocks(), positions_, base_);
  if (own.empty()) own.push_back({.position = now(), .log_gap = std::log(traits_.loss - base_)});
  AllowForShift(run, *this, own, prior);
  const double range = RangeOf(own);
  least_error_ = kLeastError * range;
  for (Observation& seen : own) seen.variance += std::pow(kMisfit * range, 2);
  fit_ = FitWithHeavyTails(own, prior);

  std::vector<Observation> all;
  int used = 0;
  for (const RunView* sibling : siblings) {
    const Sibling aligned = Align(*sibling, traits_, dynamics_, history_.back().lr);
    const double apart = aligned.apart;
    if (!Usable(apart)) continue;
    std::vector<Position> positions = Travel(dynamics_, aligned.legs);
    for (Position& position : positions) {
      for (double& level : position.noise) level *= aligned.noise;
    }
    std::vector<Observation> theirs = Observe(sibling->snapshot->blocks(), positions, base_);
    if (theirs.empty()) continue;
    const double misfit = kMisfit * RangeOf(theirs) * (1 + 4 * apart);
    for (Observation& seen : theirs) {
      seen.variance += misfit * misfit;
      seen.offset = static_cast<int>(prior.offsets.size());
      all.push_back(seen);
    }
    prior.offsets.push_back({kSiblingOffset + kOffsetPerRate * apart, kTiltPerRate * apart});
    ++used;
  }
  if (used == 0) return;
  all.insert(all.end(), own.begin(), own.end());
  CurveFit joint = FitWithHeavyTails(all, prior);
  // Siblings that pull the fit away from the run itself are not runs of the same model.
  if (Misfit(joint, own) > 2 * Misfit(fit_, own) + least_error_) return;
  fit_ = std::move(joint);
  siblings_used_ = used;
}

Position LossModel::PositionAt(double step) const {
  const size_t index = std::lower_bound(steps_.begin(), steps_.end(), step) - steps_.begin();
  return positions_[std::min(index, positions_.size() - 1)];
}

v1::Estimate LossModel::Loss(const Position& position) const {
  const Gaussian log_gap = fit_.LogGap(position);
  const double noise = fit_.NoisePart(position).mean - fit_.NoisePart(now()).mean;
  const double progress = log_gap.mean - fit_.LogGap(now()).mean - noise;
  const double departure =
      position.clock > now().clock ? std::hypot(kProgressError * progress, kNoiseError * noise) : 0;
  const double reach = kZ90 * std::hypot(log_gap.deviation, departure, least_error_);
  // An error in the base matters as far as the loss has come down to it.
  const double shift = kZ90 * base_error_ * -std::expm1(std::min(progress, 0.0));
  return EstimateOf(base_ + GapOf(log_gap.mean), base_ + GapOf(log_gap.mean - reach) - shift,
                    base_ + GapOf(log_gap.mean + reach) + shift);
}

double LossModel::OddsSpread() const {
  const Gaussian part = fit_.NoisePart({.clock = 0, .noise = {1, 1, 1}});
  const double relative = part.mean > 0 ? part.deviation / part.mean : HUGE_VAL;
  return std::min(std::hypot(relative / std::exp(-floor_.spread / 2), kNoiseError), floor_.spread);
}

v1::Estimate LossModel::RemovableNoise() const {
  const double gap = GapOf(fit_.LogGap(now()).mean);
  // What lingers from a higher rate is not for a further decay to remove.
  Position kept = now();
  const double level = dynamics_.Noise(std::fmin(history_.back().lr, traits_.lr));
  for (double& lagged : kept.noise) lagged = std::min(lagged, level);
  const double odds = std::expm1(std::clamp(fit_.NoisePart(kept).mean, 0.0, 10.0));
  const double reach = std::exp(kZ90 * OddsSpread());
  const auto removable = [&](double o) { return gap * o / (1 + o); };
  return EstimateOf(removable(odds), removable(odds / reach), removable(odds * reach));
}

}  // namespace optatlas
