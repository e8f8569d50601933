// The one rule for console lines: a number is named by the words just before it.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/readers/source.h"

namespace optatlas {

struct KeyValue {
  absl::string_view key;   // Up to four words. May be empty.
  absl::string_view gap;   // What stands between the key or the last value, and the number.
  absl::string_view text;  // The number, with its "/n" if it has one.
  Field number;
  // The latest word before the key that names a split, such as "Test", was one for evaluation.
  bool in_evaluation = false;
};

// Replaces `pairs` with those of `line`, whose views they hold. Dates, times, versions and numbers
// with units are passed over.
void FindKeyValues(absl::string_view line, std::vector<KeyValue>& pairs);

// `line` without its terminal codes, and with plain spaces and colons. The result may be a view of
// `storage`.
absl::string_view WithoutTerminalCodes(absl::string_view line, std::string& storage);

}  // namespace optatlas
