#include "lib/advise/portfolio_sweep.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/advise/portfolio_odds.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/forecast/loss_model.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

constexpr double kDefaultStopBelow = 0.25;
// However few the runs, one with this chance of winning is kept.
constexpr double kAlwaysKept = 0.05;
// Before this share of its length a run may still be warming up, and is stopped only if it
// diverged.
constexpr double kLeastProgress = 0.05;
// From this share of its length a run is finished: the last step is often not logged.
constexpr double kFinished = 0.99;

const v1::MetricCurve* CurveOf(const v1::Contender& contender, v1::Column column) {
  for (const v1::MetricCurve& curve : contender.curves()) {
    if (curve.column() == column) return &curve;
  }
  return nullptr;
}

// Sets the column, the direction and the axis.
absl::Status ChooseMetric(std::span<const v1::Contender> contenders,
                          const v1::PortfolioOptions& options, v1::Sweep& sweep) {
  for (const v1::Column column : {v1::COLUMN_LOSS, v1::COLUMN_EVAL_LOSS, v1::COLUMN_OBJECTIVE}) {
    const auto logs = [&](const v1::Contender& one) { return CurveOf(one, column) != nullptr; };
    if (column == v1::COLUMN_LOSS || std::ranges::any_of(contenders, logs))
      sweep.set_column(column);
  }
  // A run that diverged at once may have counted nothing.
  const auto counts = [](const v1::Contender& one) { return one.has_examples(); };
  const auto lacks = [](const v1::Contender& one) {
    return !one.has_examples() && one.steps() > 0 && !one.diverged();
  };
  const bool examples =
      std::ranges::any_of(contenders, counts) && std::ranges::none_of(contenders, lacks);
  sweep.set_axis(examples ? v1::COST_EXAMPLES : v1::COST_STEPS);

  if (sweep.column() != v1::COLUMN_OBJECTIVE) {
    return options.maximize()
               ? absl::InvalidArgumentError("no run logs an objective to maximize; name its column")
               : absl::OkStatus();
  }
  sweep.set_maximize(options.maximize());
  const v1::Contender* first = nullptr;
  for (const v1::Contender& one : contenders) {
    if (options.has_maximize() || !one.has_maximize()) continue;
    if (first != nullptr && first->maximize() != one.maximize()) {
      return absl::InvalidArgumentError(absl::StrCat(
          first->name(), " and ", one.name(), " disagree on whether to maximize the objective"));
    }
    first = &one;
    sweep.set_maximize(one.maximize());
  }
  return absl::OkStatus();
}

// Reads contenders on a sweep's metric and axis.
class Judge {
 public:
  Judge(std::span<const v1::Contender> contenders, const v1::PortfolioOptions& options,
        const v1::Sweep& sweep)
      : options_(options),
        column_(sweep.column()),
        sign_(sweep.maximize() ? -1 : 1),
        examples_(sweep.axis() == v1::COST_EXAMPLES) {
    double longest_ended = 0;
    for (const v1::Contender& one : contenders) {
      longest_ = std::max({longest_, Reached(one), Planned(one)});
      longest_ended = std::max({longest_ended, one.ended() ? Reached(one) : 0, Planned(one)});
    }
    doubled_ = options.live() && longest_ended < kFinished * longest_;
  }

  double Reached(const v1::Contender& one) const {
    return examples_ ? one.examples() : one.steps();
  }

  // 0 if it is not known.
  double Planned(const v1::Contender& one) const {
    if (options_.has_length()) return options_.length();
    return examples_ ? one.planned_examples() : one.planned_steps();
  }

  // What stands in for an unknown plan.
  double UsualLength() const { return doubled_ ? 2 * longest_ : longest_; }
  bool doubled() const { return doubled_; }

  bool Diverged(const v1::Contender& one) const {
    const v1::MetricCurve* curve = CurveOf(one, column_);
    return one.diverged() ||
           (curve != nullptr && !curve->values().empty() && !Usable(*curve->values().rbegin()));
  }

  Track TrackOf(const v1::Contender& one) const {
    Track track;
    track.end = std::max(Reached(one), one.complete()     ? 0
                                       : Planned(one) > 0 ? Planned(one)
                                                          : UsualLength());
    const bool training = options_.live() && !one.ended() && Reached(one) < track.end;
    track.finished = Reached(one) >= kFinished * track.end && !training;
    const v1::MetricCurve* curve = CurveOf(one, column_);
    if (curve == nullptr || Diverged(one)) return track;
    const auto& xs = examples_ ? curve->examples() : curve->steps();
    for (int i = 0; i < std::min(xs.size(), curve->values_size()); ++i) {
      // An evaluation before any training says nothing of the course.
      if (!Usable(curve->values(i)) || !(xs[i] > (track.x.empty() ? 0 : track.x.back()))) continue;
      track.x.push_back(xs[i]);
      track.y.push_back(sign_ * curve->values(i));
    }
    const double forecast_end = examples_ ? one.planned_examples() : one.planned_steps();
    if (const v1::Estimate& loss = one.final_loss();
        column_ == v1::COLUMN_LOSS && loss.has_value() &&
        std::abs(forecast_end - track.end) <= (1 - kFinished) * track.end) {
      track.forecast = {loss.value(), (loss.value() - loss.low()) / kZ90};
    }
    return track;
  }

  void Describe(const Track& track, const std::optional<Outlook>& outlook,
                v1::SweepEntry& entry) const {
    if (!track.y.empty()) entry.set_latest(sign_ * track.y.back());
    if (!outlook) return;
    const double centre = sign_ * outlook->centre;
    *entry.mutable_final() =
        EstimateOf(centre, centre - outlook->Reach(), centre + outlook->Reach());
  }

 private:
  const v1::PortfolioOptions& options_;
  v1::Column column_;
  double sign_;
  bool examples_;
  double longest_ = 0;
  bool doubled_ = false;
};

// A run that cannot be projected yet has an even share, and one that is `out` has none.
std::vector<double> Chances(const std::vector<std::optional<Outlook>>& outlooks,
                            const std::vector<bool>& out) {
  std::vector<Outlook> known;
  for (size_t i = 0; i < outlooks.size(); ++i) {
    if (outlooks[i] && !out[i]) known.push_back(*outlooks[i]);
  }
  const std::vector<double> among_known = ChancesOfLowest(known);
  const auto field = static_cast<double>(std::ranges::count(out, false));
  std::vector<double> chances(outlooks.size());
  for (size_t i = 0, next = 0; i < outlooks.size(); ++i) {
    if (out[i]) continue;
    chances[i] =
        (outlooks[i] ? among_known[next++] * static_cast<double>(known.size()) : 1) / field;
  }
  return chances;
}

void Decide(const v1::Contender& contender, bool finished, bool diverged, double bar,
            v1::SweepEntry& entry) {
  entry.set_decision(v1::DECISION_CONTINUE);
  if (diverged) {
    entry.set_decision(v1::DECISION_STOP);
    entry.set_reason("it diverged");
  } else if (!entry.has_final()) {
    entry.set_reason("too few values to judge");
  } else if (entry.chance_of_winning() < bar && !finished && !contender.ended()) {
    const bool early = entry.progress() < kLeastProgress;
    if (!early) entry.set_decision(v1::DECISION_STOP);
    entry.set_reason(early ? "too early to judge" : "its chance is below " + Percent(bar));
  }
  if (contender.ended()) entry.set_decision(v1::DECISION_ENDED_EARLY);
  if (finished) entry.set_decision(v1::DECISION_FINISHED);
}

}  // namespace

absl::Status JudgeSweep(std::span<const v1::Contender> contenders,
                        const v1::PortfolioOptions& options, v1::Portfolio& portfolio) {
  v1::Sweep& sweep = *portfolio.mutable_sweep();
  RETURN_IF_ERROR(ChooseMetric(contenders, options, sweep));
  const Judge judge(contenders, options, sweep);
  std::vector<Track> tracks;
  std::vector<bool> out;
  bool length_assumed = false;
  for (const v1::Contender& one : contenders) {
    const Track& track = tracks.emplace_back(judge.TrackOf(one));
    out.push_back(judge.Diverged(one) || (track.finished && track.y.empty()));
    length_assumed |= judge.Planned(one) <= 0 && !one.ended();
  }
  const std::vector<std::optional<Outlook>> outlooks = ProjectEnds(tracks);
  // A run that ended early can only have been the winner, so it takes no chance from the others.
  std::vector<double> chances = Chances(outlooks, out);
  std::vector<bool> gone = out;
  for (size_t i = 0; i < gone.size(); ++i) {
    if (contenders[i].ended() && !tracks[i].finished) gone[i] = true;
  }
  const std::vector<double> in_play = gone == out ? chances : Chances(outlooks, gone);
  for (size_t i = 0; i < gone.size(); ++i) {
    if (!gone[i]) chances[i] = in_play[i];
  }
  const double best_in_play = std::ranges::max(in_play);

  // A bar on each run, unlike one on their sum, does not stop more runs for being asked more often.
  const double stop_below = options.has_stop_below() ? options.stop_below() : kDefaultStopBelow;
  const double bar =
      std::min({stop_below / static_cast<double>(contenders.size()), kAlwaysKept, best_in_play});
  sweep.set_chance_lost(0);
  sweep.set_saved(0);
  for (size_t i = 0; i < contenders.size(); ++i) {
    const double reached = judge.Reached(contenders[i]);
    v1::SweepEntry& entry = *sweep.add_runs();
    entry.set_run(contenders[i].name());
    entry.set_index(static_cast<int>(i));
    entry.set_chance_of_winning(chances[i]);
    entry.set_progress(tracks[i].end > 0 ? reached / tracks[i].end : 0);
    judge.Describe(tracks[i], outlooks[i], entry);
    Decide(contenders[i], tracks[i].finished, judge.Diverged(contenders[i]), bar, entry);
    if (entry.decision() != v1::DECISION_STOP) continue;
    sweep.set_chance_lost(sweep.chance_lost() + chances[i]);
    sweep.set_saved(sweep.saved() + tracks[i].end - reached);
  }
  const auto rank = [&](const v1::SweepEntry* entry) {
    const std::optional<Outlook>& outlook = outlooks[entry->index()];
    return std::pair(-entry->chance_of_winning(), outlook ? outlook->centre : HUGE_VAL);
  };
  std::stable_sort(sweep.mutable_runs()->pointer_begin(), sweep.mutable_runs()->pointer_end(),
                   [&](const auto* a, const auto* b) { return rank(a) < rank(b); });

  const std::string unit = Words(v1::CostUnit_Name(sweep.axis()));
  if (length_assumed) {
    portfolio.add_notes(absl::StrCat(
        "A run with no planned length is taken to end at ", Count(WholeSteps(judge.UsualLength())),
        " ", unit, judge.doubled() ? ", twice the longest so far" : ", like the longest",
        ". Give the length if that is wrong."));
  }
  if (sweep.axis() == v1::COST_STEPS) {
    portfolio.add_notes("Not every run logs its batch size, so they are compared by step.");
  }
  return absl::OkStatus();
}

}  // namespace optatlas
