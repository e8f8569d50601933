#include "lib/diagnose/ceiling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/diagnose/estimate.h"
#include "lib/stats/summary.h"

namespace optatlas::diagnosis {
namespace {

// Spread evenly over the windows. They fix an evidence score to within 0.05.
constexpr int kResamples = 90;
constexpr int kMajority = Windows::kCount / 2 + 1;
// A label's evidence must be this much, and this many times that of any other.
constexpr double kLeastEvidence = 0.25;
constexpr double kDominance = 3;

// The verdicts on the windows themselves, and on their resamples.
struct Trials {
  std::vector<Verdict> windows;
  std::vector<Verdict> resamples;

  // The median of `read` over the windows, with an interval that thus covers the choice of window
  // too. `read` gives NaN where it has no value. Empty if no window gives one.
  v1::Estimate Estimate(absl::FunctionRef<double(const Verdict&)> read) const {
    const auto values = [&](const std::vector<Verdict>& verdicts) {
      std::vector<double> finite;
      for (const Verdict& verdict : verdicts) {
        if (const double value = read(verdict); std::isfinite(value)) finite.push_back(value);
      }
      return finite;
    };
    const std::vector<double> direct = values(windows);
    return direct.empty() ? v1::Estimate() : BootstrapEstimate(Median(direct), values(resamples));
  }
};

double ShareWith(std::span<const Verdict> verdicts, v1::CeilingLabel label) {
  const auto gives = [&](const Verdict& verdict) { return verdict.Label() == label; };
  return static_cast<double>(std::count_if(verdicts.begin(), verdicts.end(), gives)) /
         static_cast<double>(verdicts.size());
}

int WindowsFitting(const Trials& trials, v1::CeilingLabel label) {
  return static_cast<int>(std::count_if(trials.windows.begin(), trials.windows.end(),
                                        [&](const Verdict& v) { return v.flags[label] == 0; }));
}

bool Binds(const Trials& trials, v1::CeilingLabel label) {
  const double evidence = ShareWith(trials.resamples, label);
  const auto contested = [&](const Verdict& v) {
    return v.flags[label] == 0 && v.Label() != label;
  };
  return WindowsFitting(trials, label) >= kMajority && evidence >= kLeastEvidence &&
         std::none_of(trials.windows.begin(), trials.windows.end(), contested) &&
         std::all_of(kCeilings.begin(), kCeilings.end(), [&](v1::CeilingLabel rival) {
           return rival == label || evidence >= kDominance * ShareWith(trials.resamples, rival);
         });
}

// None if the template fits most windows. Else those that most windows raise or, failing that, any.
void AddFlags(const Trials& trials, v1::TemplateFit& fit) {
  if (WindowsFitting(trials, fit.label()) >= kMajority) return;
  for (const int least : {kMajority, 1}) {
    for (int number = v1::FitFlag_MIN; number <= v1::FitFlag_MAX; ++number) {
      const auto flag = static_cast<v1::FitFlag>(number);
      const auto raises = [&](const Verdict& v) { return v.flags[fit.label()] & FlagBit(flag); };
      if (std::count_if(trials.windows.begin(), trials.windows.end(), raises) >= least) {
        fit.add_flags(flag);
      }
    }
    if (!fit.flags().empty()) return;
  }
}

double TextbookExponent(v1::CeilingLabel label) {
  return label == v1::CEILING_ACCELERATED ? 2 : label == v1::CEILING_SUBLINEAR ? 1 : 0.5;
}

// The template `label` as one verdict has fitted it, seen from the end of the regime.
class Law {
 public:
  Law(const Verdict& verdict, v1::CeilingLabel label, const Block& end)
      : step_(static_cast<double>(end.last_step)) {
    if (label == v1::CEILING_NOISE) {
      floor_ = verdict.level_floor;
    } else if (label != v1::CEILING_CURVATURE) {
      if (!verdict.power || verdict.power->gap == 0) return;
      exponent_ = verdict.power->exponent;
      floor_ = verdict.power->floor;
      gap_ = verdict.power->gap;
    } else if (verdict.geometric && verdict.geometric->rate > 0) {
      rate_ = verdict.geometric->rate / step_;
      gap_ = verdict.geometric->gap;
      floor_ = end.last_loss - gap_;
    }
  }

  // Each is NaN if the template has none, or could not be fitted.
  double floor() const { return floor_; }
  double gap() const { return gap_; }
  double exponent() const { return exponent_; }
  double rate() const { return rate_; }  // E-folds a step.

  // The step at which the loss is `target`. Infinite if it never is.
  double StepOf(double target) const {
    if (target <= floor_) return INFINITY;
    const double folds = std::log(gap_ / (target - floor_));
    return std::isnan(rate_) ? step_ * std::exp(folds / exponent_) : step_ + folds / rate_;
  }

 private:
  double step_;
  double floor_ = kNaN;
  double gap_ = kNaN;
  double exponent_ = kNaN;
  double rate_ = kNaN;
};

v1::TemplateFit DescribeTemplate(const Trials& trials, v1::CeilingLabel label, const Block& end,
                                 const PowerCurve& curve) {
  v1::TemplateFit fit;
  fit.set_label(label);
  fit.set_evidence(ShareWith(trials.resamples, label));
  AddFlags(trials, fit);
  const auto estimate = [&](double (Law::*part)() const) {
    return trials.Estimate([&](const Verdict& v) { return (Law(v, label, end).*part)(); });
  };
  if (v1::Estimate floor = estimate(&Law::floor); floor.has_value()) *fit.mutable_floor() = floor;
  if (const v1::Estimate gap = estimate(&Law::gap); gap.has_value()) fit.set_gap(gap.value());
  if (label == v1::CEILING_NOISE) {
    const v1::Estimate wander =
        trials.Estimate([](const Verdict& v) { return v.level ? v.level->wander : kNaN; });
    if (wander.has_value()) fit.set_distance(std::sqrt(wander.value()));
  } else if (label != v1::CEILING_CURVATURE) {
    if (fit.has_floor()) *fit.mutable_exponent() = estimate(&Law::exponent);
    if (curve.usable()) fit.set_distance(curve.FitExponent(TextbookExponent(label)).distance);
  } else {
    const v1::Estimate rate = estimate(&Law::rate);
    if (curve.usable()) fit.set_distance(curve.GeometricDistance(rate.value()));
    if (!rate.has_value()) return fit;
    *fit.mutable_contraction() =
        trials.Estimate([&](const Verdict& v) { return std::exp(-Law(v, label, end).rate()); });
  }
  return fit;
}

// Gradient descent shrinks the gap along a direction of curvature mu by (1 - lr mu)^2 a step.
// Momentum b acts as a learning rate of lr / (1 - b); the descent ratio measures that factor.
void AddCurvature(const Trials& trials, const Clues& clues, const v1::RunSettings& settings,
                  const Block& end, v1::Ceiling& ceiling) {
  const double momentum = settings.momentum() < 1 ? settings.momentum() : 0;
  const double lr =
      end.lr * (clues.descent_ratio > kMostPlainRatio ? clues.descent_ratio : 1 / (1 - momentum));
  // An adaptive method rescales its steps, so its rate says nothing of the loss's own curvature.
  if (!(lr > 0) || clues.adaptive) return;
  const auto mu = [&](const Verdict& verdict) {
    return -std::expm1(-Law(verdict, v1::CEILING_CURVATURE, end).rate() / 2) / lr;
  };
  *ceiling.mutable_mu() = trials.Estimate(mu);
  if (!settings.has_smoothness()) return;
  *ceiling.mutable_condition_number() =
      trials.Estimate([&](const Verdict& verdict) { return settings.smoothness() / mu(verdict); });
}

void AddStepsToTarget(const Trials& trials, v1::CeilingLabel label, const Block& end, double target,
                      v1::Ceiling& ceiling) {
  constexpr double kNever = 1e18;
  v1::Estimate steps = trials.Estimate([&](const Verdict& verdict) {
    const double step = Law(verdict, label, end).StepOf(target);
    return std::clamp(step - static_cast<double>(end.last_step), 1.0, kNever);
  });
  if (!steps.has_value() || steps.value() >= kNever) return;
  if (steps.high() >= kNever) steps.clear_high();
  *ceiling.mutable_target()->mutable_steps() = steps;
}

}  // namespace

v1::Ceiling NameCeiling(const Regime& regime, const Clues& clues, const v1::RunSettings& settings,
                        std::optional<double> target, uint64_t seed) {
  v1::Ceiling ceiling;
  ceiling.set_label(v1::CEILING_UNDETERMINED);
  if (regime.rounding_step) ceiling.set_rounding_step(*regime.rounding_step);
  if (!std::isnan(clues.descent_ratio)) ceiling.set_descent_ratio(clues.descent_ratio);
  if (regime.blocks.empty()) return ceiling;
  const Block& end = regime.blocks.back();

  const std::optional<double> f_star = FStar(settings);
  std::vector<Windows> windows;
  Trials trials;
  Random random(seed);
  for (int index = 0; index < Windows::kCount; ++index) {
    const Windows& window = windows.emplace_back(regime, clues, f_star, index);
    trials.windows.push_back(window.Judge());
    for (int i = 0; i < kResamples / Windows::kCount; ++i) {
      trials.resamples.push_back(window.Judge(&random));
    }
  }

  v1::CeilingLabel leader = kCeilings[0];
  for (const v1::CeilingLabel label : kCeilings) {
    if (ShareWith(trials.windows, label) > ShareWith(trials.windows, leader)) leader = label;
  }
  const double agreement = ShareWith(trials.windows, leader);
  ceiling.set_agreement(agreement);
  // Distances can be compared only on one stretch: the leader's or, where nothing fits, the widest.
  const auto stretch_of = [&](const Windows& window) {
    const auto stretch = window.StretchFor(agreement > 0 ? leader : v1::CEILING_SUBLINEAR);
    return stretch.empty() ? window.StretchFor(v1::CEILING_NOISE) : stretch;
  };
  const PowerCurve curve(stretch_of(windows[Windows::kCount / 2]), f_star);
  for (const v1::CeilingLabel label : kCeilings) {
    v1::TemplateFit& fit = *ceiling.add_templates() = DescribeTemplate(trials, label, end, curve);
    const std::span<const Block> stretch = windows[Windows::kCount / 2].StretchFor(label);
    if (!stretch.empty()) *fit.mutable_window() = WindowOf(stretch);

    if (!Binds(trials, label)) continue;
    ceiling.set_label(label);
    *ceiling.mutable_floor() = fit.floor();
    if (fit.has_contraction()) *ceiling.mutable_contraction() = fit.contraction();
    if (fit.has_exponent()) *ceiling.mutable_exponent() = fit.exponent();
  }

  for (int index = 0; index < Windows::kCount; ++index) {
    const std::span<const Block> stretch = stretch_of(windows[index]);
    if (stretch.empty()) continue;
    v1::WindowVote& vote = *ceiling.add_votes();
    vote.set_label(trials.windows[index].Label());
    *vote.mutable_window() = WindowOf(stretch);
    *ceiling.mutable_window() = vote.window();
  }

  if (ceiling.label() == v1::CEILING_UNDETERMINED) {
    const v1::Estimate exponent = trials.Estimate([](const Verdict& verdict) {
      return verdict.power && verdict.power->Telling() ? verdict.power->exponent : kNaN;
    });
    if (!exponent.has_value()) return ceiling;
    *ceiling.mutable_exponent() = exponent;
    // At one learning rate, a network keeps to its power law even though it has no label.
    if (target && clues.steady_lr && !regime.rounding_step)
      AddStepsToTarget(trials, v1::CEILING_SUBLINEAR, end, *target, ceiling);
    return ceiling;
  }
  if (ceiling.label() == v1::CEILING_CURVATURE) AddCurvature(trials, clues, settings, end, ceiling);
  if (target && !regime.rounding_step)
    AddStepsToTarget(trials, ceiling.label(), end, *target, ceiling);
  return ceiling;
}

}  // namespace optatlas::diagnosis
