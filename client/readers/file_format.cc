#include "client/readers/file_format.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/readers/console_source.h"
#include "client/readers/json_source.h"
#include "client/readers/key_values.h"
#include "client/readers/series_source.h"
#include "client/readers/table_source.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

using SourceOr = absl::StatusOr<std::unique_ptr<Source>>;

// A table's header is looked for in this many lines that hold something. In the first few, any
// names will do.
constexpr int kHeaderLines = 50;
constexpr int kTitleLines = 4;
constexpr size_t kHeadBytes = 4096;

absl::Status CheckIsText(const Input& input, absl::string_view head) {
  static constexpr struct {
    absl::string_view magic;
    absl::string_view advice;
  } kKnown[] = {
      {"\x1f\x8b", "is compressed; unpack it, or pipe it in: zcat FILE | optatlas COMMAND -"},
      {"\x28\xb5\x2f\xfd", "is compressed; unpack it with zstd -d"},
      {"PK\x03\x04", "is a workbook, archive or checkpoint; give the run's log, or save it as CSV"},
      {"PAR1", "is a Parquet file; save it as CSV"},
      {":W&B", "is in W&B's own format; export the run as CSV, or give files/output.log"},
  };
  for (const auto& [magic, advice] : kKnown) {
    if (absl::StartsWith(head, magic)) {
      return absl::InvalidArgumentError(absl::StrCat(input.name(), " ", advice));
    }
  }
  // Text has hardly any such bytes. A run counts once: a network file system may leave zeros.
  int odd = 0;
  for (size_t i = 0; i < head.size(); ++i) {
    if (static_cast<unsigned char>(head[i]) < '\a' && (i == 0 || head[i] != head[i - 1])) ++odd;
  }
  if (odd <= 2) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      input.name(), " is a binary file, and no TensorBoard event file; give the run's log"));
}

bool Matches(absl::string_view text, const LazyRE2& pattern) {
  return RE2::PartialMatch({text.data(), text.size()}, *pattern);
}

bool IsJsonDocument(absl::string_view head) {
  static const LazyRE2 kOpening = {
      R"(^((//|```).*\n)?\s*(\{\s*[\r\n]|\[\s*\{\s*"|\[\s*\[\s*[-+\d.e]+\s*,|\{[^\r\n]*"log_history"\s*:\s*\[))"};
  return Matches(head, kOpening);
}

// Whether the line has a counter and a loss, so that no table need be waited for.
bool IsConsoleLine(absl::string_view line) {
  std::string storage;
  std::vector<KeyValue> pairs;
  FindKeyValues(WithoutTerminalCodes(line.substr(0, kHeadBytes), storage), pairs);
  const auto has = [&](Role role) {
    return std::ranges::any_of(pairs,
                               [&](const KeyValue& p) { return MeaningOf(p.key).role == role; });
  };
  return has(Role::kLoss) && (has(Role::kStep) || has(Role::kEpoch));
}

// The next line with more than delimiters and rules in it, and those that a quoted cell runs into.
std::optional<std::string> NextFilledLine(Input& input) {
  std::optional<absl::string_view> line;
  do {
    line = input.NextLine();
  } while (line && line->find_first_not_of(" \t,;|\"-=:") == line->npos);
  if (!line) return std::nullopt;
  static const LazyRE2 kOpenCell = {R"re((^|[,;\t])"[^"]*$)re"};
  std::string row(*line);
  while (row.size() < kHeadBytes && std::ranges::count(row, '"') % 2 == 1 &&
         Matches(row, kOpenCell) && (line = input.NextLine())) {
    absl::StrAppend(&row, "\n", *line);
  }
  return row;
}

absl::Status TooLittle(const Input& input, absl::string_view cause) {
  return absl::Status(
      input.may_grow() ? absl::StatusCode::kUnavailable : absl::StatusCode::kNotFound,
      absl::StrCat(input.name(), cause));
}

SourceOr OpenLines(std::unique_ptr<Input> input, const ReadOptions& options, Names& names) {
  static const LazyRE2 kJsonLine = {R"(^\s*\{\s*["}])"};
  static const LazyRE2 kBareNumbers = {R"(^[-+\d.eE]+([,;\s]+[-+\d.eE]+)*\s*$)"};
  static const LazyRE2 kBareHeader = {
      R"(^[ "]*[\w/.()-]*( [a-zA-Z]+)?"?([,;\t][ "]*[\w/.()-]*( [a-zA-Z]+)?"?)+$)"};
  const auto rewound = [&] {
    input->Rewind(false);
    return std::move(input);
  };
  std::string previous;
  int64_t previous_number = 0;
  int bare_numbers = 0;
  int console_lines = 0;
  int lines = 0;
  for (; lines < kHeaderLines; ++lines) {
    const std::optional<std::string> line = NextFilledLine(*input);
    if (!line) break;
    if (lines == 0 && IsMetricLine(*line)) {
      return MakeMetricSource(rewound(), options.loss.empty() ? "value" : options.loss, names);
    }
    if (lines == 1 && Matches(previous, kJsonLine) && absl::StrContains(*line, '{')) {
      return MakeJsonLinesSource(rewound(), names);
    }
    if (auto layout = FindTableLayout(previous, *line, lines <= kTitleLines)) {
      return MakeTableSource(rewound(), *std::move(layout), previous_number, names);
    }
    console_lines += IsConsoleLine(*line) ? 1 : 0;
    if (console_lines == 2) return MakeConsoleSource(rewound(), names);
    bare_numbers += Matches(*line, kBareNumbers) ? 1 : 0;
    if (lines > 0 && absl::StartsWith(*line, "#") && !absl::StartsWith(previous, "#")) continue;
    previous = *line;
    previous_number = input->line_number();
  }
  RETURN_IF_ERROR(input->status());
  if (lines == 0) return TooLittle(*input, " is empty; give a log with at least one loss");
  if (lines == 1 && Matches(previous, kJsonLine)) return MakeJsonLinesSource(rewound(), names);
  if (lines == 1 && bare_numbers == 0 && Matches(previous, kBareHeader)) {
    return TooLittle(*input, " has a header but no rows; give a log with at least one loss");
  }
  if (bare_numbers == lines) {
    return absl::NotFoundError(absl::StrCat(
        input->name(), " has numbers but no header; add a first line such as \"step,loss\""));
  }
  return MakeConsoleSource(rewound(), names);
}

}  // namespace

SourceOr OpenFile(const std::string& path, const ReadOptions& options, Names& names) {
  ASSIGN_OR_RETURN(std::unique_ptr<Input> input, Input::Open(path, options.follow));
  const absl::string_view start = input->Peek(kEventHeaderBytes);
  if (IsEventHeader(start)) return MakeEventSource(std::move(input), "", names);
  if (start.size() < kEventHeaderBytes && input->may_grow()) {
    return TooLittle(*input, " holds no record yet");
  }
  input->DecodeText();
  // A live pipe may have no more to give for a long time.
  const bool live = input->is_pipe() && input->may_grow();
  const absl::string_view head = input->Peek(live ? 1 : kHeadBytes).substr(0, kHeadBytes);
  RETURN_IF_ERROR(input->status());
  RETURN_IF_ERROR(CheckIsText(*input, head));
  if (!options.pattern.empty()) return MakePatternSource(std::move(input), options.pattern, names);
  if (IsJsonDocument(head)) {
    if (absl::StartsWith(head, "//") || absl::StartsWith(head, "```")) input->NextLine();
    ASSIGN_OR_RETURN(std::unique_ptr<Source> document, MakeJsonDocumentSource(input, names));
    if (document) return document;
    input->Rewind(false);
  }
  return OpenLines(std::move(input), options, names);
}

}  // namespace optatlas
