#include "server/triage.h"

#include <algorithm>
#include <tuple>

#include "common/limits.h"
#include "common/timestamp.h"
#include "lib/base/status.h"

namespace optatlas {

v1::Trouble TroubleOf(const StoredRun& run, absl::Time now) {
  const v1::Activity& activity = run.head.activity();
  const v1::RunStatus status = run.status();
  const v1::Phase phase = run.standing.phase();
  const bool harmed = activity.unrecovered_events() > 0 || phase == v1::PHASE_DIVERGED;
  if (status == v1::RUN_RUNNING) {
    if (harmed) return v1::TROUBLE_CRITICAL;
    const bool shaky = activity.open_events() > 0 || phase == v1::PHASE_UNSTABLE;
    return shaky ? v1::TROUBLE_WARNING : v1::TROUBLE_NONE;
  }
  if (status == v1::RUN_PRUNED || now - FromTimestamp(activity.last_seen()) > kTroubleLasts) {
    return v1::TROUBLE_NONE;
  }
  const bool stalled = status == v1::RUN_STALLED;
  if (status == v1::RUN_FAILED || (stalled && harmed)) return v1::TROUBLE_CRITICAL;
  return stalled || harmed ? v1::TROUBLE_WARNING : v1::TROUBLE_NONE;
}

absl::Status Triage::Consider(Database& database, const RunFilter& filter,
                              absl::FunctionRef<bool(const StoredRun&)> wanted) {
  const auto place = [&](const StoredRun& run) {
    const bool ended = run.status() != v1::RUN_RUNNING;
    const absl::Duration silence =
        ended ? now_ - FromTimestamp(run.head.activity().last_seen()) : absl::ZeroDuration();
    return std::tuple(-TroubleOf(run, now_), ended, silence, run.key);
  };
  for (RunKey after = 0;;) {
    ASSIGN_OR_RETURN(auto runs, RunTable(database).List(filter, after, kMaxPageSize));
    if (runs.empty()) return absl::OkStatus();
    after = runs.back().key;
    for (StoredRun& run : runs) {
      if (wanted(run)) kept_.push_back(std::move(run));
    }
    std::sort(kept_.begin(), kept_.end(),
              [&](const StoredRun& a, const StoredRun& b) { return place(a) < place(b); });
    for (; kept_.size() > most_; ++left_out_) kept_.pop_back();
  }
}

}  // namespace optatlas
