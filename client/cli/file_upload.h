// Sends a log that another tool wrote, so that sending it again adds only what is new.
#pragma once

#include <functional>
#include <string>

#include "client/cpp/uploader.h"
#include "client/readers/trace_reader.h"

namespace optatlas {

struct FileUploadOptions {
  std::string name;
  // Add a new file to the run of that name, instead of starting another run.
  bool continue_named = false;
  bool follow = false;
  int batch_points = 4096;
  ReadOptions read;          // Its `follow` is not used.
  v1::RunSettings settings;  // Over those that the file gives.
  UploadOptions upload;
  // Told how many points the file has, before they are sent. Not for a followed pipe.
  std::function<void(uint64_t points)> on_counted = [](uint64_t) {};
};

// Unless it is being followed, the file is read through first, so a bad one sends nothing.
// Following ends at SIGINT or SIGTERM, which the caller must hold back, or when a pipe closes.
absl::Status UploadFile(const Client& client, const std::string& path,
                        const FileUploadOptions& options, const std::stop_token& stop);

}  // namespace optatlas
