#pragma once

#include "absl/time/time.h"
#include "google/protobuf/timestamp.pb.h"

namespace optatlas {

// To the millisecond.
inline google::protobuf::Timestamp ToTimestamp(absl::Time time) {
  const int64_t milliseconds = absl::ToUnixMillis(time);
  google::protobuf::Timestamp timestamp;
  timestamp.set_seconds(milliseconds / 1000);
  timestamp.set_nanos(static_cast<int32_t>(milliseconds % 1000) * 1'000'000);
  return timestamp;
}

inline absl::Time FromTimestamp(const google::protobuf::Timestamp& timestamp) {
  return absl::FromUnixSeconds(timestamp.seconds()) + absl::Nanoseconds(timestamp.nanos());
}

}  // namespace optatlas
