#include "lib/drift/loss_watch.h"

#include <algorithm>
#include <cmath>

namespace optatlas::drift {
namespace {

// Rows in which only a blow-up raises an alarm: at the start, and after a planned change.
constexpr double kBurnIn = 30;
constexpr double kExcusedRows = 40;
// After a planned change, what is known of the level and the noise counts as this many rows.
constexpr double kAgeAfterChange = 120;
// Noise grows by itself early on: a classifier starts out equally unsure of every batch.
constexpr double kNoiseBurnIn = 150;
// Bars are twice as high at this many rows, and come down as 1 / rows.
constexpr double kCautionRows = 200;
// A bar is at least this many times the largest harmless excursion. Their heights have an
// exponential tail, so after n of them the next exceeds m times the record with chance m! / n^m.
constexpr double kMargin = 3;
// During an excursion its reference still follows the signal over this many rows, so that a slight
// error in it cannot add up to an alarm.
constexpr double kReferenceWindow = 1000;

// A jump sums the rows' surprise, less an allowance for each. Ordinary rows average 1.
constexpr double kJumpAllowance = 2.2;
constexpr double kJumpBar = 4;
// It starts with a row this many standard deviations up, has one that many, and is this short.
constexpr double kJumpStart = 3;
constexpr double kJumpLeast = 6;
constexpr double kJumpRows = 6;
// The surprise at which one row is enough, if it stands for many steps. The Pareto law
// overstates light tails, so chance reaches this far less often than once in e^9.5.
constexpr double kLoneSurprise = 9.5;

// A cumulative sum with allowance k is the best test for a shift of 2 k standard deviations. On
// independent normal noise an excursion reaches h with chance about exp(-2 k h); these bars are
// well above what that needs, for real noise is neither.
constexpr int kSmallShifts = 1;  // The lane.
constexpr Pair kShiftAllowances = {1.25, 0.5};
constexpr Pair kShiftBars = {9, 25};
constexpr double kShiftClip = 3.5;

// A rise too slow for those is caught at this many standard deviations above the lowest mean.
constexpr double kCreepBar = 2;

// A blow-up gives back this share of all that the run has gained and a tenth of the loss, by this
// many standard deviations, for this many rows.
constexpr double kBlowUpShare = 0.25;
constexpr double kBlowUpSigmas = 6;
constexpr int64_t kBlowUpRows = 4;

// Sums the changes from row to row as multiples of the usual one, less an allowance that lies
// between 1 and the 1.7 of a threefold variance.
constexpr double kNoiseAllowance = 1.25;
constexpr double kNoiseClip = 3.5;
constexpr double kNoiseBar = 25;
// Growth below this factor is mild.
constexpr double kMild = 1.8;
// The usual change is taken to be twice its estimate when that rests on this many rows.
constexpr double kYoungNoise = 50;

// Multiplies the bars at the run's `row`th row, while little is known of it.
double Caution(double row) { return 1 + kCautionRows / row; }

}  // namespace

const LossWatch::Alarms& LossWatch::Observe(double loss, const Onset& here, bool coarse) {
  alarms_.rise.reset();
  alarms_.noise.reset();
  const bool alert = loss_.rows() >= kBurnIn && excused_rows_ == 0;
  if (alert) {
    FindJump(loss, here, coarse);
    if (loss_.rows() >= kNoiseBurnIn) FindNoise(std::abs(loss - loss_.last()), here);
    if (!alarms_.rise && jump_.sum() < 2 * kJumpAllowance) {
      tail_.Learn(loss - loss_.level(), loss_.sigma());
    }
  }
  loss_.Add(loss);
  if (alert) {
    if (!alarms_.rise) FindShift(here);
    if (!alarms_.rise) FindCreep(here);
    ++alert_rows_;
    jump_.Fade(alert_rows_);
    shifts_.Fade(alert_rows_);
    growth_.Fade(alert_rows_);
  } else {
    excused_rows_ = std::max(excused_rows_ - 1, 0);
    lowest_mean_ = loss_.mean();
  }
  if (!alarms_.rise) FindBlowUp(here);

  if (alarms_.rise) Rebase(alarms_.rise->value);
  if (alarms_.noise) loss_.ScaleNoise(alarms_.noise->value / loss_.jitter());
  return alarms_;
}

void LossWatch::FindJump(double loss, const Onset& here, bool coarse) {
  const bool first = jump_.at_rest();
  if (first) {
    if (loss - loss_.level() < kJumpStart * loss_.sigma()) [[likely]]
      return;
    jump_reference_ = {loss_.level(), loss_.sigma(), loss_.wander()};
    jump_largest_ = kJumpAllowance;
    jump_worst_ = loss;
  }
  const auto& [level, sigma, wander] = jump_reference_;
  const double surprise = tail_.Surprise((loss - level) / sigma);
  const double increment = surprise - kJumpAllowance;
  // The largest term counts only as much as keeps the excursion alive for a row, so that one hard
  // batch raises no alarm however hard it is.
  jump_.Add(std::min(increment, jump_largest_), here);
  jump_largest_ = first ? increment : std::max(jump_largest_, increment);
  if (jump_.at_rest()) return;

  jump_worst_ = std::max(jump_worst_, loss);
  const double height = (jump_worst_ - level) / (sigma * wander);
  const double caution = Caution(loss_.rows() + 1);
  const bool lasts =
      height > kJumpLeast * caution &&
      jump_.sum() > std::max(kJumpAllowance + kJumpBar * caution, 2 * jump_.record());
  const bool stands_alone =
      coarse && height > kJumpLeast && surprise > std::max(kLoneSurprise, jump_.record());
  if (lasts || stands_alone) {
    jump_.Raise();
    alarms_.rise = LossAlarm{{jump_.onset(), level, jump_worst_}, Shape::kJump, sigma};
    return;
  }
  if (jump_.rows() >= kJumpRows) jump_.Add(-jump_.sum(), here);
}

void LossWatch::FindShift(const Onset& here) {
  const auto first = shifts_.lanes_at_rest();
  const Pair reference = first ? Both(loss_.mean()) : shift_reference_;
  shift_per_sigma_ = first ? Both(1 / loss_.sigma()) : shift_per_sigma_;
  shift_wander_ = first ? Both(loss_.wander()) : shift_wander_;
  const Pair excess = loss_.typical() - reference;
  const Pair z = Min(Max(excess * shift_per_sigma_, Both(-kShiftClip)), Both(kShiftClip));
  shifts_.Add(z - kShiftAllowances, here);
  shift_total_ = (first ? Pair{} : shift_total_) + excess;
  const double age = loss_.mean_age();
  shift_reference_ = reference + excess * (age < kReferenceWindow ? 1 / age : 1 / kReferenceWindow);
  if (shifts_.sum(0) <= kShiftBars[0] && shifts_.sum(1) <= kShiftBars[1]) return;

  for (const int lane : {0, 1}) {
    // A loss that wanders has fewer independent rows, by about the square of how much.
    const double bar = kShiftBars[lane] * shift_wander_[lane] * shift_wander_[lane];
    if (shifts_.sum(lane) <= Caution(loss_.rows()) * std::max(bar, kMargin * shifts_.record(lane)))
      continue;
    shifts_.Raise(lane);
    // A ramp ends at twice its mean, and a step at once its mean.
    const double before = shift_reference_[lane];
    const double mean_excess = shift_total_[lane] / shifts_.rows(lane);
    const bool ramp = shifts_.rows(lane) > 50 && loss_.level() - before > 1.5 * mean_excess;
    alarms_.rise =
        LossAlarm{{shifts_.onset(lane), before, std::max(loss_.level(), before + mean_excess)},
                  ramp ? Shape::kRamp : Shape::kShift,
                  1 / shift_per_sigma_[lane]};
    return;
  }
}

void LossWatch::FindCreep(const Onset& here) {
  // A young mean is too unsteady to set a record.
  if (loss_.mean_age() < 2 * kCautionRows) {
    lowest_mean_ = loss_.mean();
    creep_onset_ = here;
    return;
  }
  lowest_mean_ = std::min(lowest_mean_, loss_.mean());
  creep_onset_ = Pick(loss_.level() <= lowest_mean_, here, creep_onset_);
  const double rise = loss_.mean() - lowest_mean_;
  if (rise <= kCreepBar * loss_.sigma()) [[likely]]
    return;
  const double bar = kCreepBar * Caution(loss_.rows()) * loss_.sigma();
  if (rise <= bar * loss_.wander() ||
      rise <= bar * std::sqrt(kMargin * shifts_.record(kSmallShifts) / kShiftBars[kSmallShifts])) {
    return;
  }
  alarms_.rise = LossAlarm{{creep_onset_, lowest_mean_, std::max(loss_.level(), loss_.mean())},
                           Shape::kRamp,
                           loss_.sigma()};
}

void LossWatch::FindBlowUp(const Onset& here) {
  // The first rows after a move of the level are too few to say where it lies.
  const bool unsettled = loss_.rows() <= kBurnIn ? loss_.rows() <= 3 : loss_.mean_age() <= 8;
  if (unsettled || loss_.level() <= lowest_.value) lowest_ = {loss_.level(), loss_.sigma()};
  const double rise = loss_.last() - lowest_.value;
  blow_up_onset_ = Pick(raised_rows_ == 0, here, blow_up_onset_);
  raised_rows_ = Pick(rise > 2 * lowest_.sigma, raised_rows_ + 1, 0);
  if (rise <= (loss_.rows() <= kBurnIn ? 2 : kBlowUpSigmas) * lowest_.sigma) [[likely]] {
    blown_rows_ = 0;
    return;
  }
  const double gained = loss_.start() - lowest_.value;
  // Before the noise is known, only a loss of many times the first is beyond doubt.
  const double bar = loss_.rows() <= kBurnIn
                         ? gained + 10 * std::abs(loss_.start())
                         : std::max({kBlowUpShare * gained, 0.1 * std::abs(lowest_.value),
                                     kBlowUpSigmas * Caution(loss_.rows()) * lowest_.sigma});
  blown_rows_ = rise > bar ? blown_rows_ + 1 : 0;
  if (blown_rows_ < kBlowUpRows) return;
  alarms_.rise = LossAlarm{{blow_up_onset_, lowest_.value, loss_.last()},
                           raised_rows_ > 3 * kBlowUpRows ? Shape::kRamp : Shape::kJump,
                           lowest_.sigma};
}

void LossWatch::FindNoise(double change, const Onset& here) {
  const auto first = growth_.lanes_at_rest();
  const double generous = loss_.jitter() * (1 + kYoungNoise / loss_.noise_age());
  const Pair usual =
      first ? Both(std::max(loss_.jitter(), std::min(generous, most_jitter_))) : growth_jitter_;
  growth_start_ = first ? Pair{loss_.mean(), loss_.last()} : growth_start_;
  const Pair ratio = change / usual;
  const Pair clipped = Min(ratio, Both(kNoiseClip));
  growth_.Add(clipped - kNoiseAllowance, here);
  growth_total_ = (first ? Pair{} : growth_total_) + Min(ratio, Both(3 * kNoiseClip));
  growth_jitter_ = usual * (1 + (clipped - 1) * (1 / kReferenceWindow));
  if (growth_.sum() <= kNoiseBar ||
      growth_.sum() <= Caution(loss_.rows() + 1) * std::max(kNoiseBar, 2 * growth_.record()))
    return;

  // Larger changes that lead down, as in a cooldown, are progress. So is a mild growth while the
  // loss falls: a model that knows more tells easy batches from hard ones.
  const double jitter = growth_jitter_[0];
  const double growth = growth_total_[0] / growth_.rows();
  const Pair fall = growth_start_ - Pair{loss_.mean(), loss_.last()};
  if (fall[1] > growth_total_[0] * jitter / 4 || (growth < kMild && fall[0] > loss_.sigma() / 2)) {
    growth_.Abandon();
    return;
  }
  growth_.Raise();
  alarms_.noise = Alarm{growth_.onset(), jitter, growth * jitter};
}

void LossWatch::Rebase(double level) {
  loss_.MoveTo(level);
  lowest_ = {level, loss_.sigma()};
  raised_rows_ = blown_rows_ = 0;
  jump_.Abandon();
  shifts_.Abandon();
}

void LossWatch::ExpectFall() {
  most_jitter_ = loss_.jitter() * (1 + kYoungNoise / loss_.rows());
  loss_.Doubt(kAgeAfterChange);
}

void LossWatch::Excuse(double noise_factor) {
  most_jitter_ = 1e101;
  excused_rows_ = static_cast<int>(kExcusedRows);
  loss_.Doubt(kAgeAfterChange);
  loss_.ScaleNoise(noise_factor);
  lowest_.sigma *= noise_factor;
  for (Cusum* test : {&jump_, &shifts_, &growth_}) test->Abandon();
}

void LossWatch::Settle(bool harmless) {
  for (Cusum* test : {&jump_, &shifts_, &growth_}) {
    test->Settle(harmless);
  }
}

void LossWatch::Rewind(double level, double jitter) {
  Settle(false);
  Rebase(level);
  loss_.Restore(level, jitter);
  lowest_.sigma = loss_.sigma();
  Excuse();
}

}  // namespace optatlas::drift
