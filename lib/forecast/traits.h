#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/diagnosis.pb.h"
#include "optatlas/v1/theory.pb.h"

namespace optatlas {

enum class Method : uint8_t {
  kUnknown,
  kSgd,     // With or without momentum.
  kAdam,    // And its variants.
  kOther,   // Stochastic and named, such as Muon or Shampoo.
  kSolver,  // Exact gradients.
};

// What kind of run this is, and its recent statistics. What is not known is NaN.
struct Traits {
  Method method = Method::kUnknown;
  v1::CeilingLabel ceiling = v1::CEILING_UNDETERMINED;
  bool interpolates = false;  // The noise vanishes with the loss.
  double momentum = 0;
  double parameters = kNaN;
  double lr = kNaN;
  double batch = kNaN;
  double stride = 1;  // Steps from one point to the next.

  // Means over the last quarter of the run.
  double mean_lr = kNaN;
  double loss = kNaN;
  double fall_per_step = 0;
  double batch_loss_variance = kNaN;  // Known only if single batches are logged.
  double grad_square = kNaN;
  double batch_grad_variance = kNaN;
  double update_square = kNaN;

  bool solver() const { return method == Method::kSolver; }
  // An unnamed optimizer is taken to be adaptive, as most are.
  bool adaptive() const { return !solver() && method != Method::kSgd; }

  // The factor on the learning rate that has the same effect, example for example, as multiplying
  // the batch size by `factor`: 1 / factor for SGD and its root for adaptive methods (Malladi et
  // al., 2022). It holds below the critical batch size.
  double RateOfBatch(double factor) const;
};

// `run` has at least one block.
Traits TraitsOf(const RunView& run, const v1::Ceiling& ceiling, const v1::Theory& theory);

// Whether a mark says that `move` was applied.
bool WasApplied(const RunView& run, absl::string_view move);

}  // namespace optatlas
