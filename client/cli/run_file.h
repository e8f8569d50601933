// Runs that are given as files.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/readers/trace_reader.h"
#include "common/program/command.h"
#include "lib/trace/run_view.h"

namespace optatlas {

// Adds --loss, --objective and --pattern.
void AddReadFlags(Command& command, ReadOptions& options);

// Adds --f-star, --optimizer and the other settings of a run.
void AddSettingsFlags(Command& command, v1::RunSettings& settings);

// The file's stem or, if that is generic like "metrics", its folder's name.
std::string RunNameOf(const std::string& path);

absl::Status NoLossIn(const std::string& path);

// Passes on every point that `reader` has.
absl::Status ReadAll(TraceReader& reader, absl::FunctionRef<void(const Point&)> take);

// Passes on every point of a log or a journal.
absl::Status ReadPoints(const std::string& path, const ReadOptions& options,
                        absl::FunctionRef<void(const Point&)> take);

// `path` is a log or a journal.
absl::StatusOr<RunView> LoadRunFile(const std::string& path, const ReadOptions& options = {});

}  // namespace optatlas
