// Numbers, names and tables as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace optatlas {

// `value` to `digits` significant digits: "3.281", "6e-05".
std::string Number(double value, int digits = 4);

// With thousands separators: "19,560".
std::string Count(int64_t value);

// A share as a percentage: 0.0213 gives "2.1%".
std::string Percent(double share);

// The name of an enum value without its first word: "PHASE_WARMING_UP" gives "warming_up".
std::string ShortName(absl::string_view enum_name);

// As ShortName, with spaces: "warming up".
std::string Words(absl::string_view enum_name);

// `text` with each control character, other than a line feed, spelled out as "\x1b", so that a
// user's text cannot drive a terminal.
std::string Printable(absl::string_view text);

// `text` broken at spaces into lines that fit a terminal, each indented and ended.
std::string Paragraph(absl::string_view text, int indent = 2);

// Rows with their cells aligned, each indented and ended.
std::string Table(const std::vector<std::vector<std::string>>& rows, int indent = 2);

}  // namespace optatlas
