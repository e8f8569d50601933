#include "lib/advise/tuning.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace optatlas {
namespace {

// A tuned move costs this much more than its plain twin, so it leads only where it is clearly
// better and advice does not flap between the two.
constexpr double kTroubleOfTuning = 0.05;
// Public runs gain little from a cooldown over less than a tenth of the whole (Hagele et al.,
// 2024), and the model's shortest lag is too rough to say otherwise.
constexpr double kShortestCooldown = 0.1;

std::optional<Move> Best(const Appraiser& appraiser, const std::vector<Move>& candidates) {
  std::optional<Move> best;
  double most = 0;
  for (const Move& move : candidates) {
    if (!move.objection.empty() || appraiser.budget().VetoOf(move)) continue;
    if (const double gain = appraiser.simulator().CentralGain(move); gain > most) {
      most = gain;
      best = move;
    }
  }
  return best;
}

Move SetRate(const Situation& situation, double factor) {
  Move move = Rescale(situation, "lr_set", factor);
  move.trouble = kTroubleOfTuning;
  move.setting = "lr";
  move.value = move.lr;
  return move;
}

std::optional<Move> BestRate(const Appraiser& appraiser) {
  const Situation& situation = appraiser.situation();
  if (!(situation.lr() > 0)) return std::nullopt;
  // Without a noise floor the step follows from the curvature, which the loss model does not know.
  const v1::Theory& theory = situation.report.theory();
  if (situation.model.odds() == 0) {
    const double factor = theory.step().lr() / situation.lr();
    if (!(factor > 1e-6 && factor < 1e6) || std::abs(factor - 1) < 0.01) return std::nullopt;
    Move move = SetRate(situation, factor);
    move.action = theory.step().text();
    // The model takes every step to be stable, so it cannot price a smaller one.
    move.modelled = factor > 1;
    return move;
  }
  // Over less than the shortest cooldown, the model cannot tell a sudden cut from a gradual one.
  const double shortest = kShortestCooldown * static_cast<double>(situation.plan.end());
  if (!situation.shortlisted() && static_cast<double>(situation.steps()) < shortest) {
    return std::nullopt;
  }
  std::vector<Move> candidates;
  for (const double factor : {0.1, 0.2, 0.3, 0.5, 0.7, 1.5, 2.0, 3.0}) {
    Move move = SetRate(situation, factor);
    if (move.doubt.empty()) candidates.push_back(std::move(move));
  }
  return Best(appraiser, candidates);
}

std::optional<Move> BestCooldown(const Appraiser& appraiser) {
  const Situation& situation = appraiser.situation();
  if (situation.model.odds() == 0) return std::nullopt;
  // Lengths are shares of the whole run, so that the step to start at holds still as it nears.
  const double whole = static_cast<double>(situation.plan.end()) /
                       static_cast<double>(std::max<int64_t>(situation.steps(), 1));
  std::vector<Move> candidates;
  for (const double length : {kShortestCooldown, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7}) {
    const double start = 1 - length * whole;
    if (start <= 0.02) continue;
    Move& move = candidates.emplace_back(Cooldown(situation, "cooldown_later", start));
    move.trouble = kTroubleOfTuning;
    move.setting = "cooldown_start_step";
    move.value = static_cast<double>(situation.StepAt(start));
  }
  return Best(appraiser, candidates);
}

}  // namespace

void AddTunedMoves(const Appraiser& appraiser, std::vector<Move>& moves) {
  const Situation& situation = appraiser.situation();
  const auto has = [&](absl::string_view name) {
    return std::any_of(moves.begin(), moves.end(), [&](const Move& m) { return m.name == name; });
  };
  if (std::optional<Move> rate = BestRate(appraiser); rate && !has(rate->name)) {
    // A step that the curvature allows may go well beyond lr_up, even where both reach the floor.
    if (!situation.shortlisted() && !appraiser.budget().VetoOf(*rate)) {
      std::erase_if(moves, [&](const Move& m) { return m.name == "lr_up" && m.lr < rate->lr; });
    }
    moves.push_back(*std::move(rate));
  }
  std::optional<Move> cooldown = BestCooldown(appraiser);
  if (!cooldown || has(cooldown->name)) return;
  // For the next run, every cooldown is a later one.
  if (situation.plan.finished) {
    cooldown->name = "lr_cooldown";
    cooldown->trouble = 0;
    std::erase_if(moves, [&](const Move& m) { return m.name == cooldown->name; });
  }
  moves.push_back(*std::move(cooldown));
}

void ListTuning(std::span<const Appraisal> appraisals, v1::Guidance& guidance) {
  for (const Appraisal& appraisal : appraisals) {
    const Move& move = appraisal.move;
    const bool promising = appraisal.gains.empty() || appraisal.ranked.gain().value() > 0;
    if (move.setting.empty() || !appraisal.open || !promising) continue;
    v1::Tuning& tuning = *guidance.add_tuning();
    tuning.set_setting(move.setting);
    tuning.set_value(move.value);
    tuning.set_move(move.name);
    if (appraisal.ranked.has_gain()) *tuning.mutable_gain() = appraisal.ranked.gain();
    tuning.set_text(move.action);
  }
}

}  // namespace optatlas
