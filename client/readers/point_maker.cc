#include "client/readers/point_maker.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

StepClock::Counter CounterCalled(absl::string_view name) {
  if (name == kBatchOfEpoch) return StepClock::Counter::kBatchOfEpoch;
  return name == kProgress ? StepClock::Counter::kBar : StepClock::Counter::kNamed;
}

}  // namespace

std::optional<double> PointMaker::Sum::Add(int64_t at, int term, double value) {
  if (at != step) std::ranges::fill(terms, std::nullopt);
  step = at;
  terms[term] = value;
  double sum = 0;
  for (const std::optional<double>& known : terms) {
    if (!known) return std::nullopt;
    sum += *known;
  }
  return sum;
}

PointMaker::PointMaker(const Source& source, Names& names, ColumnChoice choice,
                       const ReadOptions& options)
    : source_(source),
      format_(source.format()),
      names_(names),
      choice_(std::move(choice)),
      objective_asked_(!options.objective.empty()),
      loss_asked_(!options.loss.empty()),
      step_is_epoch_(names[choice_.step].meaning.role == Role::kEpoch),
      eval_holders_(choice_.losses.size()),
      clock_(CounterCalled(names[choice_.step].text)) {
  loss_.terms.resize(choice_.losses.size());
  eval_loss_.terms.resize(choice_.losses.size());
}

PointMaker::Slot PointMaker::EvalSlotFor(const Meaning& meaning) const {
  Slot slot{.use = Use::kColumn, .column = v1::COLUMN_EVAL_LOSS, .rank = meaning.rank};
  if (meaning.part.empty() || choice_.losses.empty()) return slot;
  for (size_t term = 0; term < choice_.losses.size(); ++term) {
    if (names_[choice_.losses[term]].meaning.part != meaning.part) continue;
    if (choice_.losses.size() > 1) slot.use = Use::kEvalTerm;
    slot.term = static_cast<int>(term);
    slot.rank -= 2 * kLossPart;  // The training loss's own twin beats every other.
    return slot;
  }
  return names_[choice_.losses[0]].meaning.part.empty() ? slot : Slot{};
}

PointMaker::Slot PointMaker::SlotFor(int index) const {
  if (index == 0) return {};
  if (index == choice_.step) return {.use = Use::kStep};
  const std::vector<int>& losses = choice_.losses;
  if (const auto term = std::ranges::find(losses, index); term != losses.end()) {
    return {.use = Use::kLossTerm, .term = static_cast<int>(term - losses.begin())};
  }
  const Meaning& meaning = names_[index].meaning;
  if (!meaning.run.empty() && !losses.empty() && meaning.run != names_[losses[0]].meaning.run) {
    return {.use = meaning.role == Role::kLoss && !loss_asked_ ? Use::kOtherRun : Use::kNone};
  }
  switch (meaning.role) {
    case Role::kStep:
      return {.use = meaning.rank <= 3 ? Use::kOtherStep : Use::kNone};
    case Role::kEpoch:
      return {.use = meaning.rank == 0 ? Use::kEpoch : Use::kNone};
    case Role::kEvalLoss:
      return EvalSlotFor(meaning);
    case Role::kColumn:
      if (meaning.column == v1::COLUMN_OBJECTIVE && objective_asked_) return {};
      // DeepSpeed prints "skipped" as a running count.
      if (meaning.column == v1::COLUMN_SKIPPED && format_ == Format::kConsole) return {};
      return {.use = Use::kColumn, .column = meaning.column, .rank = meaning.rank};
    case Role::kPlannedSteps:
      return {.use = Use::kPlannedSteps};
    case Role::kStepsAveraged:
      return {.use = Use::kStepsAveraged};
    default:
      return {};
  }
}

bool PointMaker::Claim(Holder& holder, int name, int rank) {
  if (holder.name == 0 || rank < holder.rank) holder = {name, rank};
  return holder.name == name;
}

// Text is damage where numbers are known to belong. Elsewhere the name only looked familiar.
[[gnu::noinline]] absl::Status PointMaker::CheckText(const Field& field) {
  Slot& slot = slots_[field.name];
  if (slot.first_text.ok())
    slot.first_text = source_.ErrorHere(absl::StrCat("\"", Excerpt(field.text), "\" under \"",
                                                     Excerpt(names_[field.name].text),
                                                     "\" is not a number; mend or remove the row"));
  const bool holds_numbers = slot.use == Use::kStep || slot.use == Use::kLossTerm ||
                             slot.use == Use::kEvalTerm || holders_[slot.column].name == field.name;
  return holds_numbers ? slot.first_text : absl::OkStatus();
}

absl::Status PointMaker::Collect(const Record& record, Parts& parts, Point& point) {
  // A record with no step holds settings, such as one device's batch size, or an evaluation.
  const bool stepped = std::ranges::any_of(record, [&](const Field& field) {
    const Use use = slots_[field.name].use;
    return use == Use::kStep || use == Use::kOtherStep ||
           (use == Use::kLossTerm && choice_.step == 0);
  });
  const ColumnSet allowed = stepped || choice_.losses.empty() ? kAllColumns : kEvaluationColumns;
  for (const Field& field : record) {
    const Slot& slot = slots_[field.name];
    if (!field.text.empty()) {
      RETURN_IF_ERROR(CheckText(field));
      continue;
    }
    parts.regular |= field.name == choice_.regular_mark;
    if (slot.objective && Claim(holders_[v1::COLUMN_OBJECTIVE], field.name, 0)) {
      point.Set(v1::COLUMN_OBJECTIVE, field.value);
    }
    switch (slot.use) {
      case Use::kColumn:
        if ((allowed & Bit(slot.column)) == 0) break;
        if (!Claim(holders_[slot.column], field.name, slot.rank)) break;
        if (!slot.first_text.ok()) return slot.first_text;
        point.Set(slot.column, field.value);
        break;
      case Use::kLossTerm:
        parts.has_loss = true;
        if (choice_.losses.size() == 1) point.Set(v1::COLUMN_LOSS, field.value);
        parts.has_terms |= choice_.losses.size() > 1;
        break;
      case Use::kEvalTerm:
        parts.has_terms = true;
        break;
      case Use::kStep:
        parts.step = &field;
        parts.count = field.Whole().value_or(kNoStep);
        break;
      case Use::kOtherStep:
        parts.other_step = &field;
        break;
      case Use::kEpoch:
        parts.epoch = &field;
        break;
      case Use::kPlannedSteps:
        planned_steps_ = field.Whole().value_or(0);
        break;
      case Use::kStepsAveraged:
        steps_averaged_ = field.Whole().value_or(0);
        break;
      case Use::kOtherRun:
        return SeveralLosses(source_.inputs().front()->name(), names_,
                             {choice_.losses[0], field.name});
      case Use::kNone:
        break;
    }
  }
  return absl::OkStatus();
}

int64_t PointMaker::StepOf(const Parts& parts, Point& point) {
  if (choice_.step == 0 && (parts.has_loss || choice_.losses.empty())) {
    // The terms of a sum may come in several records, which make one row.
    const bool row_is_open = parts.has_terms && last_step_ != kNoStep &&
                             !std::ranges::all_of(loss_.terms, &std::optional<double>::has_value);
    return row_is_open ? last_step_ : choice_.first_row + rows_++;
  }
  if (parts.has_loss) {
    if (parts.count == kNoStep || (choice_.regular_mark != 0 && !parts.regular)) return kNoStep;
    StepClock::Reading reading{.count = parts.count, .total = parts.step->total};
    if (parts.epoch != nullptr && !step_is_epoch_) {
      reading.epoch = parts.epoch->Whole();
      reading.epochs = parts.epoch->total;
    }
    return clock_.Advance(reading).value_or(kNoStep);
  }
  if (parts.count != kNoStep) return clock_.StepOf(parts.count);
  if (choice_.step == 0) return last_step_;
  if (parts.other_step != nullptr && !step_is_epoch_ && parts.other_step->Whole()) {
    return clock_.StepOf(*parts.other_step->Whole());
  }
  // Without a step, an evaluation is of the latest one.
  point.Keep(kEvaluationColumns);
  return last_step_;
}

void PointMaker::AddTerms(const Record& record, Point& point) {
  for (const Field& field : record) {
    const Slot& slot = slots_[field.name];
    if (slot.use == Use::kLossTerm) {
      const std::optional<double> sum = loss_.Add(point.step, slot.term, field.value);
      if (sum) point.Set(v1::COLUMN_LOSS, *sum);
    } else if (slot.use == Use::kEvalTerm && field.text.empty() && !found(v1::COLUMN_EVAL_LOSS) &&
               Claim(eval_holders_[slot.term], field.name, slot.rank)) {
      const std::optional<double> sum = eval_loss_.Add(point.step, slot.term, field.value);
      if (sum) point.Set(v1::COLUMN_EVAL_LOSS, *sum);
    }
  }
}

[[gnu::noinline]] void PointMaker::AddSlots() {
  for (int index = static_cast<int>(slots_.size()); index < names_.size(); ++index) {
    Slot& slot = slots_.emplace_back(SlotFor(index));
    Name& name = names_[index];
    slot.objective = name.asked_as_objective;
    name.wanted =
        slot.use != Use::kNone || slot.objective || (index != 0 && index == choice_.regular_mark);
  }
}

[[gnu::flatten]] absl::Status PointMaker::Make(const Record& record, Point& point) {
  if (static_cast<int>(slots_.size()) < names_.size()) AddSlots();
  point.Keep(0);
  Parts parts;
  RETURN_IF_ERROR(Collect(record, parts, point));
  if (point.columns() == 0 && !parts.has_terms) return absl::OkStatus();
  if (parts.step != nullptr && parts.count == kNoStep && format_ != Format::kConsole) {
    return source_.ErrorHere(absl::StrCat("the step is ", Number(parts.step->value, 10),
                                          ", but must be a whole number from 0 to 2^63 - 1"));
  }
  const int64_t step = StepOf(parts, point);
  if (step == kNoStep) {
    point.Keep(0);
    return absl::OkStatus();
  }
  point.step = step;
  if (parts.has_loss) last_step_ = step;
  if (parts.has_terms) AddTerms(record, point);
  // A time alone, as beside a term that completes no sum, says nothing.
  if (format_ == Format::kSeries && !point.Has(v1::COLUMN_LOSS)) {
    point.Keep(~Bit(v1::COLUMN_WALL_TIME));
  }
  return absl::OkStatus();
}

v1::RunSettings PointMaker::Settings() const {
  v1::RunSettings settings;
  const auto add = [&](absl::string_view column, const std::vector<int>& terms) {
    if (terms.empty() || std::ranges::count(terms, 0) > 0) return;
    settings.add_source_columns(
        absl::StrCat(column, " = ", absl::StrJoin(terms, " + ", [&](std::string* text, int name) {
                       *text += Excerpt(names_[name].text);
                     })));
  };
  if (choice_.step == 0) settings.add_source_columns("step = the count of losses");
  add("step", {choice_.step});
  add("loss", choice_.losses);
  ForEachColumn(kAllColumns,
                [&](v1::Column column) { add(ColumnName(column), {holders_[column].name}); });
  std::vector<int> eval_terms;
  eval_terms.reserve(eval_holders_.size());
  for (const Holder& holder : eval_holders_) eval_terms.push_back(holder.name);
  add("eval_loss", eval_terms);

  // Settings that count steps are no use where the points count something else.
  const bool counts_steps = choice_.step != 0 && !step_is_epoch_;
  int64_t planned = clock_.planned_steps();
  if (planned == 0 && counts_steps) planned = planned_steps_;
  if (planned > 0 && planned >= last_step_) settings.set_planned_steps(planned);
  if (counts_steps && steps_averaged_ > 0) settings.set_steps_averaged(steps_averaged_);
  return settings;
}

}  // namespace optatlas
