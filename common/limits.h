// The most that a server takes. docs/operations.md lists these too.
#pragma once

#include <cstddef>
#include <cstdint>

namespace optatlas {

inline constexpr int kMaxRequestBytes = 4 << 20;
inline constexpr size_t kMaxNameBytes = 200;  // Names and ids of runs, writers and groups.
inline constexpr size_t kMaxMarkBytes = 4096;
inline constexpr size_t kMaxSettingsBytes = 1 << 20;
inline constexpr int kMaxBatchRows = 65'536;
inline constexpr int kMaxRanks = 16'384;
inline constexpr int64_t kMaxRuns = 1'000'000;
inline constexpr int kMaxStreams = 20'000;
inline constexpr int kMaxWatchers = 256;
inline constexpr int kMaxQueries = 64;  // At once.

// For one request.
inline constexpr int kMaxPageSize = 1000;
inline constexpr int kMaxRelatives = 32;
inline constexpr int kMaxComparedRuns = 64;
inline constexpr int kMaxPortfolioRuns = 10'000;
inline constexpr size_t kMaxOptionsBytes = 1 << 20;

}  // namespace optatlas
