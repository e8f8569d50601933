// Logs on disk for the readers' tests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/readers/trace_reader.h"

namespace optatlas {

// A folder that is removed with the object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  // These return the file's path.
  std::string Write(const std::string& name, const std::string& bytes) const;
  std::string Append(const std::string& name, const std::string& bytes) const;

  std::string path() const { return path_.string(); }

 private:
  std::filesystem::path path_;
};

std::string Fixture(const std::string& name);
std::string BytesOf(const std::string& path);

struct Log {
  std::vector<Point> points;
  v1::RunSettings settings;
  absl::Status status;

  // "step:value" for each step that has `column`, with the last value of a repeated step.
  // After an error, its message without the folder.
  std::string Of(v1::Column column) const;
  std::string Losses() const { return Of(v1::COLUMN_LOSS); }
};

// What `reader` has for now.
Log Drain(TraceReader& reader);

Log ReadPath(const std::string& path, const ReadOptions& options = {});

// Reads `bytes` from a file called "log".
Log ReadBytes(const std::string& bytes, const ReadOptions& options = {});

}  // namespace optatlas
