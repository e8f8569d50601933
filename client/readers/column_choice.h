// Which of a log's names are its loss and its step.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/readers/names.h"
#include "client/readers/source.h"

namespace optatlas {

// Indices into Names, with 0 for none.
struct ColumnChoice {
  // The loss is the sum of these. Empty only for a log that needs no loss.
  std::vector<int> losses;
  // Without one, the losses are counted from `first_row`.
  int step = 0;
  int64_t first_row = 1;
  // A counter that the regular console lines have, and summaries with the same names lack.
  int regular_mark = 0;
};

// Reads the first records of `source`, chooses, and rewinds. `log` is its name for errors.
// No more than `patience` bytes are searched.
// NotFound means that it has no loss, and Unavailable that a growing log does not show it yet.
absl::StatusOr<ColumnChoice> ChooseColumns(Source& source, Names& names, const ReadOptions& options,
                                           const std::string& log, int64_t patience);

// The error for a log in which any of `candidates` could be the loss.
absl::Status SeveralLosses(const std::string& log, const Names& names,
                           const std::vector<int>& candidates);

// The first few of `items`, quoted.
std::string Listing(const std::vector<std::string>& items);

// The same for the names in a log.
std::string Listing(const Names& names);

}  // namespace optatlas
