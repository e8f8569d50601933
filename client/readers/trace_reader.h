#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/trace/point.h"
#include "optatlas/v1/settings.pb.h"

namespace optatlas {

struct ReadOptions {
  std::string loss;        // The training loss's column, or "a+b" for a sum. Empty: find it.
  std::string objective;   // The column by which a sweep is judged. Empty: none.
  std::string pattern;     // For console logs, a regular expression with named groups.
  bool follow = false;     // The log is still growing, so its last record may be half-written.
  bool needs_loss = true;  // False for a file that holds only a schedule.
};

// Reads a log that some other tool wrote, in memory that does not grow with it.
class TraceReader {
 public:
  // `path` is a file, a folder, or "-" for standard input. When following, Unavailable means that
  // too little is written yet to tell what it holds: try again later.
  static absl::StatusOr<std::unique_ptr<TraceReader>> Open(const std::string& path,
                                                           const ReadOptions& options = {});

  virtual ~TraceReader() = default;

  // What the log says about its run, and which of its columns are used. Reading adds to both.
  virtual const v1::RunSettings& settings() const = 0;

  // Passes on some more points in the log's order, or returns false if it has nothing more for
  // now. Rows of one step are not joined, so a log that has grown gives the points that it gave
  // before and then others. An error names the file, the place and the cause. When following,
  // Aborted means that the log was written anew with other points, as by another run.
  virtual absl::StatusOr<bool> Read(absl::FunctionRef<void(const Point&)> take) = 0;

  // How much has been read, from 0 to 1. NaN for a pipe.
  virtual double progress() const = 0;

  // Whether the log is a pipe whose writer has closed it: once Read() returns false, following it
  // will bring no more.
  virtual bool ended() const { return false; }
};

}  // namespace optatlas
