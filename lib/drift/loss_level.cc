#include "lib/drift/loss_level.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/base/branchless.h"
#include "lib/drift/alarm.h"

namespace optatlas::drift {
namespace {

// In rows.
constexpr double kLevelWindow = 20;
constexpr double kMeanWindow = 400;
constexpr double kNoiseWindow = 200;

// Until then there is no noise to tell outliers by.
constexpr double kUnclippedRows = 8;
// Outliers are pulled in to this many standard deviations.
constexpr double kClip = 3;
// Of a normal variable: the standard deviation over the mean absolute deviation, sqrt(pi / 2).
constexpr double kSigmaPerDeviation = 1.2533;
// Beyond this many times the independent noise, a residual is movement of the level.
constexpr double kMostWander = 3;

// The tail begins at this many standard deviations.
constexpr double kTailStart = 2;
// What is believed before any row is seen, a tail a little heavier than a normal one, and how many
// rows that belief is worth.
constexpr double kPriorRows = 100;
constexpr double kPriorExceedances = 4;
constexpr double kPriorIndex = 0.2;
// The counts are halved at this many rows, so that the tail follows the run.
constexpr double kTailMemory = 4000;

}  // namespace

void LossLevel::Add(double loss) {
  rows_ += 1;
  if (rows_ == 1) {
    start_ = loss;
    MoveTo(loss);
  }
  if (rows_ <= 3) start_ = std::max(start_, loss);

  const double limit = rows_ <= kUnclippedRows ? 1e101 : kClip * sigma_;
  const double residual = std::clamp(loss - level_, -limit, limit);
  typical_ = level_ + residual;
  mean_age_ += 1;
  // Three rows that all lie to one side take the level with them, however far.
  level_ = std::clamp(level_ + Gain(kLevelWindow, mean_age_) * residual,
                      std::min({loss, last_, before_last_}) - limit,
                      std::max({loss, last_, before_last_}) + sigma_);
  mean_ += Gain(kMeanWindow, mean_age_) * (typical_ - mean_);

  if (rows_ > 2) {
    noise_age_ += 1;
    // The noise of the first steps can be thousands of times the later, so it is forgotten faster.
    const double gain =
        noise_age_ >= 6 * kNoiseWindow - 5 ? 1 / kNoiseWindow : 6 / (noise_age_ + 5);
    // A second difference has 6 times the variance of its terms.
    const double bend = std::abs(loss - 2 * last_ + before_last_) * (1 / std::sqrt(6.0));
    white_ += gain * (kSigmaPerDeviation * std::min(bend, limit) - white_);
    upper_ += gain * (2 * kSigmaPerDeviation * PositivePart(residual) - upper_);
    const double change = std::min(std::abs(loss - last_), std::numbers::sqrt2 * limit);
    jitter_ += Gain(kMeanWindow, noise_age_) * (change - jitter_);
  }
  UpdateSigma();
  before_last_ = last_;
  last_ = loss;
}

void LossLevel::UpdateSigma() {
  // Rounding, and the ripples of a solver that has converged, are not worth an alarm.
  const double least = std::max({2e-4 * std::abs(level_), 1e-7 * (start_ - level_), 1e-100});
  white_ = std::max(white_, least);
  upper_ = std::max(upper_, least / 2);
  jitter_ = std::max(jitter_, least);
  sigma_ = std::clamp(upper_, white_, kMostWander * white_);
}

double LossLevel::wander() const {
  // The two estimates differ by about a tenth by chance.
  return std::clamp(upper_ / (1.1 * white_), 1.0, 4.0);
}

void LossLevel::MoveTo(double level) {
  level_ = mean_ = typical_ = last_ = before_last_ = level;
  mean_age_ = 0;
}

void LossLevel::Restore(double level, double jitter) {
  MoveTo(level);
  mean_age_ = kLevelWindow;
  jitter_ = jitter;
  white_ = upper_ = jitter * kSigmaPerDeviation / std::numbers::sqrt2;
  UpdateSigma();
}

void LossLevel::Doubt(double age) {
  mean_age_ = std::min(mean_age_, age);
  noise_age_ = std::min(noise_age_, age);
}

void LossLevel::ScaleNoise(double factor) {
  for (double* noise : {&white_, &upper_, &jitter_}) *noise = std::min(*noise * factor, 1e100);
  noise_age_ = std::min(noise_age_, kNoiseWindow);
  UpdateSigma();
}

void Tail::Learn(double residual, double sigma) {
  rows_ += 1;
  if (residual > kTailStart * sigma) {
    exceedances_ += 1;
    log_excess_ += std::min(std::log(residual / (kTailStart * sigma)), 3.0);
  }
  if (rows_ >= kTailMemory) {
    rows_ /= 2;
    exceedances_ /= 2;
    log_excess_ /= 2;
  }
}

double Tail::Surprise(double z) const {
  const double exceedances = exceedances_ + kPriorExceedances;
  const double at_start = std::log((rows_ + kPriorRows) / exceedances);
  if (z <= kTailStart) return at_start * std::max(z, 0.0) / kTailStart;
  const double index = (log_excess_ + kPriorExceedances * kPriorIndex) / exceedances;
  return at_start + std::log(z / kTailStart) / index;
}

}  // namespace optatlas::drift
