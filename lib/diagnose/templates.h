// The five rate templates, and what speaks against each on one window of a run.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "lib/diagnose/fits.h"
#include "lib/diagnose/regime.h"
#include "optatlas/v1/diagnosis.pb.h"

namespace optatlas::diagnosis {

inline constexpr std::array<v1::CeilingLabel, 5> kCeilings = {
    v1::CEILING_CURVATURE, v1::CEILING_SUBLINEAR, v1::CEILING_ACCELERATED, v1::CEILING_NONSMOOTH,
    v1::CEILING_NOISE};

// The share of the run that the middle window of the noise template covers, and the fewest points
// that it needs there.
inline constexpr double kLevelShare = 0.6;
inline constexpr double kFewestLevelRows = 96;

// A descent is looked for in this share of the run before a noise floor is named.
inline constexpr double kTrendShare = 0.85;

// The fewest points of a smooth descent that a power law is fitted to.
inline constexpr double kFewestSmoothRows = 32;

// Descent ratios. On a convex function a gradient step of at most 1 / L gains between a half and
// all of lr |g|^2. Momentum b multiplies that by 1 / (1 - b).
inline constexpr double kLeastPlainRatio = 0.5;
inline constexpr double kMostPlainRatio = 2;
inline constexpr double kLeastMomentumRatio = 4;
// Steps across a kink undo each other and leave a gap of about lr |g|^2 / 2, so a whole window
// gains no more than a few steps would.
inline constexpr double kMostKinkSteps = 5;

// Standard errors by which a trend or a shift must stand out. A shift needs more, because it is the
// largest of 31 and neighbouring bins are correlated.
inline constexpr double kClearTrend = 2.5;
inline constexpr double kClearShift = 4.3;
// Where the bins are as much alike as unlike their neighbours.
inline constexpr double kMostWander = 0.5;

// A set of FitFlag: flag f is bit f.
using Flags = uint32_t;
constexpr Flags FlagBit(v1::FitFlag flag) { return Flags{1} << flag; }

// What the other columns and the settings say about the method. NaN stands for unknown.
struct Clues {
  bool steady_lr = true;        // Also true if no learning rate is logged.
  double lr_decay = kNaN;       // d in lr ~ step^-d.
  double descent_ratio = kNaN;  // See diagnosis.proto.
  double steps_gained = kNaN;   // The fall of the loss, in units of one step's lr |g|^2.
  double jitter_decay = kNaN;   // d in (rises of the loss) ~ step^-d.
  bool zigzag = false;          // The loss alternates, as when steps cross a kink and come back.
  bool lost_ground = false;     // The loss has given back most of what it gained.
  bool slow_descent = false;    // The loss has followed a power law since early in the run.
  bool adaptive = false;        // The optimizer is known to rescale its steps.
  bool stochastic = false;      // The gradients are known to be.

  // The steps gain what those of plain gradient descent do.
  bool Plain() const {
    return descent_ratio >= kLeastPlainRatio && descent_ratio <= kMostPlainRatio;
  }
};

Clues FindClues(const RunView& run, const Regime& regime);

// Whether the learning rate holds one positive value, or is not logged.
bool SteadyLr(std::span<const Block> blocks);

inline std::optional<double> FStar(const v1::RunSettings& settings) {
  return settings.has_f_star() ? std::optional(settings.f_star()) : std::nullopt;
}

// Every template on one window, or on one resample of it.
struct Verdict {
  std::optional<PowerFit> power;
  std::optional<GeometricFit> geometric;
  std::optional<LevelFit> level;  // Its trend is over most of the run.
  double level_floor = kNaN;
  std::array<Flags, v1::CeilingLabel_ARRAYSIZE> flags{};

  // The only template without flags. Undetermined if there are several, or none.
  v1::CeilingLabel Label() const;
};

// One of the overlapping windows, which all end where the regime does. Each shape gets the stretch
// that it needs: a power law shows only over a wide ratio of steps, the others in the later part.
class Windows {
 public:
  static constexpr int kCount = 3;

  // `index` is below kCount, and a higher one is wider. The regime and the clues must outlive it.
  Windows(const Regime& regime, const Clues& clues, std::optional<double> f_star, int index);

  // With `random`, on a bootstrap resample.
  Verdict Judge(Random* random = nullptr) const;

  // The stretch that the template `label` is judged on. Empty if the regime is too short for it.
  std::span<const Block> StretchFor(v1::CeilingLabel label) const;

 private:
  Flags CurvatureFlags(const Verdict& verdict) const;
  Flags SublinearFlags(const Verdict& verdict) const;
  Flags AcceleratedFlags(const Verdict& verdict) const;
  Flags NonsmoothFlags(const Verdict& verdict) const;
  Flags NoiseFlags(const Verdict& verdict) const;

  const Regime& regime_;
  const Clues& clues_;
  std::optional<double> f_star_;
  std::span<const Block> power_stretch_;
  std::span<const Block> late_stretch_;
  PowerCurve power_;
  SpeedCurve speed_;
  LevelCurve level_;
  LevelCurve long_level_;
};

}  // namespace optatlas::diagnosis
