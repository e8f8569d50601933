// Where each run of a sweep will end, and its chance of ending lowest.
#pragma once

#include <numbers>
#include <optional>
#include <span>
#include <vector>

#include "lib/forecast/curve_fit.h"

namespace optatlas {

// One run's objective, of which less is better, against how far the run had got.
struct Track {
  std::vector<double> x;  // Positive and rising.
  std::vector<double> y;  // Usable.
  double end = 0;         // The x at which the run will end.
  bool finished = false;  // The last y is final.
  // Takes the place of the track's own trend.
  std::optional<Gaussian> forecast;
};

// A final value: Student's t with 4 degrees of freedom, or certain if the scale is 0.
struct Outlook {
  double centre = 0;
  double scale = 0;

  // The half-width of its 90% interval. The scale leaves out the error that all runs share, which
  // does not change their order and is about as large.
  double Reach() const { return 2.132 * std::numbers::sqrt2 * scale; }
};

// One for each track. Absent for one that is unfinished and has under two points.
std::vector<std::optional<Outlook>> ProjectEnds(std::span<const Track> tracks);

// The chance of each being the lowest. Equal ones get equal chances, and all add up to 1.
std::vector<double> ChancesOfLowest(std::span<const Outlook> outlooks);

}  // namespace optatlas
