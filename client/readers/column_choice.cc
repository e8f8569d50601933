#include "client/readers/column_choice.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

// The sample ends when a loss has this many values, or when it holds this many fields.
constexpr size_t kSampleValues = 100;
constexpr size_t kSampleFields = 100000;
// In a growing log, a likelier name may yet appear until a loss has this many values.
constexpr size_t kValuesToSettle = 3;

const Field* FieldOf(const Record& record, int name) {
  const auto field = std::ranges::find(record, name, &Field::name);
  return field == record.end() ? nullptr : &*field;
}

// The first records that hold something like a loss.
class Sample {
 public:
  Sample(const Names& names, const ReadOptions& options, Format format, std::string log)
      : names_(names), options_(options), format_(format), log_(std::move(log)) {}

  void Add(const Record& record) {
    const bool counted = std::ranges::any_of(record, [&](const Field& field) {
      return RoleOf(field.name) == Role::kStep || RoleOf(field.name) == Role::kEpoch;
    });
    bool keep = !options_.needs_loss;
    for (const Field& field : record) {
      if (!IsCandidate(field.name)) continue;
      keep = true;
      Tally& tally = tallies_[field.name];
      tally.values.push_back(field.value);
      tally.counted += counted ? 1 : 0;
      any_counted_ |= counted;
      // In a console, a last-resort name may be a word in the preamble.
      if (format_ != Format::kConsole || counted || Rank(field.name) < kLossPart) {
        most_values_ = std::max(most_values_, tally.values.size());
      }
    }
    if (!keep) return;
    records_.push_back(record);
    fields_ += record.size() + 1;
  }

  bool full() const { return most_values_ >= kSampleValues || fields_ >= kSampleFields; }

  // Whether more records are unlikely to change the choice.
  bool Settled() const {
    if (most_values_ >= kValuesToSettle) return true;
    // One value cannot show whether the steps are all 0.
    if (format_ == Format::kSeries && most_values_ < 2) return false;
    return !tallies_.empty() && (format_ == Format::kTable ||
                                 (format_ != Format::kConsole && any_counted_ &&
                                  (!options_.loss.empty() || Rank(tallies_.begin()->first) == 0)));
  }

  absl::StatusOr<ColumnChoice> Choose() const {
    ColumnChoice choice;
    if (options_.needs_loss) {
      ASSIGN_OR_RETURN(choice.losses, options_.loss.empty() ? FindLosses() : AskedLosses());
    }
    ChooseStep(choice);
    return choice;
  }

 private:
  struct Tally {
    std::vector<double> values;
    size_t counted = 0;  // Those in a record with a step or an epoch.
  };

  Role RoleOf(int name) const { return names_[name].meaning.role; }
  int Rank(int name) const { return names_[name].meaning.rank; }
  bool IsCandidate(int name) const {
    return options_.loss.empty() ? RoleOf(name) == Role::kLoss : names_[name].asked_as_loss;
  }
  size_t Count(int name) const {
    const Tally& tally = tallies_.at(name);
    return any_counted_ ? tally.counted : tally.values.size();
  }

  absl::Status NoLoss() const {
    for (int name = 1; name < names_.size() && format_ == Format::kTable; ++name) {
      if (!IsCandidate(name) || tallies_.contains(name)) continue;
      return absl::NotFoundError(absl::StrCat(log_, " has no values under ",
                                              Listing({names_[name].text}),
                                              "; name another column with --loss"));
    }
    const std::string lacks = options_.loss.empty()
                                  ? " has no training loss"
                                  : absl::StrCat(" has no column ", Listing({options_.loss}));
    for (int name = 1; name < names_.size() && options_.loss.empty(); ++name) {
      if (RoleOf(name) != Role::kEvalLoss || Rank(name) > kLossPart) continue;
      return absl::NotFoundError(absl::StrCat(
          log_, lacks, "; to use its evaluation loss, pass --loss ", Listing({names_[name].text})));
    }
    if (Listing(names_).empty() || (format_ == Format::kConsole && options_.loss.empty())) {
      return absl::NotFoundError(absl::StrCat(
          log_, lacks,
          format_ == Format::kConsole
              ? " in lines like \"step 10 loss 2.5\"; name it with --loss, or describe the lines "
                "with --pattern"
              : ", nor any other numbers; check that it is the run's log"));
    }
    return absl::NotFoundError(
        absl::StrCat(log_, lacks, "; choose with --loss among ", Listing(names_)));
  }

  absl::StatusOr<std::vector<int>> AskedLosses() const {
    std::vector<int> terms;
    for (const auto& [name, tally] : tallies_) {
      if (names_[name].text == options_.loss) return std::vector{name};
      terms.push_back(name);
    }
    for (const int name : terms) {
      if (absl::EqualsIgnoreCase(names_[name].text, options_.loss)) return std::vector{name};
    }
    if (terms.size() != static_cast<size_t>(std::ranges::count(options_.loss, '+')) + 1) {
      return NoLoss();
    }
    return terms;
  }

  absl::StatusOr<std::vector<int>> FindLosses() const {
    // A run whose values start later counts too.
    std::vector<int> of_runs;
    std::set<absl::string_view> runs;
    for (int name = 1; name < names_.size(); ++name) {
      if (RoleOf(name) != Role::kLoss || names_[name].meaning.run.empty()) continue;
      of_runs.push_back(name);
      runs.insert(names_[name].meaning.run);
    }
    if (runs.size() > 1) return SeveralLosses(log_, names_, of_runs);

    std::vector<int> wholes;
    std::vector<int> parts;
    std::vector<int> last_resorts;
    for (const auto& [name, tally] : tallies_) {
      if (Count(name) == 0) continue;
      (Rank(name) < kLossPart    ? wholes
       : Rank(name) == kLossPart ? parts
                                 : last_resorts)
          .push_back(name);
    }
    // A whole loss that appears once, beside something that is logged all along, is a summary.
    const bool summary = MostValues(wholes) == 1 &&
                         std::max(MostValues(parts), MostValues(last_resorts)) > kValuesToSettle;
    if (!wholes.empty() && !summary) return Likeliest(Dense(wholes));
    if (!parts.empty()) return Terms(Dense(parts));
    if (!last_resorts.empty()) return Likeliest(Dense(last_resorts));
    return NoLoss();
  }

  size_t MostValues(const std::vector<int>& candidates) const {
    size_t most = 0;
    for (const int name : candidates) most = std::max(most, Count(name));
    return most;
  }

  // Drops what is logged less than half as often as the rest: evaluations and summaries.
  std::vector<int> Dense(std::vector<int> candidates) const {
    const size_t most = MostValues(candidates);
    std::erase_if(candidates, [&](int name) { return 2 * Count(name) < most; });
    return candidates;
  }

  absl::StatusOr<std::vector<int>> Likeliest(std::vector<int> candidates) const {
    const int best = *std::ranges::min_element(candidates, {}, [&](int n) { return Rank(n); });
    const std::vector<double>& values = tallies_.at(best).values;
    std::erase_if(candidates, [&](int name) {
      const std::vector<double>& other = tallies_.at(name).values;
      const auto [mine, theirs] = std::ranges::mismatch(values, other);
      const bool copy = mine == values.end() || theirs == other.end();
      return name != best && (Rank(name) > Rank(best) || copy);
    });
    if (candidates.size() > 1) return SeveralLosses(log_, names_, candidates);
    return candidates;
  }

  // Parts add up if they are logged together and belong to one model.
  absl::StatusOr<std::vector<int>> Terms(std::vector<int> parts) const {
    std::set<absl::string_view> kinds;
    for (const int name : parts) {
      const Meaning& meaning = names_[name].meaning;
      const bool together = Count(name) + 1 >= MostValues(parts);
      if (parts.size() > 1 &&
          (meaning.stands_alone || !together || !kinds.insert(meaning.part).second)) {
        return SeveralLosses(log_, names_, parts);
      }
    }
    // The rounding of the sum must not depend on the order of the columns.
    std::ranges::sort(parts, {}, [&](int name) { return names_[name].text; });
    return parts;
  }

  // How a counter behaves in the records that hold the loss.
  struct Counter {
    size_t rows = 0;
    size_t changes = 0;
    bool whole = true;
    double first = 0;
    double last = 0;
  };

  void ChooseStep(ColumnChoice& choice) const {
    size_t rows = 0;
    std::map<int, Counter> counters;
    for (const Record& record : records_) {
      if (!choice.losses.empty() && FieldOf(record, choice.losses[0]) == nullptr) continue;
      ++rows;
      for (const Field& field : record) {
        if (RoleOf(field.name) != Role::kStep && RoleOf(field.name) != Role::kEpoch) continue;
        Counter& counter = counters[field.name];
        if (counter.rows++ == 0) counter.first = field.value;
        if (counter.rows == 1 || field.value != counter.last) ++counter.changes;
        counter.last = field.value;
        counter.whole &= field.Whole().has_value();
      }
    }

    constexpr int kEpochRank = 100;
    constexpr int kBrokenRank = 200;  // Chosen only so that reading reports the broken value.
    int best_rank = kBrokenRank + kDoubtfulStep;
    for (const auto& [name, counter] : counters) {
      if (names_[name].text == kProgress && 2 * counter.rows > rows) choice.regular_mark = name;
      int rank = Rank(name) + (RoleOf(name) == Role::kEpoch ? kEpochRank : 0);
      const bool doubtful = rank >= kDoubtfulStep;
      if (2 * counter.rows < rows) continue;
      if (doubtful && (!counter.whole || 4 * counter.changes < 3 * counter.rows)) continue;
      if (!counter.whole && format_ == Format::kConsole) continue;
      if (!counter.whole) rank += kBrokenRank;
      // TensorBoard and MLflow write step 0 when the program gives none.
      if (format_ == Format::kSeries && counter.changes == 1 && rows > 1 && counter.first == 0) {
        choice.first_row = 0;
      } else if (rank < best_rank) {
        best_rank = rank;
        choice.step = name;
      }
    }
  }

  const Names& names_;
  const ReadOptions& options_;
  Format format_;
  std::string log_;
  std::vector<Record> records_;
  std::map<int, Tally> tallies_;
  bool any_counted_ = false;
  size_t most_values_ = 0;
  size_t fields_ = 0;
};

}  // namespace

absl::StatusOr<ColumnChoice> ChooseColumns(Source& source, Names& names, const ReadOptions& options,
                                           const std::string& log, int64_t patience) {
  const Input& input = *source.inputs().front();
  Sample sample(names, options, source.format(), log);
  Record record;
  size_t records = 0;
  absl::Status damage;
  // More of a live pipe may be long in coming.
  while (!sample.full() && input.offset() <= patience &&
         !(input.is_pipe() && input.may_grow() && sample.Settled())) {
    const absl::StatusOr<bool> more = source.Next(record);
    damage = more.status();
    if (!more.ok() || !*more) break;
    sample.Add(record);
    ++records;
  }
  absl::StatusOr<ColumnChoice> choice = sample.Choose();
  // Otherwise the damage is reported when reading reaches it, after the points before it.
  if (!damage.ok() && !choice.ok()) return damage;
  if (damage.ok() && input.may_grow() && options.needs_loss && !sample.Settled()) {
    const bool hopeless = source.format() == Format::kTable && records >= kSampleValues;
    if (choice.ok()) return absl::UnavailableError(absl::StrCat(log, " has too few losses so far"));
    if (!hopeless) return absl::UnavailableError(choice.status().message());
  }
  source.Rewind();
  return choice;
}

absl::Status SeveralLosses(const std::string& log, const Names& names,
                           const std::vector<int>& candidates) {
  std::vector<std::string> texts;
  texts.reserve(candidates.size());
  for (const int name : candidates) texts.push_back(names[name].text);
  return absl::InvalidArgumentError(absl::StrCat(
      log,
      " has several columns that could be the loss; choose one with --loss: ", Listing(texts)));
}

std::string Listing(const std::vector<std::string>& items) {
  constexpr size_t kShown = 20;
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), kShown); ++i) {
    absl::StrAppend(&text, i == 0 ? "\"" : ", \"", Excerpt(items[i]), "\"");
  }
  if (items.size() > kShown) absl::StrAppend(&text, " and ", items.size() - kShown, " more");
  return text;
}

std::string Listing(const Names& names) {
  std::vector<std::string> texts;
  for (const bool losses : {true, false}) {
    for (int name = 1; name < names.size(); ++name) {
      const Role role = names[name].meaning.role;
      if (role == Role::kStep || role == Role::kEpoch) continue;
      if ((role == Role::kLoss || role == Role::kEvalLoss) == losses) {
        texts.push_back(names[name].text);
      }
    }
  }
  return Listing(texts);
}

}  // namespace optatlas
