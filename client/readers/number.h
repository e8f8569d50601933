// Numbers as programs and spreadsheets write them.
#pragma once

#include "absl/strings/string_view.h"
#include "client/readers/source.h"

namespace optatlas {

// Sets the value of `field` if all of `text` is a plain number, "nan" or "inf".
bool ParseNumber(absl::string_view text, Field& field);

// The same for the number that starts at `begin`. Returns its end, or `begin` if there is none.
const char* ParseLeadingNumber(const char* begin, const char* end, Field& field);

enum class Cell { kNumber, kEmpty, kText };

// Reads a table cell, which may also be padded, have its thousands grouped, be wrapped as in
// "tensor(0.5)", or say that nothing was logged, as "N/A" does.
Cell ParseCell(absl::string_view text, bool decimal_comma, Field& field);

// Adds a cell that is not empty to `record`, as a number or as text.
void AddCell(absl::string_view text, bool decimal_comma, int name, Record& record);

// The decimal mark of `text`, if it is a number that shows it. "1,234" does not. Otherwise 0.
char DecimalMarkOf(absl::string_view text);

}  // namespace optatlas
