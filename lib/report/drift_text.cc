#include "lib/report/drift_text.h"

namespace optatlas {

std::string DriftText(const v1::Report&) { return ""; }

}  // namespace optatlas
