#include "lib/advise/ranking.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

constexpr double kConfidence = 0.95;
constexpr double kConfidenceOnShortlist = 0.6;
// Before this, the loss is in its opening transient and says little about any move.
constexpr double kFewestPoints = 30;
// With no planned end, a move must also pay if the run goes on this many times as long as assumed.
constexpr double kLongRun = 10;

double ConfidenceOf(const Situation& situation) {
  const v1::AdviceOptions& advice = situation.options.advice();
  if (advice.has_confidence()) return advice.confidence();
  return situation.shortlisted() ? kConfidenceOnShortlist : kConfidence;
}

}  // namespace

Appraiser::Appraiser(const Situation& situation, const Response& response, const Budget& budget,
                     const PilotFindings& pilots, std::span<const v1::MoveOutcome> outcomes)
    : situation_(situation),
      response_(response),
      budget_(budget),
      pilots_(pilots),
      outcomes_(outcomes),
      simulator_(situation, response, pilots.beliefs),
      confidence_(ConfidenceOf(situation)) {}

bool Appraiser::Convincing(std::span<const double> gains) const {
  return ChanceOfGain(gains) >= confidence_;
}

const v1::MoveOutcome* Appraiser::OnTrial() const {
  return !outcomes_.empty() && !outcomes_.back().settled() ? &outcomes_.back() : nullptr;
}

std::string Appraiser::GeneralObjection() const {
  if (TotalRows(situation_.run.snapshot->blocks()) < kFewestPoints) return "it is too early to say";
  if (situation_.shortlisted()) return "";
  const Plan& plan = situation_.plan;
  if (plan.warming_up && !plan.finished) return "the learning rate is still warming up";
  if (!plan.has_lr && !situation_.model.traits().solver()) return "advice needs a logged lr";
  return "";
}

std::string Appraiser::ObjectionFromHistory(const Move& move) const {
  if (situation_.plan.finished) return "";
  const std::string name = move.effect.cools ? "lr_cooldown" : move.name;
  for (const v1::MoveOutcome& outcome : outcomes_) {
    if (outcome.harmful() && outcome.move() == name) {
      return absl::StrCat("it did harm at step ", Count(outcome.applied_step()));
    }
  }
  if (!move.repeatable && WasApplied(situation_.run, name)) return "it has been applied already";
  // Another change would spoil the comparison, but a cooldown cannot wait.
  if (OnTrial() == nullptr || move.effect.cools) return "";
  return absl::StrCat(OnTrial()->move(), " is still being judged");
}

// Lowering the noise pays at once, and the progress that it gives up is missed only later.
bool Appraiser::PaysOnlyIfRunEndsSoon(const Move& move) const {
  const Course course = CourseAhead(situation_, 8, kLongRun);
  const Response::Run run = response_.RunUnder({});
  const Route with = response_.RouteOf(course, {&move.effect, 1});
  const Route without = response_.RouteOf(course, {});
  const auto noise = [&](const Route& r) { return response_.NoiseAt(run, {}, r.waypoints.back()); };
  const auto change = [&](const Route& r) { return response_.Change(run, {}, r.waypoints.back()); };
  // A cooldown at the end would remove that noise anyway, so the progress must hardly matter.
  const double saved = noise(without) - noise(with);
  const double forgone = change(with) - change(without) + saved;
  return saved > 0 && forgone > saved / kLongRun;
}

std::string Appraiser::Objection(const Move& move) const {
  if (!move.objection.empty()) return move.objection;
  if (std::count(pilots_.diverged.begin(), pilots_.diverged.end(), move.name) > 0) {
    return "its pilot diverged";
  }
  if (std::string objection = ObjectionFromHistory(move); !objection.empty()) return objection;
  if (std::string objection = GeneralObjection(); !objection.empty()) return objection;
  if (!situation_.shortlisted() && !situation_.plan.end_known &&
      (move.needs_end || (move.repeatable && PaysOnlyIfRunEndsSoon(move)))) {
    return "it needs a planned end: give --planned-steps, as the gain depends on it";
  }
  return "";
}

Appraisal Appraiser::Appraise(const Move& move) const {
  Appraisal appraisal{.move = move, .gains = {}, .ranked = {}};
  v1::RankedMove& ranked = appraisal.ranked;
  ranked.set_move(move.name);
  ranked.set_action(move.action);
  ranked.set_cost(budget_.Cost(move));
  const bool piloted = Piloted(move);
  const bool diverged = std::count(pilots_.diverged.begin(), pilots_.diverged.end(), move.name) > 0;
  // The model knows nothing of a solver's stability limit.
  const bool unstable = situation_.model.traits().solver() && !move.objection.empty();
  if (diverged) {
    ranked.set_basis(v1::BASIS_MEASURED);
  } else if (piloted || (move.modelled && !unstable)) {
    ranked.set_basis(piloted ? v1::BASIS_MEASURED : v1::BASIS_PREDICTED);
    appraisal.gains = simulator_.Gains(move);
    *ranked.mutable_gain() = Summarise(appraisal.gains);
    *ranked.mutable_roi() = ReturnOn(ranked.gain(), ranked.cost());
    ranked.set_chance_of_gain(ChanceOfGain(appraisal.gains));
  } else if (!unstable) {
    ranked.set_basis(v1::BASIS_NEEDS_PILOT);
  }

  if (const std::optional<v1::Veto> veto = budget_.VetoOf(move)) {
    *ranked.mutable_veto() = *veto;
    ranked.set_reason(
        absl::StrCat("vetoed for ", Words(v1::VetoKind_Name(veto->kind())), ": ", veto->reason()));
    return appraisal;
  }
  ranked.set_reason(Objection(move));
  appraisal.open = ranked.reason().empty();
  if (!appraisal.open) return appraisal;
  if (appraisal.gains.empty()) {
    ranked.set_reason("it needs a pilot");
  } else if (!Convincing(appraisal.gains)) {
    ranked.set_reason(ranked.gain().high() <= 0 ? "it would not gain" : "its gain is uncertain");
  } else if (!Trusted(move)) {
    ranked.set_reason(absl::StrCat("it needs a pilot: ", move.doubt));
  } else {
    ranked.set_eligible(true);
  }
  return appraisal;
}

void Rank(std::vector<Appraisal>& appraisals) {
  const auto key = [](const Appraisal& appraisal) {
    const v1::RankedMove& move = appraisal.ranked;
    return std::tuple(move.eligible(), move.has_roi(), move.roi().value());
  };
  std::stable_sort(appraisals.begin(), appraisals.end(),
                   [&](const Appraisal& a, const Appraisal& b) { return key(a) > key(b); });
}

v1::Estimate ReturnOn(const v1::Estimate& gain, double cost) {
  return EstimateOf(gain.value() / cost, gain.low() / cost, gain.high() / cost);
}

}  // namespace optatlas
