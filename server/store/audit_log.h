#pragma once

#include <cstdint>
#include <vector>

#include "optatlas/v1/service.pb.h"
#include "server/store/database.h"

namespace optatlas {

// The hash chain of audit records. A view of a connection, which must outlive it.
//
// A record's digest is SHA-256 of: the digest before it (nothing for the first), then
// "ID:KIND:" in decimal, then SHA-256 of its stored body, then its run's id. So erasing a body
// leaves the chain whole.
class AuditLog {
 public:
  struct Query {
    absl::string_view run_id;  // Empty for every run.
    uint64_t after = 0;
    int count = 1000;
    bool only_news = false;  // Leave out erased records and answers to queries.
  };

  explicit AuditLog(Database& database) : database_(database) {}

  // Gives `record` its id.
  absl::Status Append(v1::AuditRecord& record);

  // Erases the bodies of a run's records. Its deletion must then be appended.
  absl::Status Erase(absl::string_view run_id);

  absl::StatusOr<uint64_t> LastId();
  absl::StatusOr<v1::AuditRecord> Get(uint64_t id);
  // Oldest first, and without their reports.
  absl::StatusOr<std::vector<v1::AuditRecord>> List(const Query& query);
  // As List, for the last `count` of a run's records.
  absl::StatusOr<std::vector<v1::AuditRecord>> Latest(absl::string_view run_id, int count);

  // `expected_head` is hexadecimal, or empty.
  absl::StatusOr<v1::Verification> Verify(absl::string_view expected_head);

 private:
  Database& database_;
};

}  // namespace optatlas
