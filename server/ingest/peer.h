#pragma once

#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "optatlas/v1/stream.pb.h"

namespace optatlas {

// A writer's stream, as the recorder sees it. Every method is thread-safe and never waits, and
// does nothing once the stream has ended.
class Peer {
 public:
  struct Mail {
    std::vector<v1::StreamRequest> requests;
    absl::Time arrived;  // Of the first.
    bool last = false;   // The writer has hung up.
  };

  virtual ~Peer() = default;

  // What has arrived since the last call. Taking it makes room for more. Once the stream has
  // ended, the mail is empty and the last.
  virtual Mail Take() = 0;
  virtual void Send(v1::StreamResponse response) = 0;
  // Takes effect after what was sent.
  virtual void End(absl::Status status) = 0;
};

}  // namespace optatlas
