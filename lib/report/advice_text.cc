#include "lib/report/advice_text.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/advise/recommend.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

std::string Range(const v1::Estimate& estimate) {
  return absl::StrCat(Number(estimate.low(), 2), " to ", Number(estimate.high(), 2));
}

// Enough digits to tell the ends of the interval apart.
int DigitsFor(const v1::ForecastPoint& point) {
  int digits = 4;
  while (digits < 12 && Number(point.low(), digits - 1) == Number(point.high(), digits - 1))
    ++digits;
  return digits;
}

std::string ForecastText(const v1::Forecast& forecast) {
  if (forecast.points().empty() || forecast.horizon() == 0) return "";
  const v1::ForecastPoint& end = *forecast.points().rbegin();
  const int digits = DigitsFor(end);
  std::vector<std::string> sources;
  for (const int source : forecast.sources())
    sources.push_back(Words(v1::ForecastSource_Name(source)));
  return absl::StrCat("Forecast\n",
                      Paragraph(absl::StrCat(
                          "Loss ", Number(end.loss(), digits), " at step ", Count(end.step()),
                          " (90%: ", Number(end.low(), digits), " to ", Number(end.high(), digits),
                          "), from: ", absl::StrJoin(sources, ", "), ".")),
                      Paragraph(absl::StrJoin(forecast.assumptions(), " ")));
}

const char* ScoreName(v1::Score score) {
  if (score == v1::SCORE_TIME_TO_TARGET) return "steps to the target";
  return score == v1::SCORE_AREA ? "area under the loss" : "final loss";
}

// The table has room for a reason up to its colon. The whole of such a reason goes below it.
std::string Verdict(const v1::RankedMove& move) {
  return move.eligible() ? "eligible" : move.reason().substr(0, move.reason().find(':'));
}

// A setting is not worth typing if its move has been priced and is not sure to gain.
bool WorthShowing(const v1::Tuning& tuning, const v1::Report& report) {
  if (tuning.move() == report.recommendation().move()) return false;  // The summary has it.
  return !tuning.has_gain() ||
         std::any_of(report.moves().begin(), report.moves().end(), [&](const v1::RankedMove& move) {
           return move.move() == tuning.move() && move.eligible();
         });
}

std::string MovesText(const v1::Report& report) {
  const v1::Guidance& guidance = report.guidance();
  std::vector<std::vector<std::string>> rows = {
      {"move", "gain", "90% interval", "ROI", "basis", ""}};
  std::vector<std::pair<std::string, std::vector<std::string>>> reasons;
  for (const v1::RankedMove& move : report.moves()) {
    if (move.move() == "stop" && !move.has_veto()) continue;  // The forecast says as much.
    if (move.has_gain()) {
      rows.push_back({move.move(), Number(move.gain().value(), 2), Range(move.gain()),
                      Number(move.roi().value(), 2), Words(v1::Basis_Name(move.basis())),
                      Verdict(move)});
      if (move.eligible() || rows.back().back() == move.reason()) continue;
    }
    auto same = std::find_if(reasons.begin(), reasons.end(),
                             [&](const auto& entry) { return entry.first == move.reason(); });
    if (same == reasons.end()) same = reasons.insert(same, {move.reason(), {}});
    same->second.push_back(move.move());
  }
  if (rows.size() == 1 && reasons.empty()) return "";
  std::string text = absl::StrCat(guidance.for_next_run() ? "Moves for the next run" : "Moves",
                                  " (gain in ", ScoreName(guidance.score()), "; cost in ",
                                  Words(v1::CostUnit_Name(guidance.cost_unit())), ")\n",
                                  rows.size() > 1 ? Table(rows) : "");
  for (const auto& [reason, moves] : reasons) {
    absl::StrAppend(&text, Paragraph(absl::StrCat(absl::StrJoin(moves, ", "), ": ", reason, ".")));
  }
  return text;
}

std::string GuidanceText(const v1::Report& report) {
  const v1::Guidance& guidance = report.guidance();
  std::string text;
  const auto line = [&](const std::string& words) { absl::StrAppend(&text, Paragraph(words)); };
  for (const v1::Tuning& tuning : guidance.tuning()) {
    if (!WorthShowing(tuning, report)) continue;
    line(absl::StrCat("Best setting (", tuning.move(), "): ", tuning.text(), "."));
  }
  if (!guidance.plans().empty()) {
    const v1::TwoStepPlan& plan = guidance.plans(0);
    line(absl::StrCat(plan.eligible() ? "In two steps: " : "In two steps, if less surely: ",
                      plan.text(), ", for ", GainText(guidance.score(), plan.gain()), "."));
  }
  if (!guidance.pilot_to_run().empty()) {
    const v1::PilotValue& pilot = guidance.pilots(0);
    line(absl::StrCat("A pilot of ", pilot.move(), " over ", Count(pilot.steps()),
                      " steps is worth ", Number(pilot.value(), 2), ", against ",
                      Number(pilot.forgone(), 2), " for giving those steps to the run."));
  }
  for (const std::string& note : guidance.notes()) line(note);
  for (const v1::MoveOutcome& outcome : guidance.outcomes()) line(outcome.text());
  return text;
}

}  // namespace

std::string AdviceText(const v1::Report& report) {
  const std::string forecast = ForecastText(report.forecast());
  std::string moves = MovesText(report);
  const std::string guidance = GuidanceText(report);
  if (moves.empty() && !guidance.empty()) moves = "Moves\n";
  return absl::StrCat(forecast, forecast.empty() || moves.empty() ? "" : "\n", moves, guidance);
}

}  // namespace optatlas
