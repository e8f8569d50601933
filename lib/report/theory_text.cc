#include "lib/report/theory_text.h"

namespace optatlas {

std::string TheoryText(const v1::Report&) { return ""; }

}  // namespace optatlas
