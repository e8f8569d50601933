#include "lib/advise/advise.h"

namespace optatlas {

absl::Status Advise(const RunView&, const Relatives&, const v1::ReportOptions&, v1::Report&) {
  return absl::OkStatus();
}

}  // namespace optatlas
