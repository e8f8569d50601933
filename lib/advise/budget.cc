#include "lib/advise/budget.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

constexpr double kGib = 1024.0 * 1024 * 1024;
constexpr double kSecondsPerHour = 3600;
// A 32-bit weight and its gradient: the least that a parameter takes, whatever the batch.
constexpr double kBytesPerWeight = 8;

bool Positive(double value) { return Usable(value) && value > 1e-100; }

v1::Veto MakeVeto(const Move& move, v1::VetoKind kind, const std::string& reason) {
  v1::Veto veto;
  veto.set_move(move.name);
  veto.set_kind(kind);
  veto.set_reason(reason);
  return veto;
}

double LoggedSecondsPerStep(std::span<const Block> blocks) {
  const std::span<const Block> recent = LastShare(blocks, 0.25);
  const double seconds = (recent.back().seconds - recent.front().seconds) /
                         static_cast<double>(recent.back().last_step - recent.front().last_step);
  return Positive(seconds) ? seconds : kNaN;
}

std::optional<v1::Veto> PolicyVeto(const v1::RunSettings& settings, const Move& move) {
  const v1::Constraints& limits = settings.constraints();
  const auto veto = [&](absl::string_view what, double limit) {
    return MakeVeto(move, v1::VETO_POLICY, absl::StrCat(what, " ", Number(limit, 7)));
  };
  // A setting that is not logged cannot be shown to stay within its limit.
  const Effect& effect = move.effect;
  if (limits.has_max_lr() &&
      (std::isnan(move.lr) ? effect.lr_factor > 1 : move.lr > limits.max_lr())) {
    return veto("the learning rate may not exceed", limits.max_lr());
  }
  if (limits.has_max_batch_size() && effect.batch_factor > 1 &&
      !(move.batch <= limits.max_batch_size())) {
    return veto("the batch size may not exceed", limits.max_batch_size());
  }
  if (limits.has_min_batch_size() && effect.batch_factor < 1 &&
      !(move.batch >= limits.min_batch_size())) {
    return veto("the batch size may not go below", limits.min_batch_size());
  }
  // A ban on a move covers the same move at another setting.
  std::optional<v1::Veto> named = VetoByName(settings, move.name);
  if (!named && effect.cools) named = VetoByName(settings, "lr_cooldown");
  if (!named && move.name == "lr_set") {
    named = VetoByName(settings, effect.lr_factor > 1 ? "lr_up" : "lr_down");
  }
  return named;
}

absl::Status ValidateMoves(const v1::CostModel& costs, const v1::Constraints& limits) {
  for (const v1::MoveCost& cost : costs.move_costs()) {
    if (!Positive(cost.cost())) {
      return absl::InvalidArgumentError(
          absl::StrCat("the cost of ", cost.move(), " must be a positive number"));
    }
  }
  std::set<absl::string_view> names(KnownMoves().begin(), KnownMoves().end());
  const auto sane = [](double factor) { return factor >= 1e-3 && factor <= 1e3; };
  for (const v1::CustomMove& move : costs.custom_moves()) {
    if (move.name().empty() || !names.insert(move.name()).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("a custom move needs a name of its own, and '", move.name(), "' is not"));
    }
    if ((move.has_lr_factor() && !sane(move.lr_factor())) ||
        (move.has_batch_factor() && !sane(move.batch_factor()))) {
      return absl::InvalidArgumentError(
          absl::StrCat("the factors of ", move.name(), " must be from 0.001 to 1000"));
    }
  }
  // A misspelt veto would forbid nothing.
  for (const v1::MoveCost& cost : costs.move_costs()) names.insert(cost.move());
  for (const v1::Veto& veto : limits.vetoes()) {
    if (!names.contains(veto.move())) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no move '", veto.move(), "' to veto"));
    }
  }
  return absl::OkStatus();
}

// Every number that is set in `message` is positive.
absl::Status ValidateNumbers(const google::protobuf::Message& message) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->type() == google::protobuf::FieldDescriptor::TYPE_DOUBLE &&
        !Positive(message.GetReflection()->GetDouble(message, field))) {
      return absl::InvalidArgumentError(absl::StrCat(field->name(), " must be a positive number"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateBudget(const v1::RunSettings& settings) {
  const v1::Constraints& limits = settings.constraints();
  if (limits.has_memory_used_gib() != limits.has_memory_limit_gib()) {
    return absl::InvalidArgumentError("give both the memory in use and its limit, or neither");
  }
  if (limits.has_power_watts() != limits.has_energy_limit_kwh()) {
    return absl::InvalidArgumentError("give both the power drawn and the energy limit, or neither");
  }
  if (settings.costs().unit() == v1::COST_MONEY && !settings.costs().has_price_per_hour()) {
    return absl::InvalidArgumentError("costs in money need a price per hour");
  }
  absl::Status status = ValidateNumbers(limits);
  status.Update(ValidateNumbers(settings.costs()));
  status.Update(ValidateMoves(settings.costs(), limits));
  return status;
}

std::optional<v1::Veto> VetoByName(const v1::RunSettings& settings, absl::string_view move) {
  for (v1::Veto veto : settings.constraints().vetoes()) {
    if (veto.move() != move) continue;
    if (veto.kind() == v1::VETO_UNSPECIFIED) veto.set_kind(v1::VETO_POLICY);
    if (veto.reason().empty()) veto.set_reason("it is ruled out");
    return veto;
  }
  return std::nullopt;
}

absl::StatusOr<Budget> Budget::Of(const Situation& situation) {
  const v1::CostModel& costs = situation.run.settings.costs();
  const double batch = situation.model.traits().solver() ? kNaN : situation.model.traits().batch;
  Budget budget(situation);
  budget.seconds_per_step_ = costs.has_seconds_per_step()
                                 ? costs.seconds_per_step()
                                 : LoggedSecondsPerStep(situation.run.snapshot->blocks());
  budget.unit_ = costs.unit();
  switch (costs.unit()) {
    case v1::COST_STEPS:
      break;
    case v1::COST_EXAMPLES:
      budget.per_step_ = situation.model.traits().batch;
      break;
    case v1::COST_SECONDS:
      budget.per_step_ = budget.seconds_per_step_;
      break;
    case v1::COST_MONEY:
      budget.per_step_ = budget.seconds_per_step_ * costs.price_per_hour() / kSecondsPerHour;
      break;
    default:
      budget.unit_ = batch >= 1 ? v1::COST_EXAMPLES : v1::COST_STEPS;
      budget.per_step_ = batch >= 1 ? batch : 1;
  }
  if (!Positive(budget.per_step_)) {
    return absl::InvalidArgumentError(
        costs.unit() == v1::COST_EXAMPLES
            ? "costs in examples need a logged batch_size"
            : "costs in seconds or money need a logged wall_time, or the seconds per step");
  }
  return budget;
}

double Budget::WorkCost(const Move& move) const {
  const auto steps = static_cast<double>(std::max<int64_t>(situation_.steps(), 1));
  return steps * per_step_ / (unit_ == v1::COST_STEPS ? move.effect.batch_factor : 1);
}

double Budget::Cost(const Move& move, const Move* second) const {
  // The rest of the run is paid for once, so the cheaper move adds only its trouble.
  if (second != nullptr) {
    const double first_cost = Cost(move), second_cost = Cost(*second);
    const double trouble = (first_cost > second_cost ? *second : move).trouble;
    return std::max(first_cost, second_cost) +
           std::min(first_cost, second_cost) * trouble / (1 + trouble);
  }
  const auto& given = situation_.run.settings.costs().move_costs();
  const auto cost = std::find_if(given.rbegin(), given.rend(),
                                 [&](const v1::MoveCost& c) { return c.move() == move.name; });
  return cost != given.rend() ? cost->cost() : WorkCost(move) * (1 + move.trouble);
}

double Budget::PilotCost(const Move& move, double share) const { return share * Cost(move); }

double Budget::MemoryAfter(double batch_factor, double bytes_per_parameter) const {
  const double used = situation_.run.settings.constraints().memory_used_gib();
  const double parameters = situation_.model.traits().parameters;
  // Without a parameter count, each growth is taken at its worst.
  const double weights = std::fmin(parameters * kBytesPerWeight / kGib, used);
  const double activations = std::isnan(parameters) ? used : used - weights;
  return used + activations * (batch_factor - 1) + weights * bytes_per_parameter / kBytesPerWeight;
}

std::optional<v1::Veto> Budget::VetoOf(const Move& move, const Move* second,
                                       double pilot_share) const {
  const v1::RunSettings& settings = situation_.run.settings;
  const v1::Constraints& limits = settings.constraints();
  if (auto veto = PolicyVeto(settings, move)) return veto;
  Move both = move;
  if (second != nullptr) {
    if (auto veto = PolicyVeto(settings, *second)) return veto;
    both.effect.batch_factor *= second->effect.batch_factor;
    both.batch *= second->effect.batch_factor;
    both.bytes_per_parameter += second->bytes_per_parameter;
    both.trouble += second->trouble;
    if (auto veto = PolicyVeto(settings, both)) return veto;
  }

  const double memory = MemoryAfter(std::max(move.effect.batch_factor, both.effect.batch_factor),
                                    both.bytes_per_parameter);
  if (limits.has_memory_limit_gib() &&
      memory > std::max(limits.memory_limit_gib(), limits.memory_used_gib())) {
    return MakeVeto(move, v1::VETO_MEMORY,
                    absl::StrCat("it may need ", Number(memory, 3), " GiB, and the limit is ",
                                 Number(limits.memory_limit_gib())));
  }
  // A move that adds no work cannot be what breaks the energy limit.
  if (const double added = both.trouble + pilot_share; limits.has_energy_limit_kwh() && added > 0) {
    const double energy = (1 + added) * static_cast<double>(situation_.steps()) *
                          seconds_per_step_ / kSecondsPerHour * limits.power_watts() / 1000;
    if (!(energy <= limits.energy_limit_kwh())) {
      return MakeVeto(move, v1::VETO_ENERGY,
                      std::isnan(energy)
                          ? "its energy is unknown without wall_time or the seconds per step"
                          : absl::StrCat("it needs ", Number(energy, 3), " kWh, and the limit is ",
                                         Number(limits.energy_limit_kwh())));
    }
  }
  const double cost = Cost(move, second) + PilotCost(move, pilot_share);
  if (limits.has_fair_share() && cost > limits.fair_share()) {
    return MakeVeto(move, v1::VETO_FAIRNESS,
                    absl::StrCat("it costs ", Number(cost), ", and the run's fair share is ",
                                 Number(limits.fair_share())));
  }
  return std::nullopt;
}

}  // namespace optatlas
