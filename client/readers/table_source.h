// CSV and its relatives.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/readers/names.h"
#include "client/readers/source.h"

namespace optatlas {

struct TableLayout {
  char delimiter = ',';  // A space stands for any run of blanks.
  std::vector<std::string> header;
};

// The layout, if `header` is a line of names and `row` holds numbers under them. Unless
// `any_names`, one must be that of a loss or a step.
std::optional<TableLayout> FindTableLayout(absl::string_view header, absl::string_view row,
                                           bool any_names);

// Reads the rows after line `header_line`. `names` must outlive the source.
std::unique_ptr<Source> MakeTableSource(std::unique_ptr<Input> input, TableLayout layout,
                                        int64_t header_line, Names& names);

}  // namespace optatlas
