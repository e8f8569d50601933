#include "client/readers/key_values.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/readers/names.h"
#include "client/readers/number.h"

namespace optatlas {
namespace {

constexpr int kMaxKeyWords = 4;
// Far more than any real line has, and a bound on the memory for one.
constexpr size_t kMaxPairs = 10000;

bool IsLetter(char c) { return absl::ascii_isalpha(c) || c == '_'; }
bool IsDigit(char c) { return absl::ascii_isdigit(c); }
// absl::StrContains would cost a library call for each byte of the log.
bool IsOneOf(char c, absl::string_view marks) { return std::ranges::find(marks, c) != marks.end(); }

// Words that come between a key and its number, or before a key, and are no part of it.
bool IsWrapper(absl::string_view word) {
  return word == "tensor" || word == "array" || word == "Array" || word == "tf.Tensor" ||
         absl::StartsWith(word, "np.");
}
bool IsLogLevel(absl::string_view word) {
  return word == "INFO" || word == "DEBUG" || word == "WARNING";
}

class Scanner {
 public:
  Scanner(absl::string_view line, std::vector<KeyValue>& pairs) : line_(line), pairs_(pairs) {}

  void Run() {
    while (at_ < line_.size() && pairs_.size() < kMaxPairs) {
      const char c = line_[at_];
      if (IsLetter(c)) {
        ScanWord();
      } else if (IsDigit(At(at_ + (c == '-' || c == '.' ? 1 : 0))) ||
                 (c == '-' && (At(at_ + 1) == 'i' || At(at_ + 1) == 'n'))) {
        ScanNumber();
      } else {
        // Only these may stand between a key and its number. Dots pad Megatron's settings.
        if (!IsOneOf(c, " \t:=\"'[(.#")) DropKey();
        ++at_;
      }
    }
  }

 private:
  char At(size_t index) const { return index < line_.size() ? line_[index] : '\0'; }

  size_t SkipSpaces(size_t index) const {
    while (At(index) == ' ') ++index;
    return index;
  }

  void DropKey() {
    in_evaluation_ = pending_evaluation_;
    words_ = 0;
  }

  // Reads the number at `begin`, with any thousands separators, and returns its end.
  size_t ReadNumber(size_t begin, Field& number) const {
    const char* const data = line_.data();
    const size_t plain = ParseLeadingNumber(data + begin, data + line_.size(), number) - data;
    size_t end = plain;
    if (plain == begin || plain - begin > 3 || !number.Whole() || At(begin) == '0') return end;
    while (At(end) == ',' && IsDigit(At(end + 1)) && IsDigit(At(end + 2)) && IsDigit(At(end + 3)) &&
           !IsDigit(At(end + 4))) {
      end += 4;
    }
    if (end == plain) return end;
    if (At(end) == '.') {
      for (++end; IsDigit(At(end));) ++end;
    }
    ParseNumber(absl::StrReplaceAll(line_.substr(begin, end - begin), {{",", ""}}), number);
    return end;
  }

  void ScanWord() {
    const size_t begin = at_;
    while (IsLetter(At(at_)) || IsDigit(At(at_)) ||
           (IsOneOf(At(at_), "/.-@") && absl::ascii_isalnum(At(at_ + 1)))) {
      ++at_;
    }
    const absl::string_view word = line_.substr(begin, at_ - begin);
    if (Field number; words_ > 0 && ParseNumber(word, number)) return Add(begin, number);
    if (IsWrapper(word)) return;
    const bool continues = words_ > 0 && begin == key_end_ + 1 && line_[key_end_] == ' ';
    if (!continues) DropKey();
    if (IsLogLevel(word)) return DropKey();
    // "dev" is as often a host or a device.
    if (IsEvaluationWord(word) && word != "dev") pending_evaluation_ = true;
    if (absl::EqualsIgnoreCase(word, "train")) pending_evaluation_ = in_evaluation_ = false;
    if (words_ == 0) key_begin_ = begin;
    if (words_ == kMaxKeyWords) {
      key_begin_ = line_.find(' ', key_begin_) + 1;
      in_evaluation_ = pending_evaluation_;
    } else {
      ++words_;
    }
    key_end_ = at_;
  }

  // Whether the number that ends at `end` is a piece of something else.
  bool RunsOn(size_t end) const {
    return IsLetter(At(end)) || At(end) == '%' ||
           (IsOneOf(At(end), ":-./") && IsDigit(At(end + 1)));
  }

  void ScanNumber() {
    const size_t begin = at_;
    Field number;
    size_t end = ReadNumber(begin, number);
    if (end == begin) {
      ++at_;
      return DropKey();
    }
    bool is_date = false;
    if (const size_t slash = SkipSpaces(end); At(slash) == '/' && number.Whole()) {
      Field total;
      const size_t total_begin = SkipSpaces(slash + 1);
      if (IsDigit(At(total_begin))) {
        end = ReadNumber(total_begin, total);
        number.total = total.Whole().value_or(0);
        // "11/23 03:46:19"
        is_date = At(end) == ' ' && IsDigit(At(end + 1)) && IsDigit(At(end + 2)) &&
                  At(end + 3) == ':' && end - begin == 5;
      }
    }
    at_ = end;
    if (!is_date && !RunsOn(end)) return Add(begin, number);
    while (IsLetter(At(at_)) || IsDigit(At(at_)) || At(at_) == '%' ||
           (IsOneOf(At(at_), ":-./") && absl::ascii_isalnum(At(at_ + 1))) ||
           (At(at_) == ',' && IsDigit(At(at_ + 1)))) {
      ++at_;
    }
    DropKey();
  }

  void Add(size_t begin, const Field& number) {
    const size_t gap_begin = words_ > 0 ? key_end_ : value_end_;
    const absl::string_view key =
        words_ > 0 ? line_.substr(key_begin_, key_end_ - key_begin_) : absl::string_view();
    pairs_.push_back({key, line_.substr(gap_begin, begin - gap_begin),
                      line_.substr(begin, at_ - begin), number, in_evaluation_});
    value_end_ = at_;
    // "val loss 2" speaks for itself alone; "Eval 3" and "validation at step 9" for what follows.
    if (pending_evaluation_ && !in_evaluation_ && words_ > 1) {
      const Role role = MeaningOf(key).role;
      pending_evaluation_ = role == Role::kStep || role == Role::kEpoch;
    }
    DropKey();
  }

  absl::string_view line_;
  std::vector<KeyValue>& pairs_;
  size_t at_ = 0;
  size_t key_begin_ = 0;
  size_t key_end_ = 0;
  size_t value_end_ = 0;
  int words_ = 0;
  bool in_evaluation_ = false;
  bool pending_evaluation_ = false;  // As in_evaluation_, but counting the words of the open key.
};

}  // namespace

void FindKeyValues(absl::string_view line, std::vector<KeyValue>& pairs) {
  pairs.clear();
  Scanner(line, pairs).Run();
}

absl::string_view WithoutTerminalCodes(absl::string_view line, std::string& storage) {
  // ECMA-48 control sequences, colours that have lost their escape byte, and backspaces.
  static const RE2* const kCodes =
      new RE2(R"(\x1b\[[0-?]*[ -/]*[@-~]|\[(?:[01];)?(?:[0139]|[39]\d)m|\x08+)", RE2::Latin1);
  const auto is_plain = [](char c) { return (c >= ' ' && c <= '~' && c != '[') || c == '\t'; };
  if (std::ranges::all_of(line, is_plain)) return line;
  storage = absl::StrReplaceAll(line, {{"\u00A0", " "}, {"\uFF1A", ":"}});
  RE2::GlobalReplace(&storage, *kCodes, "");
  return storage;
}

}  // namespace optatlas
