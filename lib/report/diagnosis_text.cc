#include "lib/report/diagnosis_text.h"

namespace optatlas {

std::string DiagnosisText(const v1::Report&) { return ""; }

}  // namespace optatlas
