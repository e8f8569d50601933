#include "lib/base/text.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace optatlas {
namespace {

constexpr size_t kLineWidth = 100;

// Counts code points, which is the width on screen for all but East Asian scripts.
size_t Width(absl::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string Number(double value, int digits) {
  return std::isnan(value) ? "nan" : absl::StrFormat("%.*g", digits, value);
}

std::string Count(int64_t value) {
  std::string text = absl::StrCat(value);
  const int first_digit = value < 0 ? 1 : 0;
  for (int at = static_cast<int>(text.size()) - 3; at > first_digit; at -= 3)
    text.insert(at, 1, ',');
  return text;
}

std::string Percent(double share) {
  const double percent = 100 * share;
  const bool whole = std::abs(percent) >= 10 && std::abs(percent) < 1e6;
  return (whole ? absl::StrFormat("%.0f", percent) : Number(percent, 2)) + "%";
}

std::string ShortName(absl::string_view enum_name) {
  return absl::AsciiStrToLower(enum_name.substr(enum_name.find('_') + 1));
}

std::string Words(absl::string_view enum_name) {
  return absl::StrReplaceAll(ShortName(enum_name), {{"_", " "}});
}

std::string Printable(absl::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F, the second range of controls, are 0xC2 and then their own number.
    if (byte == 0xC2 && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80) {
      absl::StrAppendFormat(&result, "\\x%02x", static_cast<unsigned char>(text[++i]));
    } else if (absl::ascii_iscntrl(byte) && byte != '\n') {
      absl::StrAppendFormat(&result, "\\x%02x", byte);
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string Paragraph(absl::string_view text, int indent) {
  std::string result;
  size_t used = 0;
  for (absl::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (used > 0 && used + 1 + Width(word) > kLineWidth) {
      result += '\n';
      used = 0;
    }
    const size_t gap = used == 0 ? indent : 1;
    absl::StrAppend(&result, std::string(gap, ' '), word);
    used += gap + Width(word);
  }
  return result.empty() ? result : result + '\n';
}

std::string Table(const std::vector<std::vector<std::string>>& rows, int indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string result;
  for (const auto& row : rows) {
    std::string line(indent, ' ');
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppend(&line, row[i], std::string(widths[i] - Width(row[i]) + 2, ' '));
    }
    absl::StrAppend(&result, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return result;
}

}  // namespace optatlas
