// Delivers one writer's records exactly once, across any number of broken connections.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "absl/time/time.h"
#include "client/cpp/client.h"

namespace optatlas {

// A writer's records, in the same order each time that they are read.
class RecordSource {
 public:
  virtual ~RecordSource() = default;

  // A batch, a mark, settings or, last of all, a Close. Its offset is not used. Null if there is
  // nothing for now.
  virtual absl::StatusOr<std::optional<v1::StreamRequest>> Next() = 0;
  // Whether no more can come, though there was no Close.
  virtual bool ended() const = 0;
  // Goes back to the first record, for a server that has lost some.
  virtual absl::Status Restart() = 0;
};

struct UploadOptions {
  // Called after each failure that might pass, with whether a server has ever answered and for how
  // long none has. Returns whether to try again.
  std::function<bool(const absl::Status& failure, bool ever_answered, absl::Duration silence)>
      keep_trying = [](const absl::Status&, bool, absl::Duration) { return true; };
  // Sees every response, each notice only once. Called on another thread.
  std::function<void(const v1::StreamResponse&)> on_response = [](const v1::StreamResponse&) {};
  // If set, FailedPrecondition for any other database.
  std::string only_database;
};

// Returns OK once the source has closed or ended and all of it is acknowledged, and Cancelled if
// `stop` is requested first.
absl::Status Upload(const Client& client, v1::Open open, RecordSource& source,
                    const UploadOptions& options, const std::stop_token& stop = {});

}  // namespace optatlas
