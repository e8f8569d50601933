// TensorBoard's and MLflow's files, in which each value has its own time and step.
// `names` must outlive the sources.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/readers/names.h"
#include "client/readers/source.h"

namespace optatlas {

// The largest record in an event file. Graphs and videos reach tens of MiB.
inline constexpr uint64_t kMaxEventBytes = uint64_t{256} << 20;

// An event file opens with a length and its checksum.
inline constexpr size_t kEventHeaderBytes = 12;
bool IsEventHeader(absl::string_view bytes);

// `prefix` goes before each tag.
std::unique_ptr<Source> MakeEventSource(std::unique_ptr<Input> input, std::string prefix,
                                        Names& names);

// An MLflow line is "milliseconds value step".
bool IsMetricLine(absl::string_view line);
std::unique_ptr<Source> MakeMetricSource(std::unique_ptr<Input> input, const std::string& metric,
                                         Names& names);

// The records of all `sources` in order of time. If they are `written_together`, and may grow, the
// last seconds are held back, so that one file's record is not overtaken by another's later one.
std::unique_ptr<Source> MergeByTime(std::vector<std::unique_ptr<Source>> sources,
                                    bool written_together);

}  // namespace optatlas
