#pragma once

namespace optatlas {

// One rank's own loss at a step.
struct RankLoss {
  int rank = 0;
  double loss = 0;
};

}  // namespace optatlas
