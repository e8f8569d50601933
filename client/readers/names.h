// What the names in a log mean. One vocabulary serves every format.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "client/readers/trace_reader.h"

namespace optatlas {

enum class Role {
  kNone,
  kStep,
  kEpoch,
  kLoss,
  kEvalLoss,
  kColumn,  // Any other column of a trace.
  kPlannedSteps,
  kStepsAveraged,
};

// Names for the counters of a console line that has none for them.
inline constexpr absl::string_view kBatchOfEpoch = "[epoch][i/n]";
inline constexpr absl::string_view kProgress = "progress i/n";
inline constexpr absl::string_view kLeadingNumber = "the line's first number";
inline constexpr absl::string_view kEarlierCounter = "the counter on an earlier line";

// A step from this rank on counts only if its values look like steps.
inline constexpr int kDoubtfulStep = 10;
// A loss of this rank is one term of the whole, and one beyond it is a last resort.
inline constexpr int kLossPart = 10;

struct Meaning {
  Role role = Role::kNone;
  v1::Column column = v1::COLUMN_UNSPECIFIED;
  int rank = 0;  // Among names of one role and column, the lowest is the likeliest.
  // Which term of the loss: "box" for "train/box_loss". Empty for the whole.
  std::string part;
  // The loss is that of one model among several, such as a generator, and so no term of a sum.
  bool stands_alone = false;
  // In a table of several runs: "a" for "a - train/loss".
  std::string run;
};

Meaning MeaningOf(absl::string_view name);

// "val", "Test" and the like; "train" and the like.
bool IsEvaluationWord(absl::string_view word);
bool IsTrainingWord(absl::string_view word);

// Whether a column or key of this name says which split a row is from, as "mode" does.
bool NamesTheSplit(absl::string_view name);

// Put before the names in a row or line that is marked as an evaluation.
inline constexpr absl::string_view kEvaluationPrefix = "validation ";

struct Name {
  std::string text;
  Meaning meaning;
  bool asked_as_loss = false;
  bool asked_as_objective = false;
  bool wanted = false;  // Sources may skip the values of the others.
};

// The names met in one log.
class Names {
 public:
  // Past this many, or this length, a new name is ignored, unless it has a use: those get as many
  // places again.
  static constexpr size_t kMaxNames = 20000;
  static constexpr size_t kMaxLength = 512;

  explicit Names(const ReadOptions& options);

  // The index of `text`. Index 0 stands for every name that is ignored.
  int Find(absl::string_view text);

  // References stay valid.
  Name& operator[](int index) { return names_[index]; }
  const Name& operator[](int index) const { return names_[index]; }
  int size() const { return static_cast<int>(names_.size()); }

 private:
  std::vector<std::string> asked_losses_;
  std::string asked_objective_;
  std::deque<Name> names_{1};
  absl::flat_hash_map<absl::string_view, int> indices_;
};

}  // namespace optatlas
