#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "lib/trace/block.h"

namespace optatlas {

// A decay of the learning rate that is under way.
struct Decay {
  std::string name;  // Such as "cosine".
  std::function<double(double step)> lr;
  std::optional<double> end;  // The step at which it stops falling, if it ever does.
};

// The usual schedule that best continues the logged rate. Nothing if the rate is not falling, or
// follows none of them. `blocks` is not empty.
std::optional<Decay> RecogniseDecay(std::span<const Block> blocks);

}  // namespace optatlas
