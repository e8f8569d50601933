#include "lib/trace/batch.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

absl::Status Validate(const v1::Batch& batch) {
  ColumnSet seen = 0;
  for (const v1::Series& series : batch.columns()) {
    if (series.column() < 1 || series.column() > kColumnCount) {
      return absl::InvalidArgumentError(absl::StrCat("there is no column ", series.column()));
    }
    const auto& rows = series.rows();
    const char* fault = nullptr;
    if ((seen & Bit(series.column())) != 0) {
      fault = " comes twice";
    } else if (series.values_size() != (rows.empty() ? batch.steps_size() : rows.size())) {
      fault = " needs one value for each step, or for each of its rows";
    } else if (!rows.empty() &&
               (std::adjacent_find(rows.begin(), rows.end(), std::greater_equal()) != rows.end() ||
                *rows.rbegin() >= static_cast<uint32_t>(batch.steps_size()))) {
      fault = " needs rows that rise and lie in the batch";
    }
    if (fault != nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat("column ", ColumnName(series.column()), fault));
    }
    seen |= Bit(series.column());
  }
  return absl::OkStatus();
}

}  // namespace

void BatchBuilder::Add(const Point& point) {
  const int row = size();
  batch_.add_steps(point.step);
  ForEachColumn(point.columns(), [&](v1::Column column) {
    v1::Series*& series = series_[column - 1];
    if (series == nullptr) {
      series = batch_.add_columns();
      series->set_column(column);
    }
    series->add_values(point.Get(column));
    series->add_rows(row);
  });
}

v1::Batch BatchBuilder::Take() {
  for (v1::Series& series : *batch_.mutable_columns()) {
    if (series.rows_size() == size()) series.clear_rows();
  }
  series_ = {};
  return std::exchange(batch_, {});
}

absl::Status ForEachPoint(const v1::Batch& batch, absl::FunctionRef<void(const Point&)> take) {
  RETURN_IF_ERROR(Validate(batch));
  std::array<int, kColumnCount> used{};
  Point point;
  for (int row = 0; row < batch.steps_size(); ++row) {
    point.Keep(0);
    point.step = batch.steps(row);
    for (const v1::Series& series : batch.columns()) {
      int& next = used[series.column() - 1];
      if (series.rows().empty() ||
          (next < series.rows_size() && series.rows(next) == static_cast<uint32_t>(row))) {
        point.Set(series.column(), series.values(next++));
      }
    }
    take(point);
  }
  return absl::OkStatus();
}

void RecordDigest::Add(const Point& point) {
  Mix(point.step);
  Mix(point.columns());
  ForEachColumn(point.columns(),
                [&](v1::Column column) { Mix(std::bit_cast<uint64_t>(point.Get(column))); });
}

}  // namespace optatlas
