#pragma once

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace optatlas {

// Calls `work` with each index below `count`, on a few threads. It stops early on a failure, and
// returns that of the lowest index, as a plain loop would.
inline absl::Status InParallel(size_t count, absl::FunctionRef<absl::Status(size_t)> work) {
  constexpr size_t kMostThreads = 4;  // The machine may be training too.
  std::vector<absl::Status> results(count);
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t i = next++; i < count; i = next++) {
      results[i] = work(i);
      if (!results[i].ok()) next = count;
    }
  };
  const size_t threads =
      std::min<size_t>({count, std::thread::hardware_concurrency(), kMostThreads});
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < threads) helpers.emplace_back(take_turns);
  take_turns();
  helpers.clear();
  absl::Status first;
  for (const absl::Status& result : results) first.Update(result);
  return first;
}

}  // namespace optatlas
