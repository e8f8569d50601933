#pragma once

#include <string>

#include "optatlas/v1/drift.pb.h"

namespace optatlas::drift {

// One sentence from the event's other fields: what happened, the evidence, and the outcome.
std::string EventText(const v1::Event& event);

}  // namespace optatlas::drift
