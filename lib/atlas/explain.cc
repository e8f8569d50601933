#include "lib/atlas/explain.h"

namespace optatlas {

void ProbeGeometry(const RunView&, const v1::ReportOptions&, v1::Report&) {}
void ExplainMoves(const RunView&, v1::Report&) {}

}  // namespace optatlas
