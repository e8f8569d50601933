#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "optatlas/v1/trace.pb.h"

namespace optatlas {

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr int kColumnCount = v1::Column_MAX;

// A set of columns: column c is bit c - 1. Journals and the database store this form.
using ColumnSet = uint32_t;

constexpr ColumnSet Bit(v1::Column column) { return ColumnSet{1} << (column - 1); }

inline constexpr ColumnSet kAllColumns = (ColumnSet{1} << kColumnCount) - 1;
inline constexpr ColumnSet kEvaluationColumns =
    Bit(v1::COLUMN_EVAL_LOSS) | Bit(v1::COLUMN_OBJECTIVE);

// Calls `visit` with each column of `columns`, in order.
template <typename Visit>
void ForEachColumn(ColumnSet columns, Visit visit) {
  for (; columns != 0; columns &= columns - 1) {
    visit(static_cast<v1::Column>(std::countr_zero(columns) + 1));
  }
}

// "grad_norm" for COLUMN_GRAD_NORM, and back.
std::string ColumnName(v1::Column column);
std::optional<v1::Column> ColumnNamed(absl::string_view name);

// What was logged at one step. A NaN that was logged differs from a value that was not.
class Point {
 public:
  Point() = default;
  explicit Point(int64_t step, std::initializer_list<std::pair<v1::Column, double>> values = {})
      : step(step) {
    for (const auto& [column, value] : values) Set(column, value);
  }

  ColumnSet columns() const { return columns_; }
  bool Has(v1::Column column) const { return (columns_ & Bit(column)) != 0; }

  double Get(v1::Column column, double absent = kNaN) const {
    return Has(column) ? values_[column - 1] : absent;
  }
  double loss() const { return Get(v1::COLUMN_LOSS); }

  Point& Set(v1::Column column, double value) {
    columns_ |= Bit(column);
    values_[column - 1] = value;
    return *this;
  }

  // Forgets every value outside `columns`.
  void Keep(ColumnSet columns) { columns_ &= columns; }

  // Takes the values that `other` has in `columns`.
  void Update(const Point& other, ColumnSet columns = kAllColumns) {
    ForEachColumn(other.columns_ & columns, [&](v1::Column c) { Set(c, other.values_[c - 1]); });
  }

  // Bit for bit, so a NaN equals itself.
  bool operator==(const Point& other) const;

  int64_t step = 0;

 private:
  ColumnSet columns_ = 0;
  std::array<double, kColumnCount> values_{};
};

}  // namespace optatlas
