#include "lib/drift/monitor.h"

namespace optatlas {

void Monitor::Observe(const Point&, const Snapshot&) {}
void Monitor::ObserveRanks(int64_t, std::span<const RankLoss>) {}
void Monitor::Resume(int64_t, const Snapshot&) {}
void Monitor::NoteMove(int64_t) {}
v1::Drift Monitor::Describe() const { return {}; }

}  // namespace optatlas
