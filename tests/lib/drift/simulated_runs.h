// Healthy runs of real SGD on small problems, and faults to add to them.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/stats/random.h"
#include "lib/trace/point.h"

namespace optatlas {

enum class Data { kIndependent, kEpochs, kAutocorrelated, kHeavyTailed };
enum class Plan { kConstant, kCosine, kStepDecay, kBatchChange };
enum class Fault { kLevelShift, kVariance, kSpike, kSlowDivergence, kNonFinite };

// Least squares or logistic regression for 2,000 to 5,000 steps from step 1, half of them with a
// warm-up. Logs the loss, lr, batch size and gradient norm. The seed draws everything else.
std::vector<Point> HealthyRun(Data data, Plan plan, uint64_t seed, int max_dimensions = 24);

// Adds a fault of random size at a random row after the first quarter, and returns that row. In
// standard deviations of the loss: a shift of 1 to 5; 3 to 9 times the variance; a spike of 8 to 40
// that decays over 2 to 15 rows; a quadratic rise that reaches 3 to 6 after 500 rows.
size_t AddFault(Fault fault, Random& random, std::vector<Point>& run);

}  // namespace optatlas
