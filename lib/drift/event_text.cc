#include "lib/drift/event_text.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/text.h"

namespace optatlas::drift {
namespace {

std::string Counted(int64_t count, absl::string_view noun) {
  return absl::StrCat(Count(count), " ", noun, count == 1 ? "" : "s");
}

std::string Headline(const v1::Event& event) {
  switch (event.kind()) {
    case v1::EVENT_NON_FINITE:
      return event.evidence_size() > 1 ? "The run blew up from" : "The loss became non-finite at";
    case v1::EVENT_SPIKE:
      return "The loss spiked at";
    case v1::EVENT_LEVEL_SHIFT:
      return "The loss shifted up at";
    case v1::EVENT_VARIANCE_GROWTH:
      return "The loss became noisier at";
    case v1::EVENT_DIVERGENCE:
      return "The loss began to diverge at";
    case v1::EVENT_NORM_BLOW_UP:
      return "A norm blew up at";
    case v1::EVENT_SKIPPED_STEPS:
      return "Skipped updates became frequent at";
    default:
      return absl::StrCat("Rank ", event.rank(), " left the others at");
  }
}

std::string SymptomText(const v1::Event& event, const v1::Symptom& symptom) {
  const std::string& signal = symptom.signal();
  if (signal == "non_finite_points") {
    const bool one_rank = event.has_rank() && event.kind() == v1::EVENT_NON_FINITE;
    return absl::StrCat(Counted(static_cast<int64_t>(symptom.worst()), "non-finite point"),
                        one_rank ? absl::StrCat(", first on rank ", event.rank()) : "");
  }
  if (signal == "skipped_share") {
    return absl::StrCat("up to ", Percent(symptom.worst()), " of updates skipped");
  }
  if (signal == "rank_gap") {
    return absl::StrCat("a gap of up to ", Number(symptom.worst(), 3), " where ranks differ by ",
                        Number(symptom.before(), 3));
  }
  const int digits = signal == "loss" ? 4 : 3;
  return absl::StrCat(signal, " from ", Number(symptom.before(), digits), " to as high as ",
                      Number(symptom.worst(), digits));
}

std::string OutcomeText(const v1::Event& event) {
  switch (event.outcome()) {
    case v1::OUTCOME_RECOVERED:
      return "recovered after " +
             Counted(std::max<int64_t>(event.end_step() - event.onset_step(), 1), "step");
    case v1::OUTCOME_NOT_RECOVERING:
      return "not recovering";
    case v1::OUTCOME_ROLLED_BACK:
      return "undone by resuming at step " + Count(event.resumed_step());
    default:
      return event.kind() == v1::EVENT_NON_FINITE && event.has_last_safe_step()
                 ? "unless the next loss is finite, go back to step " +
                       Count(event.last_safe_step()) + " or earlier"
                 : "too early to say whether it recovers";
  }
}

}  // namespace

std::string EventText(const v1::Event& event) {
  std::vector<std::string> evidence;
  for (const v1::Symptom& symptom : event.evidence()) {
    evidence.push_back(SymptomText(event, symptom));
  }
  return absl::StrCat(Headline(event), " step ", Count(event.onset_step()), " (",
                      absl::StrJoin(evidence, ", "), "); ", OutcomeText(event), ".");
}

}  // namespace optatlas::drift
