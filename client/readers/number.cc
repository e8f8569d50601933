#include "client/readers/number.h"

#include <fast_float/fast_float.h>
#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace optatlas {
namespace {

bool MeansNotLogged(absl::string_view text) {
  static constexpr absl::string_view kMarks[] = {"",     "-",    "--",   "na",   "n/a",
                                                 "#n/a", "<na>", "none", "null", "—"};
  return std::ranges::any_of(
      kMarks, [&](absl::string_view mark) { return absl::EqualsIgnoreCase(text, mark); });
}

}  // namespace

// Half of the time for a table is spent here, so the library is inlined.
[[gnu::flatten]] const char* ParseLeadingNumber(const char* begin, const char* end, Field& field) {
  const auto [stop, error] = fast_float::from_chars(begin, end, field.value);
  if (error == std::errc::invalid_argument) return begin;
  field.exact = 0;
  if (field.value >= 0x1p53) {
    int64_t exact = 0;
    if (std::from_chars(begin, stop, exact).ptr == stop) field.exact = exact;
  }
  return stop;
}

bool ParseNumber(absl::string_view text, Field& field) {
  const char* end = text.data() + text.size();
  return !text.empty() && ParseLeadingNumber(text.data(), end, field) == end;
}

Cell ParseCell(absl::string_view text, bool decimal_comma, Field& field) {
  text = absl::StripAsciiWhitespace(text);
  if (!decimal_comma && ParseNumber(text, field)) return Cell::kNumber;
  if (text.empty()) return Cell::kEmpty;

  // No-break spaces, the minus sign, and the Swiss apostrophe.
  std::string plain = absl::StrReplaceAll(
      text, {{"\u00A0", " "}, {"\u202F", " "}, {"\u2212", "-"}, {"\u2019", "'"}});
  absl::StripAsciiWhitespace(&plain);
  if (MeansNotLogged(plain)) return Cell::kEmpty;
  static const LazyRE2 kWrapped = {R"((?:[\w.]+\(|\[|['+])\[?([-+\w.]+)(?:[\])].*|, .*[\])])?)"};
  if (std::string inner; RE2::FullMatch(plain, *kWrapped, &inner)) {
    if (ParseNumber(inner, field)) return Cell::kNumber;
  }
  static const LazyRE2 kGroupedByCommas = {R"(-?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?)"};
  static const LazyRE2 kGroupedByPoints = {R"(-?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?)"};
  if (RE2::FullMatch(plain, decimal_comma ? *kGroupedByPoints : *kGroupedByCommas)) {
    absl::StrReplaceAll({{decimal_comma ? "." : ",", ""}, {" ", ""}, {"'", ""}}, &plain);
  }
  if (decimal_comma) std::ranges::replace(plain, ',', '.');
  return ParseNumber(plain, field) ? Cell::kNumber : Cell::kText;
}

void AddCell(absl::string_view text, bool decimal_comma, int name, Record& record) {
  Field field{.name = name};
  const Cell cell = ParseCell(text, decimal_comma, field);
  if (cell == Cell::kText) field.text = text;
  if (cell != Cell::kEmpty) record.push_back(field);
}

char DecimalMarkOf(absl::string_view text) {
  static const LazyRE2 kEitherWay = {R"(-?[1-9]\d{0,2}[.,]\d{3})"};
  static const LazyRE2 kFraction = {R"(-?\d*([.,])\d+(?:[eE][-+]?\d+)?)"};
  const std::string number(absl::StripAsciiWhitespace(text));
  char mark = 0;
  return !RE2::FullMatch(number, *kEitherWay) && RE2::FullMatch(number, *kFraction, &mark) ? mark
                                                                                           : '\0';
}

}  // namespace optatlas
