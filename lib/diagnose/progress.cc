#include "lib/diagnose/progress.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "lib/diagnose/estimate.h"
#include "lib/diagnose/fits.h"
#include "lib/diagnose/templates.h"
#include "lib/diagnose/texture.h"
#include "lib/diagnose/wording.h"
#include "lib/stats/line.h"
#include "lib/stats/summary.h"

namespace optatlas::diagnosis {
namespace {

constexpr size_t kFewestPoints = 8;
// The phase is judged on the last third of the points. A descent too slow to show there is looked
// for over longer stretches, up to the one that the noise template must find flat.
constexpr double kRecentShare = 1.0 / 3;
constexpr double kSlowShares[] = {kLevelShare, kTrendShare};
// Under this share of its peak, the learning rate has been decayed for good.
constexpr double kSpentLr = 0.12;

// How the loss moved over a stretch.
struct Movement {
  std::span<const Block> blocks;
  double gain = 0;  // Positive if it fell.
  double error = 0;
  int direction = 0;  // -1 for a clear fall, 1 for a clear rise.

  std::string Span() const {
    return absl::StrCat("the last ", Count(blocks.back().last_step - blocks.front().first_step),
                        " steps");
  }
};

// A line through the medians of 12 bins, so that spikes do not tilt it.
Movement MovementOf(std::span<const Block> blocks, bool scattered) {
  constexpr size_t kBins = 12, kGroupsPerBin = 5;
  Movement movement{.blocks = blocks};
  const std::vector<Block> groups = Regroup(blocks, kBins * kGroupsPerBin);
  const size_t bins = std::min(kBins, groups.size());
  std::vector<double> age, loss;
  for (size_t bin = 0; bin < bins; ++bin) {
    std::vector<double> steps, losses;
    for (size_t i = bin * groups.size() / bins; i < (bin + 1) * groups.size() / bins; ++i) {
      steps.push_back(groups[i].step);
      losses.push_back(groups[i].loss);
    }
    age.push_back(blocks.back().step - Mean(steps));
    loss.push_back(TrimmedMean(losses, 0.2));
  }
  const Line line = FitLine(age, loss);
  const double steps = blocks.back().step - blocks.front().step;
  movement.gain = line.slope * steps;
  movement.error = line.slope_error * steps;
  // Ranks show a steep decay or growth that a line fits too badly to find.
  const double trend = LevelCurve(blocks).Fit().trend;
  if (std::abs(trend) > kClearTrend && trend * movement.gain < 0) {
    movement.direction = trend > 0 ? 1 : -1;
  }
  const Block all = Merge(blocks.subspan(1));
  if (!scattered && (all.rise == 0 || all.fall == 0)) {
    movement.gain = all.fall - all.rise;
    movement.error = 0;
    movement.direction = (all.rise > 0 ? 1 : 0) - (all.fall > 0 ? 1 : 0);
  }
  return movement;
}

std::span<const Block> Recent(std::span<const Block> blocks, double share) {
  return blocks.last(
      std::min(blocks.size(), std::max(LastShare(blocks, share).size(), kFewestPoints)));
}

// The power law in the cumulative learning rate, which is how far the optimizer has travelled. It
// leaves out the final decay, whose gain comes from less noise and not from travel.
std::optional<v1::Estimate> TravelExponent(const RunView& run, uint64_t seed) {
  constexpr int kResamples = 40;
  std::span<const Block> blocks = run.snapshot->blocks();
  const bool by_lr = blocks.front().cumulative_lr >= 0;
  const double peak = Merge(blocks).max_lr;
  while (by_lr && blocks.size() > 1 && blocks.back().lr < peak / 2) {
    blocks = blocks.first(blocks.size() - 1);
  }
  const auto f_star =
      run.settings.has_f_star() ? std::optional(run.settings.f_star()) : std::nullopt;
  const PowerCurve curve(Between(blocks, blocks.back().last_step / 8), f_star, by_lr);
  if (!curve.usable()) return std::nullopt;
  const PowerFit fit = curve.Fit();
  if (!fit.Telling()) return std::nullopt;
  Random random(seed);
  std::vector<double> exponents(kResamples);
  for (double& p : exponents) p = curve.Fit(BootstrapWeights(curve.size(), random)).exponent;
  return BootstrapEstimate(fit.exponent, exponents);
}

// The held-out loss has clearly risen since its best, while the training loss has clearly fallen.
std::optional<v1::Overfitting> FindOverfitting(const Snapshot& snapshot, bool scattered) {
  constexpr size_t kFewestSinceBest = 4;
  std::vector<double> step, loss;
  std::vector<int64_t> steps;
  for (const Evaluation& evaluation : snapshot.evaluations()) {
    if (!Usable(evaluation.eval_loss)) continue;
    steps.push_back(evaluation.step);
    step.push_back(static_cast<double>(evaluation.step));
    loss.push_back(evaluation.eval_loss);
  }
  const size_t best = std::min_element(loss.begin(), loss.end()) - loss.begin();
  if (loss.size() - best < kFewestSinceBest) return std::nullopt;
  // The best is low partly by luck, so the rise must show without it.
  const Line line = FitLine(std::span(step).subspan(best + 1), std::span(loss).subspan(best + 1));
  const auto degrees = static_cast<double>(loss.size() - best - 3);
  // About Student's 99th percentile.
  const double clear = 2.33 + 4 / degrees + 4 / (degrees * degrees);
  const std::span<const Block> since = Between(snapshot.blocks(), steps[best]);
  if (!(line.slope > clear * line.slope_error) || since.size() < kFewestSinceBest ||
      MovementOf(since, scattered).direction >= 0) {
    return std::nullopt;
  }
  v1::Overfitting overfitting;
  overfitting.set_best_step(steps[best]);
  overfitting.set_best_eval_loss(loss[best]);
  overfitting.set_eval_loss(loss.back());
  return overfitting;
}

struct Finding {
  v1::Phase phase;
  std::string text;
};

// Reads the phase off a run, the gravest possibility first.
class PhaseReader {
 public:
  PhaseReader(const RunView& run, const Regime& regime, const v1::Ceiling& ceiling)
      : run_(run),
        regime_(regime),
        ceiling_(ceiling),
        blocks_(run.snapshot->blocks()),
        now_(SmoothedLoss(blocks_)),
        lr_share_(blocks_.back().lr / Merge(blocks_).max_lr),
        movement_{.blocks = blocks_} {
    if (blocks_.size() < kFewestPoints) return;
    settled_ = regime.change ? Between(blocks_, regime.change->step) : blocks_;
    if (settled_.size() < kFewestPoints) settled_ = blocks_;
    const size_t recent = std::min(Recent(blocks_, kRecentShare).size(), settled_.size());
    movement_ = MovementOf(blocks_.last(recent), regime.scatter > 0);
    for (const double share : kSlowShares) {
      const std::span<const Block> longer = Recent(blocks_, share);
      if (movement_.direction != 0 || longer.size() > settled_.size()) break;
      const Movement slow = MovementOf(longer, regime.scatter > 0);
      if (slow.direction > 0 || (slow.direction < 0 && ceiling.label() == v1::CEILING_NOISE)) break;
      movement_ = slow;
      slow_ = true;
    }
  }

  const Movement& movement() const { return movement_; }
  const Smoothed& now() const { return now_; }

  Finding Read() const {
    if (auto finding = Trouble()) return *finding;
    if (auto finding = Beginning()) return *finding;
    if (auto finding = Rest()) return *finding;
    if (ceiling_.label() == v1::CEILING_NOISE) return Level();
    if (ceiling_.label() != v1::CEILING_UNDETERMINED) {
      return {v1::PHASE_DESCENDING, CeilingClause(ceiling_)};
    }
    return movement_.direction < 0 ? Descent() : Level();
  }

 private:
  std::string Loss() const { return LossText(now_.loss, std::max(movement_.gain, now_.error)); }

  std::optional<Finding> Trouble() const {
    if (!Usable(run_.snapshot->last()->loss())) {
      return Finding{v1::PHASE_DIVERGED,
                     absl::StrCat("the run has diverged: its loss has not been finite since step ",
                                  Count(blocks_.back().last_step))};
    }
    if (blocks_.size() < kFewestPoints) return std::nullopt;

    // The best level is a mean over 1/50 of the run, so that no lucky batch sets it.
    const std::vector<Block> groups = Regroup(blocks_, regime_.scatter > 0 ? 50 : 500);
    const Block& best =
        *std::min_element(groups.begin(), groups.end(),
                          [](const Block& a, const Block& b) { return a.loss < b.loss; });
    const double excess = std::min(now_.loss, groups.back().loss) - best.loss;
    const double gained = blocks_.front().loss - best.loss;
    const std::string rise = absl::StrCat(
        LossText(now_.loss, excess), ", up from ", LossText(best.loss, excess), " near step ",
        Count(best.first_step + (best.last_step - best.first_step) / 2));
    const bool above =
        excess > std::max(4 * regime_.scatter / std::sqrt(best.rows), regime_.quantum);
    // Having given back most of all that it gained, a run is no better than a new one.
    const bool undone = above && excess > gained / 2 && excess > kFar * regime_.scatter &&
                        ceiling_.label() == v1::CEILING_UNDETERMINED;

    int recent_incidents = 0;
    const v1::Event* standing = nullptr;
    for (const v1::Event& event : run_.drift.events()) {
      if (event.outcome() == v1::OUTCOME_ROLLED_BACK) continue;
      if (event.onset_step() >= Recent(blocks_, kRecentShare).front().first_step)
        ++recent_incidents;
      if (event.outcome() != v1::OUTCOME_RECOVERED) standing = &event;
    }
    const bool lasting = standing != nullptr && standing->outcome() == v1::OUTCOME_NOT_RECOVERING;
    const bool runaway = movement_.direction > 0 && regime_.scatter == 0;
    if ((undone && (lasting || runaway)) ||
        (above && lasting && standing->kind() == v1::EVENT_DIVERGENCE)) {
      return Finding{v1::PHASE_DIVERGED, absl::StrCat("the run has diverged: the loss is ", rise)};
    }
    if (standing != nullptr) {
      return Finding{v1::PHASE_UNSTABLE,
                     absl::StrCat("the run is unstable: it has not ", lasting ? "" : "yet ",
                                  "recovered from the ", IncidentName(standing->kind()),
                                  " at step ", Count(standing->onset_step()))};
    }
    if (recent_incidents >= 3) {
      return Finding{v1::PHASE_UNSTABLE,
                     absl::StrCat("the run is unstable: it had ", recent_incidents,
                                  " incidents in its last third, and recovered from each")};
    }
    if (ceiling_.label() == v1::CEILING_UNDETERMINED &&
        (undone ||
         (above && movement_.direction > 0 && movement_.gain < -kFar * regime_.scatter))) {
      return Finding{v1::PHASE_UNSTABLE, absl::StrCat("the loss has risen: it is ", rise)};
    }
    return std::nullopt;
  }

  std::optional<Finding> Beginning() const {
    // A warm-up is a rise that has gone on since the first point, not a restart of the schedule.
    const Block& last = blocks_.back();
    const Block& earlier =
        blocks_[blocks_.size() - 1 - std::max<size_t>(blocks_.size() / 20, blocks_.size() > 1)];
    const Block& middle = blocks_[(blocks_.size() - 1) / 2];
    if (lr_share_ >= 1 && last.lr > earlier.lr && last.lr > 1.1 * middle.lr &&
        earlier.lr >= middle.lr) {
      return Finding{v1::PHASE_WARMING_UP,
                     absl::StrCat("the run is warming up: the learning rate has reached ",
                                  Number(last.lr, 3), " and the loss ", Loss())};
    }
    if (blocks_.size() >= kFewestPoints) return std::nullopt;
    return Finding{v1::PHASE_STARTING,
                   absl::StrCat("the run has only just begun: the loss is ", Loss(), " after ",
                                blocks_.size(), blocks_.size() == 1 ? " point" : " points")};
  }

  std::optional<Finding> Rest() const {
    const Block recent = Merge(Recent(blocks_, 0.1));
    if (recent.max_lr == 0) {
      return Finding{v1::PHASE_PLATEAU,
                     absl::StrCat("the learning rate is 0, so the loss stays at ", Loss())};
    }
    if (regime_.quantum == 0) {
      return Finding{v1::PHASE_PLATEAU,
                     absl::StrCat("the loss has been exactly ", Loss(), " from the start")};
    }
    if (!regime_.rounding_step) return std::nullopt;
    return Finding{v1::PHASE_CONVERGED,
                   absl::StrCat("the loss has converged to rounding: it has been ",
                                LossText(now_.loss, regime_.quantum), " since step ",
                                Count(*regime_.rounding_step))};
  }

  Finding Descent() const {
    const std::string fall = absl::StrCat("the loss is ", Loss(), ", down ",
                                          Number(movement_.gain, 2), " over ", movement_.Span());
    std::string cause = "the run needs more steps";
    if (lr_share_ < kSpentLr) {
      cause = lr_share_ < 0.001 ? "the learning rate has decayed to nothing"
                                : absl::StrCat("the learning rate has decayed to ",
                                               Percent(lr_share_), " of its peak");
    } else if (lr_share_ < 0.8) {
      cause = absl::StrCat("the run is descending, at ", Percent(lr_share_),
                           " of its peak learning rate");
    } else if (slow_ && regime_.scatter > 0) {
      cause = "the run is still descending, slowly under its noise";
    } else {
      cause = "the run is still descending";
    }
    return {v1::PHASE_DESCENDING, absl::StrCat(cause, ": ", fall)};
  }

  // Noise can hide a slow descent, so this bounds the gain and never says that there is none.
  Finding Level() const {
    const double most = std::max(movement_.gain, 0.0) + kZ90 * movement_.error;
    const std::string bound = absl::StrCat("the loss is near ", Loss(), ", and any gain over ",
                                           movement_.Span(), " is under ", Number(most, 2));
    if (ceiling_.label() != v1::CEILING_NOISE && lr_share_ < kSpentLr) {
      return {v1::PHASE_PLATEAU, absl::StrCat("the learning rate has decayed to ",
                                              Percent(lr_share_), " of its peak: ", bound)};
    }
    if (regime_.scatter == 0) {
      return {v1::PHASE_PLATEAU, absl::StrCat("the run is on a plateau: ", bound)};
    }
    return {v1::PHASE_NOISE_DOMINATED,
            absl::StrCat(ceiling_.label() == v1::CEILING_NOISE ? "noise limits this run: "
                                                               : "noise hides any progress: ",
                         bound)};
  }

  // Scatters by which a rise must stand out to be more than the loss's usual wandering.
  static constexpr double kFar = 3;

  const RunView& run_;
  const Regime& regime_;
  const v1::Ceiling& ceiling_;
  std::span<const Block> blocks_;
  std::span<const Block> settled_;  // Since the last change, if that leaves enough.
  Smoothed now_;
  double lr_share_;  // Of the peak. NaN if none is logged.
  Movement movement_;
  bool slow_ = false;  // The movement is over more than the recent stretch.
};

}  // namespace

v1::Progress AssessProgress(const RunView& run, const Regime& regime, const v1::Ceiling& ceiling,
                            uint64_t seed) {
  const PhaseReader reader(run, regime, ceiling);
  const Finding finding = reader.Read();
  v1::Progress progress;
  progress.set_phase(finding.phase);
  progress.set_text(finding.text);
  progress.set_loss(reader.now().loss);
  const Movement& movement = reader.movement();
  if (movement.blocks.size() < kFewestPoints) return progress;

  progress.set_scatter(regime.scatter);
  *progress.mutable_window() = WindowOf(movement.blocks);
  *progress.mutable_gain() = NormalEstimate(movement.gain, movement.error);
  if (finding.phase == v1::PHASE_DIVERGED) return progress;
  if (ceiling.label() != v1::CEILING_CURVATURE && finding.phase != v1::PHASE_WARMING_UP) {
    if (const auto exponent = TravelExponent(run, seed)) *progress.mutable_exponent() = *exponent;
  }
  if (const auto overfitting = FindOverfitting(*run.snapshot, regime.scatter > 0)) {
    *progress.mutable_overfitting() = *overfitting;
    if (finding.phase != v1::PHASE_UNSTABLE) progress.set_text(OverfittingClause(*overfitting));
  }
  return progress;
}

}  // namespace optatlas::diagnosis
