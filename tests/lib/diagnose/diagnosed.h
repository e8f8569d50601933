// What the tests of the diagnosis share.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lib/diagnose/diagnose.h"
#include "tests/support/runs.h"
#include "workloads/worlds.h"

namespace optatlas {

inline v1::Report Diagnosed(std::span<const Point> points, const v1::RunSettings& settings = {},
                            const v1::ReportOptions& options = {}) {
  v1::Report report;
  Diagnose(ViewOf(points, settings), options, report);
  return report;
}

inline v1::CeilingLabel LabelOf(std::span<const Point> points) {
  return Diagnosed(points).ceiling().label();
}

inline std::vector<Point> LossOnly(std::vector<Point> points) {
  for (Point& point : points) point.Keep(Bit(v1::COLUMN_LOSS));
  return points;
}

// Sets `column` of each point to what `value` gives for that point.
inline std::vector<Point> With(std::vector<Point> points, v1::Column column,
                               const std::function<double(const Point&)>& value) {
  for (Point& point : points) point.Set(column, value(point));
  return points;
}

inline World SublinearWorld(uint64_t seed) {
  return {.name = "sublinear",
          .ceiling = v1::CEILING_SUBLINEAR,
          .problem = DegenerateQuadratic(seed),
          .optimizer = {.lr = 1}};
}

}  // namespace optatlas
