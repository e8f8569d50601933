// Records for tests to send, and ways to wait for what follows.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "lib/trace/point.h"
#include "optatlas/v1/stream.pb.h"

namespace optatlas {

// Steps 1 to `count` of a noisy descent, with columns that come and go. A longer run of the same
// seed begins with the same points.
std::vector<Point> SamplePoints(uint64_t seed, int64_t count);

// What each file in tests/fixtures holds: 40 steps with a loss of 1 / step and an lr of 0.5.
std::vector<Point> FixturePoints();

// The run's id is its name with "id-" before it.
v1::StreamRequest OpenRequest(const std::string& name, const std::string& writer = "writer");
v1::StreamRequest BatchRequest(uint64_t offset, std::span<const Point> points);
v1::StreamRequest CloseRequest(uint64_t offset, v1::RunStatus status = v1::RUN_FINISHED);

// Whether `condition` comes to hold. The limit is only there to end a failing test.
bool Eventually(absl::FunctionRef<bool()> condition, absl::Duration limit = absl::Seconds(60));

}  // namespace optatlas
