#include "client/readers/console_source.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/readers/key_values.h"
#include "client/readers/number.h"

namespace optatlas {
namespace {

bool IsInteger(const KeyValue& pair) {
  return pair.number.Whole() && !absl::StrContains(pair.text, '.');
}

bool IsRatio(const KeyValue& pair) {
  return pair.number.total > 0 && *pair.number.Whole() <= pair.number.total;
}

// Whether nothing but `marks` and blanks come before the number.
bool Follows(const KeyValue& pair, absl::string_view marks) {
  return pair.key.empty() && absl::StrReplaceAll(pair.gap, {{" ", ""}}) == marks;
}

// "3" for a line that opens with "[rank3]", as torchrun writes it.
absl::string_view RankOf(absl::string_view line) {
  return absl::StartsWith(line, "[rank") ? line.substr(0, line.find(']')).substr(5, 10) : "";
}

class ConsoleSource : public FileSource {
 public:
  ConsoleSource(std::unique_ptr<Input> file, Names& names)
      : FileSource(std::move(file)), names_(names) {}

  Format format() const override { return Format::kConsole; }

  void Rewind() override {
    FileSource::Rewind();
    earlier_ = {};
    rest_ = "";
  }

  absl::StatusOr<bool> Next(Record& record) override {
    while (const std::optional<absl::string_view> piece = NextPiece()) {
      const absl::string_view line = *piece;
      // Ranks print the same steps out of order, which would look like resumes.
      const absl::string_view rank = RankOf(line);
      if (!rank.empty() && !earlier_.rank.empty() && rank != earlier_.rank) continue;
      FindKeyValues(line, pairs_);
      record.clear();
      line_ = {};
      for (size_t i = 0; i < pairs_.size(); ++i) i += AddPair(i, record);
      if (line_.has_loss && !rank.empty()) earlier_.rank = std::string(rank);
      CarryCounters(absl::StartsWith(line, " ") || absl::StartsWith(line, "\t"), record);
      if (!record.empty()) return true;
    }
    return End();
  }

 private:
  // What the current line has had so far.
  struct Line {
    std::optional<Field> counter;
    std::optional<Field> epoch;
    bool epoch_leads = false;  // It comes before the loss, and so is what the loss belongs to.
    bool has_progress = false;
    bool has_loss = false;
    bool is_evaluation = false;
  };
  struct Earlier {
    std::optional<Field> counter;
    std::optional<Field> epoch;
    absl::flat_hash_map<int, double> evaluations;
    std::string rank;  // The first to print a loss.
  };

  // The next line. What is printed while a bar is on the screen lands behind it, and is cut off.
  std::optional<absl::string_view> NextPiece() {
    if (!rest_.empty()) return std::exchange(rest_, "");
    const std::optional<absl::string_view> raw = input().NextLine();
    if (!raw) return std::nullopt;
    const absl::string_view line = WithoutTerminalCodes(*raw, storage_);
    if (!absl::StrContains(line, ']')) return line;
    for (const absl::string_view bar_end : {"it/s]", "s/it]"}) {
      const size_t at = line.find(bar_end);
      if (at == line.npos) continue;
      rest_ = line.substr(at + bar_end.size());
      return line.substr(0, at);
    }
    return line;
  }

  void Add(int name, Field number, Record& record) {
    // The first of a name counts: "loss 2.1 ... 100-step loss 2.3".
    if (std::ranges::find(record, name, &Field::name) != record.end()) return;
    number.name = name;
    const Name& known = names_[name];
    const Role role = known.meaning.role;
    if (role == Role::kEvalLoss && line_.has_progress && line_.has_loss) {
      // A bar goes on showing the last evaluation.
      const auto [shown, is_new] = earlier_.evaluations.try_emplace(name, number.value);
      if (!is_new && std::exchange(shown->second, number.value) == number.value) return;
    }
    if (role == Role::kEpoch && known.meaning.rank == 0) {
      line_.epoch = number;
      line_.epoch_leads = !line_.has_loss;
    }
    if (role == Role::kStep && !line_.counter && number.Whole()) line_.counter = number;
    line_.has_loss |= role == Role::kLoss ? known.meaning.rank <= kLossPart : known.asked_as_loss;
    if (known.wanted) record.push_back(number);
  }

  // "[3][50/900]", "Train: 3 [50/900]", "[3/10][50/900]" and "[3, 50]".
  bool IsEpochAndBatch(size_t i, Role role) const {
    if (i + 1 == pairs_.size() || !IsInteger(pairs_[i]) || line_.has_progress) return false;
    const KeyValue& epoch = pairs_[i];
    const KeyValue& batch = pairs_[i + 1];
    if (i == 0 && Follows(epoch, "[") && Follows(batch, ",") && IsInteger(batch)) return true;
    return (role == Role::kEpoch || epoch.key.empty() || IsTrainingWord(epoch.key) ||
            IsEvaluationWord(epoch.key)) &&
           IsRatio(batch) && (Follows(batch, "][") || Follows(batch, "["));
  }

  // Returns how many of the following pairs it has used too.
  size_t AddPair(size_t i, Record& record) {
    const KeyValue& pair = pairs_[i];
    int name = names_.Find(pair.key);
    const Meaning& meaning = names_[name].meaning;
    const bool evaluation = pair.in_evaluation || IsEvaluationWord(pair.key);
    line_.is_evaluation |= evaluation;

    if (IsEpochAndBatch(i, meaning.role)) {
      line_.has_progress = true;
      Add(names_.Find("epoch"), pair.number, record);
      if (!evaluation) Add(names_.Find(kBatchOfEpoch), pairs_[i + 1].number, record);
      return 1;
    }
    if (meaning.role == Role::kStep || meaning.role == Role::kEpoch) {
      // In an evaluation, "batch 3/50" counts its own batches. "epoch 2.0" measures progress.
      const bool own_count = evaluation && meaning.role == Role::kStep &&
                             (pair.number.total > 0 || meaning.rank >= kDoubtfulStep);
      if (!own_count && (meaning.role == Role::kStep || IsInteger(pair))) {
        Add(name, pair.number, record);
      }
      // "Training loss at step 100: 0.5"
      const size_t loss = absl::AsciiStrToLower(pair.key).find("loss ");
      if (loss != std::string::npos && i + 1 < pairs_.size() && Follows(pairs_[i + 1], ":")) {
        Add(names_.Find(pair.key.substr(0, loss + 4)), pairs_[i + 1].number, record);
        return 1;
      }
    } else if (IsRatio(pair)) {
      // "correct: 45/50" is a score.
      const bool named = !pair.key.empty() && !IsTrainingWord(pair.key) &&
                         pair.gap.find_first_of(":=") != pair.gap.npos &&
                         !absl::StrContains(pair.gap, '[');
      if (!named && !evaluation && !std::exchange(line_.has_progress, true)) {
        Add(names_.Find(kProgress), pair.number, record);
      }
    } else if (pair.key.empty()) {
      if (i == 0 && Follows(pair, "") && IsInteger(pair)) {
        Add(names_.Find(kLeadingNumber), pair.number, record);
      }
    } else if (!(meaning.rank > kLossPart && IsInteger(pair))) {  // "train 50000" is a size.
      Field number = pair.number;
      if (pair.in_evaluation && meaning.role != Role::kEvalLoss &&
          !names_[name].asked_as_objective) {
        name = names_.Find(absl::StrCat(kEvaluationPrefix, pair.key));
        // "Loss 0.9 (0.8)" is this batch's, and the mean of the pass so far.
        if (i + 1 < pairs_.size() && Follows(pairs_[i + 1], "(")) number = pairs_[i + 1].number;
      }
      Add(name, number, record);
    }
    return 0;
  }

  // Keras prints the epoch on a line of its own, Hugging Face the step in a bar, and OLMo the step
  // above a block of indented values.
  void CarryCounters(bool indented, Record& record) {
    if (line_.is_evaluation && !line_.has_loss) return;
    const bool in_block =
        indented && !record.empty() && names_[record[0].name].meaning.role == Role::kColumn;
    if ((line_.has_loss || in_block) && !line_.counter && !line_.epoch_leads && earlier_.counter) {
      Field counter = *earlier_.counter;
      counter.name = names_.Find(kEarlierCounter);
      record.push_back(counter);
    }
    if (line_.has_loss && !line_.epoch && earlier_.epoch) record.push_back(*earlier_.epoch);
    if (line_.epoch_leads) earlier_.epoch = line_.epoch;
    if (line_.counter && names_[line_.counter->name].meaning.rank < kDoubtfulStep) {
      earlier_.counter = line_.counter;
    }
  }

  Names& names_;
  std::string storage_;
  absl::string_view rest_;
  std::vector<KeyValue> pairs_;
  Line line_;
  Earlier earlier_;
};

class PatternSource : public FileSource {
 public:
  PatternSource(std::unique_ptr<Input> file, std::unique_ptr<RE2> pattern, Names& names)
      : FileSource(std::move(file)),
        pattern_(std::move(pattern)),
        groups_(pattern_->NumberOfCapturingGroups() + 1) {
    for (const auto& [group, name] : pattern_->CapturingGroupNames()) {
      columns_.emplace_back(group, names.Find(name));
    }
  }

  // Like a table, it has its columns from the start.
  Format format() const override { return Format::kTable; }

  absl::StatusOr<bool> Next(Record& record) override {
    while (const std::optional<absl::string_view> raw = input().NextLine()) {
      const absl::string_view line = WithoutTerminalCodes(*raw, storage_);
      if (!pattern_->Match({line.data(), line.size()}, 0, line.size(), RE2::UNANCHORED,
                           groups_.data(), static_cast<int>(groups_.size()))) {
        continue;
      }
      matched_ = true;
      record.clear();
      for (const auto& [group, name] : columns_) {
        AddCell({groups_[group].data(), groups_[group].size()}, false, name, record);
      }
      return true;
    }
    if (!matched_ && !input().may_grow() && input().status().ok()) {
      return absl::NotFoundError(absl::StrCat("no line of ", input().name(), " matches --pattern"));
    }
    return End();
  }

 private:
  std::unique_ptr<RE2> pattern_;
  std::vector<re2::StringPiece> groups_;
  std::vector<std::pair<int, int>> columns_;  // A group's number, and its name.
  std::string storage_;
  bool matched_ = false;
};

}  // namespace

std::unique_ptr<Source> MakeConsoleSource(std::unique_ptr<Input> input, Names& names) {
  return std::make_unique<ConsoleSource>(std::move(input), names);
}

absl::StatusOr<std::unique_ptr<Source>> MakePatternSource(std::unique_ptr<Input> input,
                                                          const std::string& pattern,
                                                          Names& names) {
  auto compiled = std::make_unique<RE2>(pattern, RE2::Quiet);
  if (!compiled->ok() || compiled->NamedCapturingGroups().empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--pattern ", compiled->ok() ? "has no named group" : "is not valid: " + compiled->error(),
        R"(; write it like 'it (?P<step>\d+) L=(?P<loss>\S+)')"));
  }
  return std::make_unique<PatternSource>(std::move(input), std::move(compiled), names);
}

}  // namespace optatlas
