#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/trace/snapshot.h"
#include "optatlas/v1/drift.pb.h"
#include "optatlas/v1/settings.pb.h"

namespace optatlas {

// Everything that analysis may know of a run at one moment. Cheap to copy.
struct RunView {
  // For comparisons and portfolios. A report never mentions it, so that a file and its run on a
  // server give the same one.
  std::string name;
  std::shared_ptr<const Snapshot> snapshot;  // Never null.
  v1::RunSettings settings;
  std::vector<v1::Mark> marks;  // In the order in which they were made.
  v1::Drift drift;
};

// Other runs that say something about this one.
struct Relatives {
  std::vector<RunView> siblings;  // Of the same model and data.
  std::vector<RunView> pilots;    // Each names its move in settings.pilot.
};

}  // namespace optatlas
