#include "tests/service_support/traffic.h"

#include "absl/time/clock.h"
#include "lib/stats/random.h"
#include "lib/trace/batch.h"

namespace optatlas {

std::vector<Point> SamplePoints(uint64_t seed, int64_t count) {
  Random random(seed);
  std::vector<Point> points;
  for (int64_t step = 1; step <= count; ++step) {
    Point& point = points.emplace_back(step);
    point.Set(v1::COLUMN_LOSS, 1 + 5 / std::sqrt(step) + 0.01 * random.Normal());
    point.Set(v1::COLUMN_LR, 0.01);
    point.Set(v1::COLUMN_WALL_TIME, static_cast<double>(step));
    if (random.Below(3) == 0) point.Set(v1::COLUMN_GRAD_NORM, random.Uniform(1, 1.2));
    if (step % 100 == 0) point.Set(v1::COLUMN_EVAL_LOSS, point.loss() + 0.1);
  }
  return points;
}

std::vector<Point> FixturePoints() {
  std::vector<Point> points;
  for (int step = 1; step <= 40; ++step) {
    points.push_back(Point(step, {{v1::COLUMN_LOSS, 1.0 / step}, {v1::COLUMN_LR, 0.5}}));
  }
  return points;
}

v1::StreamRequest OpenRequest(const std::string& name, const std::string& writer) {
  v1::StreamRequest request;
  request.mutable_open()->set_run_id("id-" + name);
  request.mutable_open()->set_name(name);
  request.mutable_open()->set_writer_id(writer);
  return request;
}

v1::StreamRequest BatchRequest(uint64_t offset, std::span<const Point> points) {
  BatchBuilder batch;
  for (const Point& point : points) batch.Add(point);
  v1::StreamRequest request;
  request.set_offset(offset);
  *request.mutable_batch() = batch.Take();
  return request;
}

v1::StreamRequest CloseRequest(uint64_t offset, v1::RunStatus status) {
  v1::StreamRequest request;
  request.set_offset(offset);
  request.mutable_close()->set_status(status);
  return request;
}

bool Eventually(absl::FunctionRef<bool()> condition, absl::Duration limit) {
  for (const absl::Time end = absl::Now() + limit; absl::Now() < end;) {
    if (condition()) return true;
    absl::SleepFor(absl::Milliseconds(3));
  }
  return false;
}

}  // namespace optatlas
