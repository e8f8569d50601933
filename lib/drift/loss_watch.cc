#include "lib/drift/loss_watch.h"

#include <algorithm>
#include <cmath>

namespace optatlas::drift {
namespace {

constexpr double kLevelWindow = 12;
constexpr double kMeanWindow = 400;
constexpr double kNoiseWindow = 200;
constexpr double kBurnIn = 30;
constexpr double kExcusedRows = 50;
constexpr double kCautionRows = 100;
constexpr double kClip = 3;
constexpr double kTailStart = 2;
constexpr double kPriorRows = 100;
constexpr double kPriorRate = 0.04;
constexpr double kPriorIndex = 0.2;
constexpr double kJumpAllowance = 2.5;
constexpr double kJumpBar = 5;
constexpr double kJumpMargin = 2;
constexpr double kLoneBar = 12;
constexpr double kShiftAllowance = 0.5;
constexpr double kShiftBar = 25;
constexpr double kShiftMargin = 3;
constexpr double kRampBar = 2;
constexpr double kNoiseAllowance = 1.3;
constexpr double kNoiseBar = 25;
constexpr double kNoiseMargin = 2;
constexpr double kBlowUpSigmas = 6;
constexpr double kNoiseBurnIn = 150;
constexpr double kNoiseForget = 6;
constexpr double kDevCap = 3;
constexpr double kJumpStart = 3;
constexpr double kJumpLeast = 6;
constexpr double kLoneMargin = 1;
constexpr double kJumpRows = 6;
constexpr double kCreep = 1000;
constexpr double kFall = 0.5;

}  // namespace

double LossWatch::Tail::Surprise(double z) const {
  const double exceedances = exceedances_ + kPriorRows * kPriorRate;
  const double at_start = std::log((rows_ + kPriorRows) / exceedances);
  if (z <= kTailStart) return at_start * z / kTailStart;
  const double index = (log_excess_ + kPriorRows * kPriorRate * kPriorIndex) / exceedances;
  return at_start + std::log(z / kTailStart) / index;
}

void LossWatch::Tail::Learn(double z) {
  rows_ += 1;
  if (z > kTailStart) {
    exceedances_ += 1;
    log_excess_ += std::min(std::log(z / kTailStart), 3.0);
  }
  if (rows_ >= 4000) {
    rows_ /= 2;
    exceedances_ /= 2;
    log_excess_ /= 2;
  }
}

double LossWatch::noise() const { return sigma_; }

double LossWatch::Caution() const { return 1 + kCautionRows / rows_; }

LossWatch::Alarms LossWatch::Observe(double loss, const Onset& here, bool coarse) {
  rows_ += 1;
  if (rows_ == 1) {
    start_ = last_ = before_last_ = loss;
    sigma_ = std::max(std::abs(loss), 1e-100);
    Rebase(loss);
  }
  if (rows_ <= 3) start_ = std::max(start_, loss);

  Alarms alarms;
  const bool alert = rows_ > kBurnIn && excused_rows_ == 0;
  if (excused_rows_ > 0) --excused_rows_;
  if (alert) alarms.rise = FindJump(loss, here, coarse);
  if (alert && rows_ > kNoiseBurnIn) alarms.noise = FindNoise(std::abs(loss - last_), here);
  if (!alarms.rise && rows_ > kBurnIn && jump_.sum() < 2 * kJumpAllowance)
    tail_.Learn((loss - level_) / sigma_);
  typical_ = Track(loss);
  if (!alert) {
    lowest_mean_ = shift_mean_ = mean_;
    shift_sigma_ = sigma_;
  }
  if (alert && !alarms.rise) alarms.rise = FindShift(typical_, here);
  if (alert && !alarms.rise) alarms.rise = FindRamp(here);
  if (!alarms.rise) alarms.rise = FindBlowUp(loss, here);
  if (alarms.rise) Rebase(alarms.rise->value);
  if (alarms.noise) {
    const double factor = alarms.noise->value / std::max(jitter_, 1e-100);
    deviation_ *= factor;
    white_ *= factor;
    jitter_ = alarms.noise->value;
    noise_age_ = kNoiseBurnIn;
  }
  before_last_ = last_;
  last_ = loss;
  return alarms;
}

double LossWatch::Track(double loss) {
  const double limit = rows_ <= 8 ? 1e101 : kClip * sigma_;
  const double residual = loss - level_;
  const double clipped = std::clamp(residual, -limit, limit);
  const double typical = level_ + clipped;
  level_age_ += 1;
  level_ += Gain(kLevelWindow, level_age_) * clipped;
  level_ = std::clamp(level_, std::min({loss, last_, before_last_}) - limit,
                      std::max({loss, last_, before_last_}) + sigma_);
  mean_ += Gain(kMeanWindow, level_age_) * (typical - mean_);

  if (rows_ > 2) {
    noise_age_ += 1;
    const double gain =
        std::min(1.0, std::max(1 / kNoiseWindow, kNoiseForget / (noise_age_ + kNoiseForget - 1)));
    const double bend = std::abs(loss - 2 * last_ + before_last_) / std::sqrt(6.0);
    white_ += gain * (1.2533 * std::min(bend, limit) - white_);
    deviation_ += gain * (2.5066 * std::max(clipped, 0.0) - deviation_);
    jitter_ += gain * (std::min(std::abs(loss - last_), 1.4142 * limit) - jitter_);
    sigma_ = std::max({white_, std::min(deviation_, kDevCap * white_), 2e-4 * std::abs(level_),
                       1e-7 * (start_ - level_), 1e-100});
  }
  return typical;
}

std::optional<LossAlarm> LossWatch::FindJump(double loss, const Onset& here, bool coarse) {
  const bool first = jump_.at_rest();
  if (first) {
    jump_level_ = level_;
    jump_sigma_ = sigma_;
    jump_worst_ = loss;
  }
  const double z = (loss - jump_level_) / jump_sigma_;
  const double surprise = first && z < kJumpStart ? 0 : tail_.Surprise(std::max(z, 0.0));
  const double increment = surprise - kJumpAllowance;
  // The largest term is left out.
  if (first) jump_largest_ = kJumpAllowance;
  jump_.Add(std::min(increment, jump_largest_), here);
  jump_largest_ = first ? increment : std::max(jump_largest_, increment);
  if (jump_.at_rest()) return std::nullopt;
  jump_worst_ = std::max(jump_worst_, loss);
  const double bar = std::max(kJumpAllowance + kJumpBar * Caution(), kJumpMargin * jump_.record());
  if ((jump_.sum() > bar && jump_worst_ - jump_level_ > kJumpLeast * jump_sigma_) ||
      (coarse && surprise > std::max(kLoneBar, kLoneMargin * jump_.record()))) {
    jump_.Raise();
    return LossAlarm{{jump_.onset(), jump_level_, jump_worst_}, Shape::kJump, jump_sigma_};
  }
  if (jump_.rows() >= kJumpRows) jump_.Add(-jump_.sum(), here);
  return std::nullopt;
}

std::optional<LossAlarm> LossWatch::FindShift(double clipped, const Onset& here) {
  if (shift_.at_rest()) shift_total_ = 0;
  const double excess = clipped - shift_mean_;
  shift_.Add(std::clamp(excess / shift_sigma_, -kClip, kClip) - kShiftAllowance, here);
  if (shift_.at_rest()) {
    shift_mean_ = mean_;
    shift_sigma_ = sigma_;
    return std::nullopt;
  }
  shift_total_ += excess;
  shift_mean_ += excess / kCreep;
  if (shift_.sum() <= Caution() * std::max(kShiftBar, kShiftMargin * shift_.record())) {
    return std::nullopt;
  }
  shift_.Raise();
  const double mean_excess = shift_total_ / shift_.rows();
  const bool ramp = shift_.rows() > 50 && level_ - shift_mean_ > 1.5 * mean_excess;
  return LossAlarm{{shift_.onset(), shift_mean_, std::max(level_, shift_mean_ + mean_excess)},
                   ramp ? Shape::kRamp : Shape::kShift,
                   shift_sigma_};
}

std::optional<LossAlarm> LossWatch::FindRamp(const Onset& here) {
  lowest_mean_ = std::min(lowest_mean_, mean_);
  if (level_ <= lowest_mean_ || mean_ == lowest_mean_) ramp_onset_ = here;
  if (level_age_ < 100) lowest_mean_ = mean_;
  if (mean_ - lowest_mean_ <=
      kRampBar * Caution() * sigma_ * std::max(1.0, std::sqrt(shift_.record() / 10)))
    return std::nullopt;
  return LossAlarm{{ramp_onset_, lowest_mean_, std::max(level_, mean_)}, Shape::kRamp, sigma_};
}

std::optional<LossAlarm> LossWatch::FindBlowUp(double loss, const Onset& here) {
  if (level_ <= lowest_level_ || rows_ <= 3 ||
      (level_age_ <= 8 && rows_ > kBurnIn && excused_rows_ == 0)) {
    lowest_level_ = level_;
    lowest_sigma_ = sigma_;
  }
  const double rise = loss - lowest_level_;
  if (last_ - lowest_level_ <= 2 * lowest_sigma_ || rows_ <= 2) blow_up_onset_ = here;
  const double bar = rows_ <= kBurnIn
                         ? start_ - lowest_level_ + 10 * std::abs(start_)
                         : std::max({0.25 * (start_ - lowest_level_), 0.1 * std::abs(lowest_level_),
                                     kBlowUpSigmas * Caution() * lowest_sigma_});
  blown_rows_ = rise > bar ? blown_rows_ + 1 : 0;
  if (blown_rows_ < 4) return std::nullopt;
  return LossAlarm{{blow_up_onset_, lowest_level_, loss}, Shape::kJump, lowest_sigma_};
}

std::optional<Alarm> LossWatch::FindNoise(double change, const Onset& here) {
  if (growth_.at_rest()) {
    growth_jitter_ = std::max(jitter_, sigma_ / 3);
    growth_total_ = 0;
    growth_level_ = level_;
  }
  const double ratio = change / growth_jitter_;
  growth_.Add(std::min(ratio, kClip) - kNoiseAllowance, here);
  growth_total_ += std::min(ratio, 10.0);
  growth_jitter_ *= 1 + (std::min(ratio, kClip) - 1) / kCreep;
  if (growth_.sum() <= Caution() * std::max(kNoiseBar, kNoiseMargin * growth_.record())) {
    return std::nullopt;
  }
  if (growth_level_ - level_ > 2 * sigma_ + kFall * jitter_) {
    growth_.Abandon();
    return std::nullopt;
  }
  growth_.Raise();
  return Alarm{growth_.onset(), growth_jitter_, growth_jitter_ * growth_total_ / growth_.rows()};
}

void LossWatch::Rebase(double level) {
  level_ = mean_ = shift_mean_ = lowest_mean_ = lowest_level_ = level;
  shift_sigma_ = lowest_sigma_ = sigma_;
  level_age_ = 0;
  outside_ = blown_rows_ = 0;
  jump_.Abandon();
  shift_.Abandon();
}

void LossWatch::Excuse(double noise_factor) {
  excused_rows_ = static_cast<int>(kExcusedRows);
  level_age_ = std::min(level_age_, kLevelWindow);
  noise_age_ = std::min(noise_age_, kBurnIn);
  deviation_ *= noise_factor;
  jitter_ *= noise_factor;
  white_ *= noise_factor;
  jump_.Abandon();
  shift_.Abandon();
  growth_.Abandon();
  sigma_ *= noise_factor;
  lowest_sigma_ *= noise_factor;
}

void LossWatch::Settle(bool harmless) {
  for (Cusum* test : {&jump_, &shift_, &growth_}) test->Settle(harmless);
}

void LossWatch::Rewind(double level, double jitter) {
  jitter_ = jitter;
  deviation_ = white_ = jitter * 0.886;
  sigma_ = std::max({deviation_, 2e-4 * std::abs(level), 1e-100});
  last_ = level;
  before_last_ = level;
  Settle(false);
  Rebase(level);
  level_age_ = kLevelWindow;
  Excuse();
}

}  // namespace optatlas::drift
