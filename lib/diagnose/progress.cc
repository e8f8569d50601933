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
// Above this share, it has not yet begun to be.
constexpr double kPeakLr = 0.85;

// Even if a run recovers from each, this many in its recent stretch make it unstable.
constexpr int kManyIncidents = 3;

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

// A line through the trimmed means of 12 bins, so that spikes do not tilt it.
Movement MovementOf(std::span<const Block> blocks, bool scattered) {
  constexpr size_t kBins = 12, kGroupsPerBin = 5;
  Movement movement{.blocks = blocks};
  const std::vector<Block> groups = Regroup(blocks, kBins * kGroupsPerBin);
  const size_t bins = std::min(kBins, groups.size());
  std::vector<double> losses, age, level;
  losses.reserve(groups.size());
  for (const Block& group : groups) losses.push_back(group.loss);
  for (size_t bin = 0; bin < bins; ++bin) {
    const size_t begin = bin * groups.size() / bins, end = (bin + 1) * groups.size() / bins;
    age.push_back(1 - static_cast<double>(begin + end) / static_cast<double>(2 * groups.size()));
    level.push_back(TrimmedMean(std::span(losses).subspan(begin, end - begin), 0.2));
  }
  const Line line = FitLine(age, level);
  movement.gain = line.slope;
  movement.error = line.slope_error;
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
// leaves out the decay, whose gain comes from less noise and not from travel. Where no learning
// rate shows the decay, a later half that follows no power law is left out instead.
void AddExponent(const RunView& run, uint64_t seed, v1::Progress& progress) {
  constexpr int kResamples = 15;  // For each window.
  constexpr int kHalvings = 3;
  const std::span<const Block> blocks = run.snapshot->blocks();
  const bool by_lr = blocks.front().cumulative_lr >= 0;
  const double peak = Merge(blocks).max_lr;
  const auto held = std::find_if(blocks.rbegin(), blocks.rend() - 1,
                                 [&](const Block& block) { return !(block.lr < kPeakLr * peak); });
  // A rate that decays from the outset, as 1 / sqrt(step) does, leaves no stretch before its decay.
  int64_t end = blocks.back().last_step;
  if (held->last_step > end / 20) end = held->last_step;

  Random random(seed);
  std::vector<double> exponents, resamples;
  for (int halvings = 0; halvings < kHalvings && exponents.empty(); ++halvings, end /= 2) {
    for (const int span : {8, 16, 32}) {
      const std::span<const Block> window = Between(blocks, end / span, end);
      const PowerCurve curve(window, FStar(run.settings), by_lr);
      const PowerFit fit = curve.usable() ? curve.Fit() : PowerFit();
      if (!fit.Telling()) continue;
      exponents.push_back(fit.exponent);
      for (int i = 0; i < kResamples; ++i) {
        resamples.push_back(curve.Fit(BootstrapWeights(curve.size(), random)).exponent);
      }
      *progress.mutable_exponent_window() = WindowOf(window);
    }
  }
  if (exponents.empty()) return;
  *progress.mutable_exponent() = BootstrapEstimate(Median(exponents), resamples);
}

// The latest learning rate over the highest. NaN if none is logged.
double LrShare(std::span<const Block> blocks) {
  const double peak = Merge(blocks).max_lr;
  // Some schedulers log a zero once they are done, though no step took it.
  const bool stray = blocks.size() > 1 && blocks.back().lr == 0;
  return blocks[blocks.size() - (stray ? 2 : 1)].lr / peak;
}

// The median of the latest losses: a spike in the last few is not yet the level of the loss.
double LatestLevel(std::span<const Block> blocks) {
  std::vector<double> losses;
  for (const Block& block : blocks.last(std::min(blocks.size(), 2 * kFewestPoints))) {
    losses.push_back(block.loss);
  }
  return Median(losses);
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
        lr_share_(LrShare(blocks_)),
        movement_{.blocks = blocks_} {
    if (blocks_.size() < kFewestPoints) return;
    settled_ = regime.change ? Between(blocks_, regime.change->step) : blocks_;
    if (settled_.size() < Recent(blocks_, kRecentShare / 2).size()) settled_ = blocks_;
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

    const Setback setback =
        FindSetback(blocks_, std::min(now_.loss, LatestLevel(blocks_)), regime_.scatter);
    const std::string rise = absl::StrCat(LossText(now_.loss, setback.excess), ", up from ",
                                          LossText(setback.best_loss, setback.excess),
                                          " near step ", Count(setback.best_step));
    const bool labelled = ceiling_.label() != v1::CEILING_UNDETERMINED;
    const bool rising = setback.clear && movement_.direction > 0 && !labelled;

    // An old incident that never ended counts only while the loss is the worse for it, and no
    // template has held since.
    int recent_incidents = 0;
    const v1::Event* standing = nullptr;
    for (const v1::Event& event : run_.drift.events()) {
      if (event.outcome() == v1::OUTCOME_ROLLED_BACK) continue;
      const bool recent = event.onset_step() >= Recent(blocks_, kRecentShare).front().first_step;
      recent_incidents += recent ? 1 : 0;
      const bool counts = labelled ? recent && setback.clear : recent || setback.clear;
      if (event.outcome() != v1::OUTCOME_RECOVERED && counts) standing = &event;
    }
    const bool lasting = standing != nullptr && standing->outcome() == v1::OUTCOME_NOT_RECOVERING;
    const bool runaway = rising && regime_.scatter == 0;
    if (!labelled && (setback.blown_up || (setback.undone && (lasting || runaway)) ||
                      (setback.clear && lasting && standing->kind() == v1::EVENT_DIVERGENCE))) {
      return Finding{v1::PHASE_DIVERGED, absl::StrCat("the run has diverged: the loss is ", rise)};
    }
    if (standing != nullptr) {
      return Finding{v1::PHASE_UNSTABLE,
                     absl::StrCat("the run is unstable: it has not ", lasting ? "" : "yet ",
                                  "recovered from the ", IncidentName(standing->kind()),
                                  " at step ", Count(standing->onset_step()))};
    }
    if (recent_incidents >= kManyIncidents && !labelled) {
      return Finding{v1::PHASE_UNSTABLE,
                     absl::StrCat("the run is unstable: it had ", recent_incidents,
                                  " incidents in its last third")};
    }
    if (rising || (setback.undone && !labelled)) {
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
        (earlier.lr > middle.lr || &earlier <= &middle)) {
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
    if (recent.max_lr == 0 && movement_.direction == 0) {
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

  std::string SpentLr() const {
    return absl::StrCat("the learning rate is down to ",
                        lr_share_ < 0.01 ? "under 1%" : Percent(lr_share_), " of its peak");
  }

  Finding Descent() const {
    const std::string fall = absl::StrCat("the loss is ", Loss(), ", down ",
                                          Number(movement_.gain, 2), " over ", movement_.Span());
    std::string cause = "more steps still help";
    if (lr_share_ < kSpentLr) {
      cause = SpentLr();
    } else if (lr_share_ < kPeakLr) {
      cause = absl::StrCat("more steps still help, at ", Percent(lr_share_),
                           " of the peak learning rate");
    } else if (slow_ && regime_.scatter > 0) {
      cause = "the run is still descending, slowly under its noise";
    }
    return {v1::PHASE_DESCENDING, absl::StrCat(cause, ": ", fall)};
  }

  bool EverFell() const {
    return blocks_.front().loss - now_.loss > kZ90 * regime_.scatter ||
           MovementOf(blocks_, true).direction < 0;
  }

  // Noise can hide a slow descent, so this bounds the gain and never says that there is none.
  Finding Level() const {
    const double most = std::max(movement_.gain, 0.0) + kZ90 * movement_.error;
    const std::string bound = absl::StrCat("the loss is near ", Loss(), ", and any gain over ",
                                           movement_.Span(), " is under ", Number(most, 2));
    if (ceiling_.label() != v1::CEILING_NOISE && lr_share_ < kSpentLr) {
      return {regime_.scatter > 0 ? v1::PHASE_NOISE_DOMINATED : v1::PHASE_PLATEAU,
              absl::StrCat(SpentLr(), ": ", bound)};
    }
    if (regime_.scatter == 0) {
      return {v1::PHASE_PLATEAU, absl::StrCat("the run is on a plateau: ", bound)};
    }
    return {v1::PHASE_NOISE_DOMINATED,
            absl::StrCat(ceiling_.label() == v1::CEILING_NOISE ? "noise limits this run: "
                                                               : "noise hides any progress: ",
                         bound, EverFell() ? "" : ", with no clear fall since the first point")};
  }

  const RunView& run_;
  const Regime& regime_;
  const v1::Ceiling& ceiling_;
  std::span<const Block> blocks_;
  std::span<const Block> settled_;  // Since the last change, if that leaves enough.
  Smoothed now_;
  double lr_share_;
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
  if (finding.phase == v1::PHASE_DIVERGED) return progress;
  *progress.mutable_gain() = NormalEstimate(movement.gain, movement.error);
  if (ceiling.label() != v1::CEILING_CURVATURE && finding.phase != v1::PHASE_WARMING_UP) {
    AddExponent(run, seed, progress);
  }
  if (const auto overfitting = FindOverfitting(*run.snapshot, regime.scatter > 0)) {
    *progress.mutable_overfitting() = *overfitting;
    if (finding.phase != v1::PHASE_UNSTABLE) progress.set_text(OverfittingClause(*overfitting));
  }
  return progress;
}

}  // namespace optatlas::diagnosis
