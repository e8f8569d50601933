// Real optimizers that can be continued under any move, to hold advice against what happens.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/trace/run_view.h"
#include "optatlas/v1/report.pb.h"
#include "workloads/worlds.h"

namespace optatlas {

// SGD with optional Nesterov momentum. Copy it to branch it.
class Branch {
 public:
  explicit Branch(const World& world);

  // SGD on a small classifier, which logs the loss of each batch and no gradient variance.
  static Branch OfNetwork(double lr, int batch, uint64_t seed);

  // Trains on as many examples as `steps` steps at the first batch size hold.
  std::vector<Point> Train(int64_t steps);

  // Applies a built-in move, for a run with `horizon` steps left.
  void Apply(const std::string& move, int64_t horizon);

  double Loss() const { return problem.value(position_); }

  Problem problem;
  Optimizer optimizer;
  double momentum = 0;  // A constant, in place of Nesterov's sequence.
  int64_t restart_period = 0;

 private:
  Point Step();

  // Overwrites the gradient, and returns the loss to log.
  std::function<double(std::span<const double>, int, Random&, std::span<double>)> batch_loss_;
  Random random_;
  int first_batch_;
  int64_t step_ = 0;
  int64_t restarted_ = 0;
  int64_t cooldown_start_ = 0;
  int64_t cooldown_steps_ = 0;
  std::vector<double> position_;
  std::vector<double> previous_;
};

// A run of `points` that is a pilot of `move`.
RunView PilotOf(const std::vector<Point>& points, const std::string& move);

v1::ReportOptions WithHorizon(int64_t steps, const std::vector<std::string>& moves = {});

// The report, which must not fail.
v1::Report ReportOn(const RunView& run, const v1::ReportOptions& options = {},
                    const Relatives& relatives = {});

// The row of `move`, or an empty one.
v1::RankedMove RowOf(const v1::Report& report, const std::string& move);

}  // namespace optatlas
