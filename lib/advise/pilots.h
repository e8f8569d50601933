// Pilots as evidence. A short trial mostly shows a change in noise, which comes at once, and
// hardly the change in progress, which builds up. So pilots are never compared raw: they correct
// the loss model, and the model carries them to the horizon.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/advise/simulator.h"

namespace optatlas {

struct PilotFindings {
  Beliefs beliefs;
  std::vector<std::string> diverged;  // Moves whose pilots did.
  std::vector<std::string> notes;     // Sentences on the pilots that were left out.
};

// Compares each pilot with the no_action pilot or, without one, with what the parent did after
// the branch or else was forecast to do. Pilots of a move outside `moves` are passed over.
PilotFindings ReadPilots(const Situation& situation, const Response& response,
                         std::span<const Move> moves, std::span<const RunView> pilots);

// The standard error of a contrast of `steps` steps, as ReadPilots would judge it.
double PilotError(const Situation& situation, const Response& response, double steps,
                  double contrast);

}  // namespace optatlas
