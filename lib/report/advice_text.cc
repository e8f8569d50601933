#include "lib/report/advice_text.h"

namespace optatlas {

std::string AdviceText(const v1::Report&) { return ""; }

}  // namespace optatlas
