#include "lib/diagnose/diagnose.h"

namespace optatlas {

void Diagnose(const RunView&, const v1::ReportOptions&, v1::Report& report) {
  report.mutable_ceiling();
}

}  // namespace optatlas
