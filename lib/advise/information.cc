#include "lib/advise/information.h"

#include <algorithm>
#include <cmath>

#include "lib/stats/summary.h"

namespace optatlas {
namespace {

// A pilot is this share of the steps ahead.
constexpr double kPilotShare = 0.1;

// A move that could be chosen, with the draws of its gain held within their interval so that one
// divergent draw does not set the value.
struct Choice {
  const Appraisal* appraisal;
  Draws gains;
  double mean = 0;
};

std::vector<Choice> ChoicesOf(std::span<const Appraisal> appraisals) {
  std::vector<Choice> choices;
  for (const Appraisal& appraisal : appraisals) {
    if (!appraisal.open || appraisal.gains.empty()) continue;
    Draws gains = appraisal.gains;
    const v1::Estimate& interval = appraisal.ranked.gain();
    for (double& gain : gains) gain = std::clamp(gain, interval.low(), interval.high());
    const double mean = Mean(gains);
    choices.push_back({&appraisal, std::move(gains), mean});
  }
  return choices;
}

// The expected value of sample information: the mean over what the pilot might show of the best
// gain given that, minus the best gain now. Gains are regressed on the pilot's signal.
double ValueOfPilot(const Appraiser& appraiser, const Course& course, const Move& move,
                    std::span<const Choice> choices) {
  const Situation& situation = appraiser.situation();
  Draws signal = appraiser.simulator().Contrasts(course, move);
  const double centre = Mean(signal);
  const double steps = course.leg_steps * static_cast<double>(course.lr.size());
  const double error = PilotError(situation, appraiser.response(), steps / 2, centre);
  const double deviation = std::hypot(StandardDeviation(signal), error);
  if (!(deviation > 0) || !Usable(deviation)) return 0;

  // Each choice's expected gain is mean + shift * z, for a standard normal z.
  std::vector<std::pair<double, double>> lines;
  double best_now = 0;
  for (const Choice& choice : choices) {
    const Move& other = choice.appraisal->move;
    if (!other.doubt.empty() && !appraiser.Piloted(other) && other.name != move.name) continue;
    double shift = 0;
    for (size_t d = 0; d < kDraws; ++d) {
      shift += (choice.gains[d] - choice.mean) * (signal[d] - centre) / (deviation * kDraws);
    }
    lines.emplace_back(choice.mean, shift);
    if (other.doubt.empty() || appraiser.Piloted(other)) best_now = std::max(best_now, choice.mean);
  }
  double total = 0, sum = 0;
  for (int i = -12; i <= 12; ++i) {
    const double z = i / 4.0, weight = std::exp(-z * z / 2);
    double best = 0;
    for (const auto& [mean, shift] : lines) best = std::max(best, mean + shift * z);
    total += weight;
    sum += weight * (best - best_now);
  }
  return std::max(sum / total, 0.0);
}

}  // namespace

void ValuePilots(const Appraiser& appraiser, std::span<const Appraisal> appraisals,
                 v1::Guidance& guidance) {
  const Situation& situation = appraiser.situation();
  if (situation.plan.finished) return;
  const std::vector<Choice> choices = ChoicesOf(appraisals);
  const Course course = CourseAhead(situation, 4, kPilotShare);
  const double forgone = std::max(appraiser.simulator().GainOfMoreSteps(kPilotShare), 0.0);

  std::vector<v1::PilotValue> pilots;
  for (const Appraisal& appraisal : appraisals) {
    const Move& move = appraisal.move;
    // What pays only at the end is piloted by lr_down, which shows the same noise at once.
    if (!appraisal.open || appraiser.Piloted(move) || move.needs_end || move.name == "lr_set" ||
        appraiser.budget().VetoOf(move, nullptr, kPilotShare)) {
      continue;
    }
    v1::PilotValue& pilot = pilots.emplace_back();
    pilot.set_move(move.name);
    pilot.set_steps(std::max<int64_t>(situation.StepAt(kPilotShare) - situation.plan.now, 1));
    pilot.set_cost(appraiser.budget().PilotCost(move, kPilotShare));
    pilot.set_forgone(forgone);
    if (!move.modelled) continue;
    pilot.set_value(ValueOfPilot(appraiser, course, move, choices));
    // It must also be enough to see beside the error of the gains themselves.
    const v1::Estimate& gain = appraisal.ranked.gain();
    pilot.set_worthwhile(pilot.value() > forgone + 0.01 * (gain.high() - gain.low()));
  }
  std::stable_sort(pilots.begin(), pilots.end(), [](const auto& a, const auto& b) {
    return std::pair(a.worthwhile(), a.value()) > std::pair(b.worthwhile(), b.value());
  });
  if (!pilots.empty() && pilots.front().worthwhile())
    guidance.set_pilot_to_run(pilots.front().move());
  for (v1::PilotValue& pilot : pilots) *guidance.add_pilots() = std::move(pilot);
}

}  // namespace optatlas
