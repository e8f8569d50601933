#include "client/readers/names.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace optatlas {
namespace {

using Words = std::vector<std::string>;

// Lists of words, each between spaces.
constexpr absl::string_view kTraining = " train training trn tr ";
constexpr absl::string_view kValidation = " val valid validation validating validate dev ";
constexpr absl::string_view kOtherEvaluation = " eval evaluation evaluating evaluate test testing ";
constexpr absl::string_view kLoss = " loss losses ";
// Groups that tools file their values under.
constexpr absl::string_view kGroups =
    " trainer metrics metric scalars scalar charts stats summary optim optimizer optimization ";
// With one of these, a name is about a loss or a rate but is not that value.
constexpr absl::string_view kDecoys =
    " scale scaler scaling weight weights coef coeff coefficient factor ratio lambda min max best"
    " lowest final std var variance ppl perplexity time vs count tokens samples diff delta change"
    " improved decreased from to threshold fn type grad norm acc accuracy warmup decay init initial"
    " start end mult multiplier gamma patience steps epochs iters interval window ";
constexpr absl::string_view kSameLoss =
    " step batch iter iteration it global current cur value reduced raw minibatch the is of at ";
constexpr absl::string_view kWholeLoss = " total tot overall all sum combined ";
constexpr absl::string_view kSmoothed =
    " avg average mean running smooth smoothed ema moving median ";
constexpr absl::string_view kModelsApart =
    " g d gen disc dis generator discriminator critic actor policy value q qf vf teacher student"
    " fold run seed rank ";
// Before "step" in a sentence, these make it something other than the current step.
constexpr absl::string_view kNotCurrent =
    " per max total warmup of every each accumulation save time first last best from start next ";

bool In(absl::string_view list, absl::string_view word) {
  if (word.empty()) return false;
  for (size_t at = list.find(word); at != list.npos; at = list.find(word, at + 1)) {
    if (at > 0 && list[at - 1] == ' ' && list.substr(at + word.size(), 1) == " ") return true;
  }
  return false;
}

// Every word of a console log comes here, and nearly all fail on their first letter.
template <const absl::string_view& kList>
bool InAnyCase(absl::string_view word) {
  static constexpr auto kInitials = [] {
    std::array<bool, 256> initials{};
    for (size_t i = 1; i < kList.size(); ++i) initials[kList[i]] |= kList[i - 1] == ' ';
    return initials;
  }();
  return !word.empty() && kInitials[static_cast<uint8_t>(absl::ascii_tolower(word[0]))] &&
         In(kList, absl::AsciiStrToLower(word));
}

// Removes the words that are in `list`, and says whether there were any.
bool Take(Words& words, absl::string_view list) {
  return std::erase_if(words, [&](const std::string& word) { return In(list, word); }) > 0;
}

// "Train/boxLoss2" gives train, box, loss, 2.
Words WordsOf(absl::string_view name) {
  Words words;
  char previous = ' ';
  for (const char c : name) {
    if (absl::ascii_isalnum(c)) {
      if (!absl::ascii_isalnum(previous) ||
          absl::ascii_isdigit(c) != absl::ascii_isdigit(previous) ||
          (absl::ascii_isupper(c) && absl::ascii_islower(previous))) {
        words.emplace_back();
      }
      words.back() += absl::ascii_tolower(c);
    }
    previous = c;
  }
  return words;
}

// Whole names, as their words joined by "_", after those for the split and the group are dropped.
constexpr struct {
  absl::string_view names;
  Role role;
  int rank;
  v1::Column column = v1::COLUMN_UNSPECIFIED;
} kKnownNames[] = {
    {" global_step global_steps globalstep global_iter global_iteration ", Role::kStep, 0},
    {" num_updates current_steps current_step global_step_max_steps opt_step update_step ",
     Role::kStep, 1},
    {" step step_num step_number ", Role::kStep, 2},
    {" iteration iter itr iter_num cur_iter ", Role::kStep, 3},
    {" steps iterations iters updates update batch batch_idx batches it s ", Role::kStep,
     kDoubtfulStep},
    {" epoch epoch_num current_epoch ", Role::kEpoch, 0},
    {" epochs ep round ", Role::kEpoch, 1},
    {" trl trainloss tloss ", Role::kLoss, 2},  // llm.c
    {" nll cost xent cross_entropy ce ", Role::kLoss, kLossPart + 1},
    {" value ", Role::kLoss, kLossPart + 2},  // TensorBoard's export, and one MLflow file
    {" tel valloss vloss ", Role::kEvalLoss, 1},
    {" learning_rate learningrate ", Role::kColumn, 1, v1::COLUMN_LR},
    {" global_batch_size global_batch gbs total_batch_size effective_batch_size ", Role::kColumn,
     -1, v1::COLUMN_BATCH_SIZE},
    {" batchsize bsz ", Role::kColumn, 1, v1::COLUMN_BATCH_SIZE},
    {" gradient_norm gradnorm gnorm global_grad_norm total_grad_norm grad_norm_total"
     " grad_2_0_norm_total grad_norm_step grad_l_2_norm l_2_norm_grad_global ",
     Role::kColumn, 1, v1::COLUMN_GRAD_NORM},
    {" norm total_norm ", Role::kColumn, 2, v1::COLUMN_GRAD_NORM},
    {" params_norm parameter_norm weight_norm pnorm ", Role::kColumn, 1, v1::COLUMN_PARAM_NORM},
    {" walltime ", Role::kColumn, 1, v1::COLUMN_WALL_TIME},
    {" consumed_samples ", Role::kColumn, 1, v1::COLUMN_EXAMPLES},
    {" max_steps max_step max_iters max_iter max_update total_steps total_iters ",
     Role::kPlannedSteps, 0},
    // Hugging Face logs the mean over this many steps. A "log_interval" may be only a stride.
    {" logging_steps ", Role::kStepsAveraged, 0},
};

std::optional<Meaning> KnownMeaning(const Words& words) {
  const std::string joined = absl::StrJoin(words, "_");
  for (const auto& known : kKnownNames) {
    if (In(known.names, joined)) return Meaning{known.role, known.column, known.rank};
  }
  const std::optional<v1::Column> column = ColumnNamed(joined);
  if (column) return Meaning{Role::kColumn, *column};
  return std::nullopt;
}

// `words` are those besides "loss", the split and the group.
Meaning TrainingLoss(Words words, absl::string_view name, bool marked) {
  if (Take(words, kDecoys)) return {};
  const bool value_loss = absl::StrContains(absl::AsciiStrToLower(name), "value_loss");
  Meaning meaning{.role = Role::kLoss, .rank = marked ? 2 : 0};
  if (Take(words, kSameLoss)) meaning.rank += 1;
  if (Take(words, kWholeLoss)) meaning.rank = 1;
  if (Take(words, " lm ")) meaning.rank = 4;  // Megatron's other losses are small additions.
  if (Take(words, kSmoothed)) meaning.rank = 5;
  if (Take(words, " epoch ")) meaning.rank = 6;
  if (Take(words, " per ") && words.empty()) return meaning;
  if (value_loss) words.emplace_back("value");
  if (words.empty()) return meaning;
  meaning.rank = kLossPart;
  meaning.part = absl::StrJoin(words, " ");
  // "a/loss" is the whole loss of something; "loss/a" and "a_loss" are terms.
  meaning.stands_alone = Take(words, kModelsApart) || absl::EndsWithIgnoreCase(name, "/loss");
  return meaning;
}

// Such as "lr-AdamW/pg1" and "base_lr", but not "min_lr".
std::optional<Meaning> LearningRate(Words words) {
  const bool spelled = absl::StrContains(absl::StrJoin(words, " "), "learning rate");
  if (!spelled && !Take(words, " lr lrs ")) return std::nullopt;
  if (Take(words, kDecoys) || Take(words, " momentum peak ")) return Meaning{};
  return Meaning{Role::kColumn, v1::COLUMN_LR, Take(words, " base ") ? 3 : 2};
}

// A counter at the end of a phrase, as in "validation loss at iteration".
std::optional<Meaning> ClosingCounter(absl::string_view name) {
  const std::vector<absl::string_view> spaced = absl::StrSplit(name, ' ', absl::SkipEmpty());
  if (spaced.size() < 2) return std::nullopt;
  const std::string last = absl::AsciiStrToLower(spaced.back());
  const std::string before = absl::AsciiStrToLower(spaced[spaced.size() - 2]);
  if (!In(" step iter iteration epoch global_step ", last) || In(kNotCurrent, before) ||
      In(kLoss, before)) {
    return std::nullopt;
  }
  return KnownMeaning(WordsOf(last));
}

Meaning MeaningInOneRun(absl::string_view name) {
  if (name == kBatchOfEpoch) return {.role = Role::kStep, .rank = 5};
  if (name == kProgress) return {.role = Role::kStep, .rank = kDoubtfulStep - 1};
  if (name == kLeadingNumber) return {.role = Role::kStep, .rank = kDoubtfulStep + 1};
  if (name == kEarlierCounter) return {.role = Role::kStep, .rank = kDoubtfulStep + 2};
  // W&B's own. Its step counts calls, so any other is better.
  if (name == "_step") return {.role = Role::kStep, .rank = 4};
  if (name == "_timestamp") return {Role::kColumn, v1::COLUMN_WALL_TIME, 1};
  if (absl::EndsWithIgnoreCase(name, "__min") || absl::EndsWithIgnoreCase(name, "__max")) return {};

  Words words = WordsOf(name);
  const bool validation = Take(words, kValidation) || words == Words{"eval", "loss"};
  const bool testing = std::ranges::count(words, "test") > 0;
  const bool evaluation = Take(words, kOtherEvaluation) || validation;
  const bool training = Take(words, kTraining);
  const bool grouped = Take(words, kGroups);

  std::optional<Meaning> meaning = ClosingCounter(name);
  if (meaning) return *meaning;
  if (Take(words, kLoss)) {
    meaning = TrainingLoss(words, name, training || grouped);
  } else if (words.empty() && (training || evaluation) && !grouped) {
    meaning = Meaning{.role = Role::kLoss, .rank = kLossPart + 1};  // "0 train 10.95"
  } else {
    meaning = KnownMeaning(words);
    if (!meaning) meaning = LearningRate(words);
  }
  if (!meaning) return {};
  if (evaluation && meaning->role == Role::kLoss) {
    // Lightning's val_loss_step is of one batch, and has a step count of its own.
    if (absl::EndsWith(name, "_step")) return {};
    meaning->role = Role::kEvalLoss;
    // Validation comes before the test set, and the training set is the last choice.
    if (meaning->rank < kLossPart) meaning->rank = 0;
    meaning->rank += training ? 4 : testing ? 2 : validation ? 0 : 1;
  } else if (evaluation && meaning->role != Role::kEvalLoss) {
    return {};
  }
  // Hugging Face's train_batch_size is that of one device.
  if (training && meaning->column == v1::COLUMN_BATCH_SIZE && meaning->rank == 0 &&
      !absl::StrContains(name, '/')) {
    return {};
  }
  return *meaning;
}

}  // namespace

Meaning MeaningOf(absl::string_view name) {
  const size_t dash = name.rfind(" - ");
  if (dash == name.npos) return MeaningInOneRun(name);
  Meaning meaning = MeaningInOneRun(name.substr(dash + 3));
  meaning.run = std::string(name.substr(0, dash));
  return meaning;
}

bool IsEvaluationWord(absl::string_view word) {
  return InAnyCase<kValidation>(word) || InAnyCase<kOtherEvaluation>(word);
}

bool IsTrainingWord(absl::string_view word) { return InAnyCase<kTraining>(word); }

bool NamesTheSplit(absl::string_view name) {
  return name.size() <= 6 && In(" mode split phase stage subset ", absl::AsciiStrToLower(name));
}

Names::Names(const ReadOptions& options) : asked_objective_(options.objective) {
  if (options.loss.empty()) return;
  asked_losses_ = absl::StrSplit(options.loss, '+');
  asked_losses_.push_back(options.loss);
  for (std::string& loss : asked_losses_) absl::StripAsciiWhitespace(&loss);
}

int Names::Find(absl::string_view text) {
  if (const auto known = indices_.find(text); known != indices_.end()) return known->second;
  if (text.empty() || text.size() > kMaxLength || names_.size() > 2 * kMaxNames) return 0;
  Name name{.text = std::string(text), .meaning = MeaningOf(text)};
  name.asked_as_loss = std::ranges::any_of(
      asked_losses_, [&](const std::string& loss) { return absl::EqualsIgnoreCase(loss, text); });
  name.asked_as_objective = absl::EqualsIgnoreCase(asked_objective_, text);
  name.wanted = name.meaning.role != Role::kNone || name.asked_as_loss || name.asked_as_objective;
  if (!name.wanted && names_.size() > kMaxNames) return 0;
  names_.push_back(std::move(name));
  return indices_[names_.back().text] = size() - 1;
}

}  // namespace optatlas
