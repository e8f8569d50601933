#include "client/cli/advice_flags.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/run_file.h"
#include "lib/advise/budget.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

using Pair = std::pair<std::string, std::string>;

Pair Cut(absl::string_view text, char separator) {
  return absl::StrSplit(text, absl::MaxSplits(separator, 1));
}

// "time-to-target" with the prefix "SCORE_" gives "SCORE_TIME_TO_TARGET".
std::string EnumName(absl::string_view prefix, absl::string_view word) {
  return absl::StrCat(prefix, absl::AsciiStrToUpper(absl::StrReplaceAll(word, {{"-", "_"}})));
}

absl::StatusOr<v1::Schedule> ReadSchedule(const std::string& path) {
  ReadOptions options;
  options.needs_loss = false;
  ASSIGN_OR_RETURN(const auto reader, TraceReader::Open(path, options));
  v1::Schedule schedule;
  RETURN_IF_ERROR(ReadAll(*reader, [&](const Point& point) {
    if (!point.Has(v1::COLUMN_LR)) return;
    schedule.add_steps(point.step);
    schedule.add_lr(point.Get(v1::COLUMN_LR));
  }));
  if (schedule.steps().empty()) {
    return absl::InvalidArgumentError(absl::StrCat(path, " needs the columns step and lr"));
  }
  return schedule;
}

// NAME, or NAME=lr:X,batch:Y with either factor or both.
absl::Status Define(const std::string& text, v1::CustomMove& move) {
  const auto [name, factors] = Cut(text, '=');
  move.set_name(name);
  for (const absl::string_view item : absl::StrSplit(factors, ',', absl::SkipEmpty())) {
    const auto [setting, number] = Cut(item, ':');
    double factor = 0;
    if (!absl::SimpleAtod(number, &factor) || (setting != "lr" && setting != "batch")) {
      return UsageError("--define needs NAME or NAME=lr:FACTOR,batch:FACTOR");
    }
    if (setting == "lr") move.set_lr_factor(factor);
    if (setting == "batch") move.set_batch_factor(factor);
  }
  return absl::OkStatus();
}

// MOVE, MOVE=REASON or MOVE=KIND:REASON.
v1::Veto ParseVeto(const std::string& text) {
  const auto [move, rest] = Cut(text, '=');
  const auto [word, reason] = Cut(rest, ':');
  v1::VetoKind kind = v1::VETO_POLICY;
  v1::Veto veto;
  veto.set_move(move);
  veto.set_reason(v1::VetoKind_Parse(EnumName("VETO_", word), &kind) ? reason : rest);
  veto.set_kind(kind);
  return veto;
}

}  // namespace

void AdviceFlags::AddTo(Command& command) {
  command.Integer(
      "--horizon", [this](int64_t steps) { advice_.set_horizon(steps); },
      "Steps left at today's batch size");
  command.Text("--schedule", schedule_file_, "CSV of step,lr: the plan ahead, linear between rows");
  command.Text("--moves", moves_, "A,B,...: pick the best bet among these moves");
  command.Text("--score", score_, "What to lower: final-loss (default), time-to-target or area");
  command.Real(
      "--confidence", [this](double chance) { advice_.set_confidence(chance); },
      "The chance of a gain that a move needs (0.95; 0.6 with --moves)");
  command.Texts("--define", definitions_,
                "NAME or NAME=lr:FACTOR,batch:FACTOR, a move of your own; repeatable");
  AddBudgetFlags(command);
}

void AdviceFlags::AddBudgetFlags(Command& command) {
  const auto real = [&]<typename Message>(const char* name, Message& message,
                                          void (Message::*set)(double), const char* help) {
    command.Real(
        name, [&message, set](double value) { (message.*set)(value); }, help);
  };
  command.Texts("--cost", move_costs_, "MOVE=X, the whole cost of a move; repeatable");
  command.Text("--cost-unit", cost_unit_, "steps, examples, seconds or money");
  real("--seconds-per-step", costs_, &v1::CostModel::set_seconds_per_step,
       "For costs and energy, if no wall time is logged");
  real("--price-per-hour", costs_, &v1::CostModel::set_price_per_hour, "For costs in money");

  using Limits = v1::Constraints;
  command.Texts("--veto", vetoes_, "MOVE, MOVE=REASON or MOVE=KIND:REASON, ruled out; repeatable");
  real("--memory-used", constraints_, &Limits::set_memory_used_gib, "GiB that the run uses now");
  real("--memory-limit", constraints_, &Limits::set_memory_limit_gib, "GiB that it may use");
  real("--watts", constraints_, &Limits::set_power_watts, "The power that the run draws");
  real("--energy-limit", constraints_, &Limits::set_energy_limit_kwh, "kWh that the rest may use");
  real("--max-lr", constraints_, &Limits::set_max_lr, "The highest learning rate allowed");
  real("--min-batch", constraints_, &Limits::set_min_batch_size, "The smallest batch allowed");
  real("--max-batch", constraints_, &Limits::set_max_batch_size, "The largest batch allowed");
  real("--fair-share", constraints_, &Limits::set_fair_share,
       "The most that a move may cost from a shared budget");
}

absl::Status AdviceFlags::ApplyBudget(v1::RunSettings& settings) const {
  v1::CostModel costs = costs_;
  v1::CostUnit unit = costs.has_price_per_hour() ? v1::COST_MONEY : v1::COST_UNSPECIFIED;
  if (!cost_unit_.empty() && !v1::CostUnit_Parse(EnumName("COST_", cost_unit_), &unit)) {
    return UsageError("--cost-unit must be steps, examples, seconds or money");
  }
  costs.set_unit(unit);
  for (const std::string& text : move_costs_) {
    const auto [move, number] = Cut(text, '=');
    double cost = 0;
    if (move.empty() || !absl::SimpleAtod(number, &cost)) return UsageError("--cost needs MOVE=X");
    v1::MoveCost& entry = *costs.add_move_costs();
    entry.set_move(move);
    entry.set_cost(cost);
  }
  for (const std::string& text : definitions_) {
    RETURN_IF_ERROR(Define(text, *costs.add_custom_moves()));
  }
  v1::Constraints constraints = constraints_;
  for (const std::string& text : vetoes_) *constraints.add_vetoes() = ParseVeto(text);

  // What is set replaces the run's own, so what was not given must stay unset.
  if (costs.ByteSizeLong() > 0) *settings.mutable_costs() = std::move(costs);
  if (constraints.ByteSizeLong() > 0) *settings.mutable_constraints() = std::move(constraints);
  const absl::Status valid = ValidateBudget(settings);
  return valid.ok() ? valid : UsageError(valid.message());
}

absl::Status AdviceFlags::Apply(v1::ReportOptions& options) const {
  v1::AdviceOptions& advice = *options.mutable_advice() = advice_;
  for (const absl::string_view move : absl::StrSplit(moves_, ',', absl::SkipWhitespace())) {
    advice.add_moves(std::string(absl::StripAsciiWhitespace(move)));
  }
  v1::Score score = v1::SCORE_FINAL_LOSS;
  if (!score_.empty() && !v1::Score_Parse(EnumName("SCORE_", score_), &score)) {
    return UsageError("--score must be final-loss, time-to-target or area");
  }
  advice.set_score(score);
  if (!schedule_file_.empty()) {
    ASSIGN_OR_RETURN(*advice.mutable_schedule(), ReadSchedule(schedule_file_));
  }
  return ApplyBudget(*options.mutable_settings());
}

}  // namespace optatlas
