#include "lib/trace/point.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "lib/base/text.h"

namespace optatlas {

std::string ColumnName(v1::Column column) { return ShortName(v1::Column_Name(column)); }

std::optional<v1::Column> ColumnNamed(absl::string_view name) {
  v1::Column column = v1::COLUMN_UNSPECIFIED;
  const bool known =
      v1::Column_Parse(absl::StrCat("COLUMN_", absl::AsciiStrToUpper(name)), &column);
  if (!known || column == v1::COLUMN_UNSPECIFIED) return std::nullopt;
  return column;
}

bool Point::operator==(const Point& other) const {
  bool same = step == other.step && columns_ == other.columns_;
  ForEachColumn(columns_, [&](v1::Column column) {
    same &= std::bit_cast<uint64_t>(Get(column)) == std::bit_cast<uint64_t>(other.Get(column));
  });
  return same;
}

}  // namespace optatlas
