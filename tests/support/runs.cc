#include "tests/support/runs.h"

#include "lib/report/run_state.h"

namespace optatlas {

RunView ViewOf(std::span<const Point> points, const v1::RunSettings& settings) {
  RunState state;
  state.Update(settings);
  for (const Point& point : points) state.Add(point);
  return state.View();
}

std::vector<Point> LossCurve(int64_t steps, const std::function<double(double step)>& loss) {
  std::vector<Point> points;
  for (int64_t step = 1; step <= steps; ++step) {
    points.emplace_back(step).Set(v1::COLUMN_LOSS, loss(static_cast<double>(step)));
  }
  return points;
}

}  // namespace optatlas
