#include "client/readers/table_source.h"

#include <csv.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/readers/number.h"

namespace optatlas {
namespace {

// More than any header may have, and a bound on the memory for one row.
constexpr int kMaxCells = 10 * Names::kMaxNames;

// Splits lines into cells. A quoted cell may go on over several lines.
class RowSplitter {
 public:
  explicit RowSplitter(char delimiter) : delimiter_(delimiter) {
    csv_init(&parser_, CSV_REPALL_NL);
    csv_set_delim(&parser_, delimiter);
    csv_set_blk_size(&parser_, size_t{64} << 10);
  }
  RowSplitter(const RowSplitter&) = delete;
  RowSplitter& operator=(const RowSplitter&) = delete;
  ~RowSplitter() { csv_free(&parser_); }

  // Returns whether `line` ends a row.
  bool Add(absl::string_view line) {
    if (delimiter_ == ' ') {
      cells_ = absl::StrSplit(line, absl::MaxSplits(absl::ByAnyChar(" \t"), kMaxCells),
                              absl::SkipEmpty());
      return true;
    }
    if (!open()) Reset();
    open_bytes_ += line.size() + 1;
    csv_parse(&parser_, line.data(), line.size(), &EndCell, &EndRow, this);
    csv_parse(&parser_, "\n", 1, &EndCell, &EndRow, this);
    if (open()) return false;
    size_t begin = 0;
    for (const size_t end : ends_) {
      cells_.push_back(absl::string_view(text_).substr(begin, end - begin));
      begin = end;
    }
    return true;
  }

  void Reset() {
    csv_fini(&parser_, nullptr, nullptr, nullptr);
    open_bytes_ = 0;
    text_.clear();
    ends_.clear();
    cells_.clear();
  }

  // Valid until the next Add(), and as long as its line.
  const std::vector<absl::string_view>& cells() const { return cells_; }
  bool open() const { return open_bytes_ > 0; }
  size_t open_bytes() const { return open_bytes_; }

 private:
  static void EndCell(void* text, size_t size, void* splitter) {
    auto& self = *static_cast<RowSplitter*>(splitter);
    if (self.ends_.size() == kMaxCells) return;
    if (size > 0) self.text_.append(static_cast<const char*>(text), size);
    self.ends_.push_back(self.text_.size());
  }
  static void EndRow(int, void* splitter) { static_cast<RowSplitter*>(splitter)->open_bytes_ = 0; }

  char delimiter_;
  csv_parser parser_{};
  size_t open_bytes_ = 0;
  std::string text_;
  std::vector<size_t> ends_;
  std::vector<absl::string_view> cells_;
};

// Also Markdown's fences and rules, but not a spreadsheet's "#N/A" or "#DIV/0!".
bool IsComment(absl::string_view line) {
  return absl::StartsWith(line, "```") ||
         (absl::StrContains(line, "---") && line.find_first_not_of("|-:+ ") == line.npos) ||
         (absl::StartsWith(line, "#") && (line.size() == 1 || !absl::ascii_isupper(line[1])));
}

bool IsNumber(absl::string_view cell) {
  Field field;
  return ParseCell(cell, false, field) == Cell::kNumber ||
         ParseCell(cell, true, field) == Cell::kNumber;
}

std::vector<std::string> CellsOf(absl::string_view line, char delimiter) {
  RowSplitter splitter(delimiter);
  if (!splitter.Add(line)) splitter.Add("\"");
  std::vector<std::string> cells;
  for (const absl::string_view cell : splitter.cells()) {
    cells.emplace_back(absl::StripAsciiWhitespace(cell));
  }
  return cells;
}

// How many of the cells in `row` are numbers under a name, or 0 if this is no table.
int Fit(const TableLayout& layout, const std::vector<std::string>& row, bool any_names) {
  const std::vector<std::string>& header = layout.header;
  // Console logs are full of blanks and bars, so those must prove more.
  const bool loose = layout.delimiter == ' ' || layout.delimiter == '|';
  if (header.size() > Names::kMaxNames || (loose && row.size() != header.size())) return 0;
  int numbers = 0;
  bool known = false;
  for (size_t i = 0; i < std::min(header.size(), row.size()); ++i) {
    if (!IsNumber(row[i])) continue;
    if (IsNumber(header[i])) return 0;
    if (header[i].empty()) continue;
    ++numbers;
    const Role role = MeaningOf(header[i]).role;
    known |= role == Role::kLoss || role == Role::kStep || role == Role::kEpoch;
  }
  if (header.size() == 1 &&
      (row.size() > 1 || header[0].find_first_of(",;\t ") != header[0].npos)) {
    return 0;
  }
  if (layout.delimiter == ' ' && 2 * static_cast<size_t>(numbers) <= header.size()) return 0;
  return known || (any_names && !loose && numbers > 1) ? numbers : 0;
}

class TableSource : public FileSource {
 public:
  TableSource(std::unique_ptr<Input> file, TableLayout layout, int64_t header_line, Names& names)
      : FileSource(std::move(file)),
        delimiter_(layout.delimiter),
        header_line_(header_line),
        names_(names),
        splitter_(delimiter_) {
    SetHeader(std::move(layout.header));
    decimal_comma_ = UsesDecimalCommas();
  }

  Format format() const override { return Format::kTable; }

  void Rewind() override {
    FileSource::Rewind();
    splitter_.Reset();
  }

  absl::StatusOr<bool> Next(Record& record) override {
    while (const std::optional<absl::string_view> line = input().NextLine()) {
      if (input().line_number() <= header_line_) continue;
      record.clear();
      if (!splitter_.open()) {
        if (ParsePlainRow(*line, record)) return true;
        if (IsComment(*line)) continue;
        record.clear();
        row_line_ = input().line_number();
      }
      if (!splitter_.Add(*line)) {
        if (splitter_.open_bytes() > kMaxLineBytes) return UnclosedQuote();
        continue;
      }
      const std::vector<absl::string_view>& cells = splitter_.cells();
      if (cells.size() < columns_.size() && !input().line_has_end()) break;  // Cut off.
      if (RepeatsHeader(cells)) continue;
      for (size_t i = columns_.size(); i < cells.size(); ++i) {
        if (absl::StripAsciiWhitespace(cells[i]).empty()) continue;
        return ErrorHere(absl::StrCat("the row has ", cells.size(), " cells and the header only ",
                                      columns_.size(), "; mend or remove the row"));
      }
      ParseCells(cells, record);
      return true;
    }
    const bool cut_off = !input().line_has_end() && row_line_ == input().line_number();
    if (splitter_.open() && !input().may_grow() && !cut_off) return UnclosedQuote();
    return End();
  }

 private:
  struct Column {
    int name;
    const bool* wanted;
  };
  static constexpr size_t kNone = -1;

  absl::Status UnclosedQuote() const {
    return ErrorHere(absl::StrCat("the quote that opens in line ", row_line_, " is not closed"));
  }

  size_t ColumnCalled(std::initializer_list<absl::string_view> choices) const {
    for (const absl::string_view choice : choices) {
      for (size_t i = 0; i < header_.size(); ++i) {
        if (absl::EqualsIgnoreCase(header_[i], choice)) return i;
      }
    }
    return kNone;
  }

  void SetHeader(std::vector<std::string> header) {
    header_ = std::move(header);
    value_column_ = ColumnCalled({"value"});
    key_column_ = value_column_ == kNone ? kNone : ColumnCalled({"tag", "key", "metric", "name"});
    run_column_ = ColumnCalled({"run", "run_name", "run_id", "run id"});
    for (size_t i = 0; i < header_.size(); ++i) {
      if (NamesTheSplit(header_[i])) split_column_ = i;
      // A second column of one name must not overwrite the first unseen.
      const bool repeated = ColumnCalled({header_[i]}) < i && !header_[i].empty();
      const int name = names_.Find(repeated ? absl::StrCat(header_[i], " #", i + 1) : header_[i]);
      if (repeated) names_[name].meaning = MeaningOf(header_[i]);
      columns_.push_back({name, &names_[name].wanted});
    }
    labelled_ = key_column_ != kNone || run_column_ != kNone || split_column_ != kNone;
  }

  // Decided by the first number that shows its decimal mark, among the bytes already read.
  bool UsesDecimalCommas() {
    const absl::string_view head = input().Peek(1);
    int64_t number = 0;
    for (const absl::string_view line : absl::StrSplit(head, absl::ByAnyChar("\r\n"))) {
      if (++number > header_line_ + 200) break;
      for (const std::string& cell : CellsOf(line, delimiter_)) {
        if (const char mark = DecimalMarkOf(cell)) return mark == ',';
      }
    }
    return delimiter_ == ';' && absl::StrContains(head, ',');
  }

  // The usual row, whose wanted cells are bare numbers or empty, is read in one pass.
  bool ParsePlainRow(absl::string_view line, Record& record) const {
    if (labelled_ || decimal_comma_ || delimiter_ == ' ') return false;
    const char* at = line.data();
    const char* const end = at + line.size();
    for (const Column& column : columns_) {
      if (!*column.wanted) {
        for (; at != end && *at != delimiter_; ++at) {
          if (*at == '"' || *at == '#') return false;
        }
      } else if (at != end && *at != delimiter_) {
        Field& field = record.emplace_back();
        field.name = column.name;
        at = ParseLeadingNumber(at, end, field);
      }
      if (at == end) return &column == &columns_.back();
      if (*at++ != delimiter_) return false;
    }
    return false;
  }

  // A resumed job often writes its header again.
  bool RepeatsHeader(const std::vector<absl::string_view>& cells) const {
    return std::ranges::equal(cells, header_, [](absl::string_view cell, absl::string_view name) {
      return absl::StripAsciiWhitespace(cell) == name;
    });
  }

  // The name of column `i` in a row that says which run, split or metric it holds.
  int LabelledName(const std::vector<absl::string_view>& cells, size_t i) {
    const auto label = [&](size_t column) {
      return column < cells.size() ? absl::StripAsciiWhitespace(cells[column]) : "";
    };
    const Role role = names_[columns_[i].name].meaning.role;
    if (role == Role::kStep || role == Role::kEpoch) return columns_[i].name;
    absl::string_view run = label(run_column_);
    absl::string_view split = label(split_column_);
    if (IsEvaluationWord(run) || IsTrainingWord(run)) split = std::exchange(run, "");
    return names_.Find(absl::StrCat(
        run, run.empty() ? "" : " - ", IsEvaluationWord(split) ? kEvaluationPrefix : "",
        i == value_column_ && key_column_ != kNone ? label(key_column_) : header_[i]));
  }

  void ParseCells(const std::vector<absl::string_view>& cells, Record& record) {
    for (size_t i = 0; i < std::min(cells.size(), columns_.size()); ++i) {
      const int name = labelled_ ? LabelledName(cells, i) : columns_[i].name;
      if (names_[name].wanted) AddCell(cells[i], decimal_comma_, name, record);
    }
  }

  char delimiter_;
  int64_t header_line_;
  Names& names_;
  RowSplitter splitter_;
  int64_t row_line_ = 0;
  bool decimal_comma_ = false;
  std::vector<std::string> header_;
  std::vector<Column> columns_;
  size_t key_column_ = kNone;
  size_t value_column_ = kNone;
  size_t run_column_ = kNone;
  size_t split_column_ = kNone;
  bool labelled_ = false;
};

}  // namespace

std::optional<TableLayout> FindTableLayout(absl::string_view header, absl::string_view row,
                                           bool any_names) {
  absl::ConsumePrefix(&header, "# ");  // NumPy writes its header as a comment.
  std::optional<TableLayout> best;
  int best_fit = 0;
  for (const char delimiter : {',', '\t', ';', '|', ' '}) {
    if (static_cast<size_t>(std::ranges::count(header, delimiter)) > Names::kMaxNames) continue;
    TableLayout layout{delimiter, CellsOf(header, delimiter)};
    if (const int fit = Fit(layout, CellsOf(row, delimiter), any_names); fit > best_fit) {
      best_fit = fit;
      best = std::move(layout);
    }
    if (best && best->header.size() > 1) break;
  }
  return best;
}

std::unique_ptr<Source> MakeTableSource(std::unique_ptr<Input> input, TableLayout layout,
                                        int64_t header_line, Names& names) {
  return std::make_unique<TableSource>(std::move(input), std::move(layout), header_line, names);
}

}  // namespace optatlas
