// Which runs a person should see first, in a scrape or in the list.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "optatlas/v1/page.pb.h"
#include "server/store/run_table.h"

namespace optatlas {

// How long a run that has gone silent in trouble stays so: long enough to outlast a night.
inline constexpr absl::Duration kTroubleLasts = absl::Hours(24);

v1::Trouble TroubleOf(const StoredRun& run, absl::Time now);

// Keeps the most pressing of the runs that it is shown: the worst trouble first and, within that,
// running runs from the oldest, then the others from the last seen. So a new sweep does not
// displace a long job, and the choice is steady from one scrape to the next.
class Triage {
 public:
  Triage(size_t most, absl::Time now) : most_(most), now_(now) {}

  // Considers the runs that match `filter` and pass `wanted`, holding only a page of them at once.
  absl::Status Consider(Database& database, const RunFilter& filter,
                        absl::FunctionRef<bool(const StoredRun&)> wanted);

  const std::vector<StoredRun>& kept() const { return kept_; }
  int64_t left_out() const { return left_out_; }

 private:
  size_t most_;
  absl::Time now_;
  std::vector<StoredRun> kept_;
  int64_t left_out_ = 0;
};

}  // namespace optatlas
