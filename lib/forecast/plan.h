// What a run will do if it is left alone.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/trace/run_view.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// Learning rates, linear between knots and level beyond the first and the last.
struct LrCurve {
  std::vector<double> steps;  // Rising.
  std::vector<double> lr;

  void Add(double step, double rate);
  double At(double step) const;  // Needs a knot.
};

// `schedule` against the steps after `now`.
LrCurve CurveOf(const v1::Schedule& schedule, int64_t now);

struct Plan {
  int64_t now = 0;
  int64_t horizon = 0;  // now + horizon does not overflow. 0 only if the run is finished.
  // Against the steps after `now`. Where no rate is known it is 1 throughout.
  LrCurve curve;
  bool has_lr = false;
  bool end_known = false;
  bool finished = false;
  bool warming_up = false;
  std::vector<std::string> assumptions;

  int64_t end() const { return now + horizon; }
};

// Takes the schedule and the end from the first of these that has them: `options`, the run's
// settings, and the shape of its logged learning rate. `run` has at least one block. Fails if the
// options leave no step ahead.
absl::StatusOr<Plan> PlanAhead(const RunView& run, const v1::ReportOptions& options);

// `steps` rounded, and held between 0 and `most`.
int64_t WholeSteps(double steps, int64_t most = std::numeric_limits<int64_t>::max());

}  // namespace optatlas
