// Finding the logs in a trainer's output folder.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/readers/names.h"
#include "client/readers/source.h"

namespace optatlas {

// The files of one run's log.
struct LogPlace {
  // Most trusted first. Event files lead because they are there from a run's start.
  enum class Kind {
    kEvents,        // A folder of event files, with any subfolders for its splits.
    kTrainerState,  // A Hugging Face output folder.
    kMetrics,       // An MLflow run's folder of metrics.
    kData,          // One CSV or JSON file, or any file that the user names.
    kText,          // One console log.
  };

  Kind kind = Kind::kData;
  std::filesystem::path path;

  // The files as they are now.
  std::vector<std::filesystem::path> Files() const;

  // Opens `files`, which came from Files(). `names` must outlive the source.
  absl::StatusOr<std::unique_ptr<Source>> Open(const std::vector<std::filesystem::path>& files,
                                               const ReadOptions& options, Names& names) const;

  bool operator==(const LogPlace&) const = default;
};

// What may be a log in `folder` and below it, by kind and then by path.
absl::StatusOr<std::vector<LogPlace>> FindLogs(const std::filesystem::path& folder);

}  // namespace optatlas
