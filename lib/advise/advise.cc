#include "lib/advise/advise.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/advise/information.h"
#include "lib/advise/outcomes.h"
#include "lib/advise/recommend.h"
#include "lib/advise/tuning.h"
#include "lib/advise/two_step.h"
#include "lib/base/status.h"
#include "lib/forecast/forecast.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

bool IsKnown(absl::string_view move) {
  return std::find(KnownMoves().begin(), KnownMoves().end(), move) != KnownMoves().end();
}

// A pilot or a cost introduces a move of the user's own, as a definition does.
std::vector<std::string> OwnMoves(const RunView& run, const Relatives& relatives) {
  std::vector<std::string> names;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && !IsKnown(name) && std::count(names.begin(), names.end(), name) == 0) {
      names.push_back(name);
    }
  };
  for (const v1::CustomMove& move : run.settings.costs().custom_moves()) add(move.name());
  for (const v1::MoveCost& cost : run.settings.costs().move_costs()) add(cost.move());
  for (const RunView& pilot : relatives.pilots) add(pilot.settings.pilot().move());
  return names;
}

absl::Status Validate(const RunView& run, const Relatives& relatives,
                      const v1::ReportOptions& options) {
  const v1::AdviceOptions& advice = options.advice();
  if (advice.has_confidence() && !(advice.confidence() >= 0.5 && advice.confidence() <= 0.99)) {
    return absl::InvalidArgumentError("the confidence must be from 0.5 to 0.99");
  }
  if (!v1::Score_IsValid(advice.score())) return absl::InvalidArgumentError("the score is unknown");
  if (advice.score() == v1::SCORE_TIME_TO_TARGET && !options.has_target()) {
    return absl::InvalidArgumentError("the time to a target needs a target loss");
  }
  const std::vector<std::string> own = OwnMoves(run, relatives);
  for (const std::string& move : advice.moves()) {
    if (!IsKnown(move) && std::count(own.begin(), own.end(), move) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no move '", move, "'; define it, or give its cost or a pilot. ",
                       "The built-in moves are ", absl::StrJoin(KnownMoves(), ", ")));
    }
  }
  return ValidateBudget(run.settings);
}

std::vector<Move> Candidates(const Situation& situation, const Relatives& relatives) {
  std::vector<Move> moves = ApplicableMoves(situation);
  std::vector<std::string> extra = OwnMoves(situation.run, relatives);
  // Whoever has piloted a move knows that it applies.
  for (const RunView& pilot : relatives.pilots) extra.push_back(pilot.settings.pilot().move());
  for (const std::string& name : extra) {
    const bool there =
        std::any_of(moves.begin(), moves.end(), [&](const Move& m) { return m.name == name; });
    if (!there && !name.empty() && name != "no_action") {
      moves.push_back(Unmodelled(name, absl::StrCat("apply ", name, " as in its pilot")));
    }
  }
  return moves;
}

// The rows that are not ranked by their return: stopping, and what was asked for in vain.
void ListOtherMoves(const Appraiser& appraiser, v1::Report& report) {
  const Situation& situation = appraiser.situation();
  auto& moves = *report.mutable_moves();
  if (!situation.plan.finished && Listed(situation.options, "stop")) {
    *moves.Add() = AppraiseStop(appraiser);
    if (moves.rbegin()->eligible())
      std::rotate(moves.pointer_begin(), moves.pointer_end() - 1, moves.pointer_end());
  }
  for (const std::string& name : situation.options.advice().moves()) {
    const auto named = [&](const v1::RankedMove& move) { return move.move() == name; };
    if (name == "no_action" || std::any_of(moves.begin(), moves.end(), named)) continue;
    v1::RankedMove& move = *moves.Add();
    move.set_move(name);
    move.set_reason("it does not apply to this run");
  }
}

void NoteRemovableNoise(const LossModel& model, const Plan& plan, v1::Report& report) {
  // Without the rate there is no telling whether it has decayed already.
  if (const v1::Estimate noise = model.RemovableNoise(); plan.has_lr && noise.value() > 0) {
    *report.mutable_progress()->mutable_removable_noise() = noise;
  }
}

// Pilots have measured the noise floor, so the forecast is made again with what they found.
void Reforecast(const Situation& situation, const Response& response, const Draws& odds,
                ModelEvidence evidence, v1::Report& report) {
  evidence.floor = situation.model.floor();
  evidence.floor->odds *= std::exp(response.odds_spread() * Mean(odds));
  evidence.floor->spread *= std::min(StandardDeviation(odds), 1.0);
  if (const auto model = LossModel::Fit(situation.run, situation.plan, evidence)) {
    *report.mutable_forecast() =
        ForecastFrom(*model, situation.plan, situation.options.advice().schedule());
    report.mutable_forecast()->add_sources(v1::SOURCE_PILOTS);
    NoteRemovableNoise(*model, situation.plan, report);
  }
}

absl::Status RankMoves(const Situation& situation, const Relatives& relatives,
                       const ModelEvidence& evidence, const Review& review, v1::Report& report) {
  ASSIGN_OR_RETURN(const Budget budget, Budget::Of(situation));
  const Response response(situation.model, situation.calibration);
  std::vector<Move> moves = Candidates(situation, relatives);
  const PilotFindings pilots = ReadPilots(situation, response, moves, relatives.pilots);
  if (!pilots.beliefs.shared.empty() && situation.model.odds() > 0) {
    Reforecast(situation, response, pilots.beliefs.shared[kOdds], evidence, report);
  }

  const Appraiser appraiser(situation, response, budget, pilots, review.outcomes);
  AddTunedMoves(appraiser, moves);
  std::vector<Appraisal> appraisals;
  for (const Move& move : moves) {
    if (Listed(situation.options, move.name)) appraisals.push_back(appraiser.Appraise(move));
  }
  Rank(appraisals);
  for (const Appraisal& appraisal : appraisals) *report.add_moves() = appraisal.ranked;
  ListOtherMoves(appraiser, report);

  v1::Guidance& guidance = *report.mutable_guidance();
  guidance.set_score(appraiser.simulator().score());
  guidance.set_baseline(guidance.score() == v1::SCORE_FINAL_LOSS
                            ? report.forecast().points().rbegin()->loss()
                            : appraiser.simulator().Baseline());
  guidance.set_cost_unit(budget.unit());
  guidance.set_confidence(appraiser.confidence());
  guidance.set_for_next_run(situation.plan.finished);
  for (const std::string& note : pilots.notes) guidance.add_notes(note);
  if (guidance.score() == v1::SCORE_TIME_TO_TARGET &&
      report.forecast().points().rbegin()->loss() > situation.options.target()) {
    guidance.add_notes(
        "The plan is not expected to reach the target, and no time counts beyond the horizon.");
  }
  if (guidance.score() == v1::SCORE_FINAL_LOSS && !situation.plan.end_known &&
      report.progress().has_removable_noise() &&
      std::any_of(appraisals.begin(), appraisals.end(),
                  [](const Appraisal& appraisal) { return appraisal.move.effect.cools; })) {
    guidance.add_notes(
        "A cooldown gains less than the removable noise, as it also slows progress.");
  }
  ListTuning(appraisals, guidance);
  ValuePilots(appraiser, appraisals, guidance);
  ListPlans(appraiser, appraisals, guidance);

  v1::Recommendation& recommendation = *report.mutable_recommendation();
  if (!report.moves().empty() && report.moves(0).eligible() && report.moves(0).move() == "stop") {
    recommendation.set_move("stop");
    recommendation.set_text(report.moves(0).action());
    recommendation.set_reason("The rest of the run would cost more than it gains.");
  } else {
    recommendation = Recommend(appraiser, appraisals, guidance);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Advise(const RunView& run, const Relatives& relatives,
                    const v1::ReportOptions& options, v1::Report& report,
                    const Calibration& calibration) {
  RETURN_IF_ERROR(Validate(run, relatives, options));
  if (run.snapshot->blocks().empty()) {
    *report.mutable_recommendation() = RecommendWithoutModel(run, options, report, false);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Plan plan, PlanAhead(run, options));
  const Review review = ReviewMoves(run, plan.finished, calibration);
  for (const v1::MoveOutcome& outcome : review.outcomes) {
    *report.mutable_guidance()->add_outcomes() = outcome;
  }

  const ModelEvidence evidence{.siblings = relatives.siblings,
                               .ceiling = &report.ceiling(),
                               .theory = &report.theory(),
                               .floor = std::nullopt,
                               .calibration = calibration};
  const std::optional<LossModel> model = report.progress().phase() == v1::PHASE_DIVERGED
                                             ? std::nullopt
                                             : LossModel::Fit(run, plan, evidence);
  if (model) {
    *report.mutable_forecast() = ForecastFrom(*model, plan, options.advice().schedule());
    NoteRemovableNoise(*model, plan, report);
    const Situation situation{run, options, report, plan, *model, calibration};
    RETURN_IF_ERROR(RankMoves(situation, relatives, evidence, review, report));
  } else {
    *report.mutable_recommendation() = RecommendWithoutModel(run, options, report, plan.finished);
  }
  if (review.undo && Allowed(run, options, "undo")) *report.mutable_recommendation() = *review.undo;
  return absl::OkStatus();
}

}  // namespace optatlas
