// What the detectors have in common.
#pragma once

#include <cstdint>

#include "lib/base/branchless.h"

namespace optatlas::drift {

// Where an excursion began.
struct Onset {
  int64_t step = 0;
  int64_t safe_step = -1;  // The step logged before it, or -1 if there is none.
};

using optatlas::Pick;
inline Onset Pick(bool condition, const Onset& a, const Onset& b) {
  return {Pick(condition, a.step, b.step), Pick(condition, a.safe_step, b.safe_step)};
}

// A detector's finding: a signal left its usual value.
struct Alarm {
  Onset onset;
  double before = 0;
  double value = 0;
};

// The weight of the newest of `age` values in a mean over about the last `window`. A young mean
// weighs its values by the cube of their position, which forgets the violent start of a run.
inline double Gain(double window, double age) {
  if (age >= 4 * window - 3) [[likely]]
    return 1 / window;
  return 4 / (age + 3);
}

}  // namespace optatlas::drift
