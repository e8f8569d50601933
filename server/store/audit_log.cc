#include "server/store/audit_log.h"

#include <limits>
#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/crypto.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

#define SELECT_RECORDS "SELECT id, run_id, kind, body_digest, digest, body FROM audit "
enum Field { kId, kRunId, kKind, kBodyDigest, kDigest, kBody };

std::string Link(absl::string_view before, uint64_t id, int64_t kind, absl::string_view body_digest,
                 absl::string_view run_id) {
  return Sha256(absl::StrCat(before, id, ":", kind, ":", body_digest, run_id));
}

absl::Status ReadRecord(const Row& row, v1::AuditRecord& record) {
  if (row.IsNull(kBody)) {
    record.set_erased(true);
    record.mutable_notice()->set_kind(static_cast<v1::NoticeKind>(row.Integer(kKind)));
    record.mutable_notice()->set_run_id(row.Text(kRunId));
  } else if (Sha256(row.Bytes(kBody)) != row.Bytes(kBodyDigest)) {
    return absl::DataLossError(absl::StrCat("audit record ", row.Integer(kId),
                                            " does not match its digest; see `audit verify`"));
  } else {
    RETURN_IF_ERROR(row.Parse(kBody, record));
  }
  record.mutable_notice()->set_id(row.Integer(kId));
  record.set_digest(absl::BytesToHexString(row.Bytes(kDigest)));
  return absl::OkStatus();
}

// Follows the chain a record at a time.
class ChainCheck {
 public:
  explicit ChainCheck(absl::string_view expected_head)
      : expected_(expected_head), met_expected_(expected_head.empty()) {}

  void Add(const Row& row) {
    const uint64_t id = row.Integer(kId);
    if (id != last_id_ + 1) Note(absl::StrCat("record ", last_id_ + 1, " is missing"));
    const bool body_holds = row.IsNull(kBody) || Sha256(row.Bytes(kBody)) == row.Bytes(kBodyDigest);
    if (!body_holds || row.Bytes(kDigest) != Link(head_, id, row.Integer(kKind),
                                                  row.Bytes(kBodyDigest), row.Bytes(kRunId))) {
      Note(absl::StrCat("record ", id, " was edited"));
    }
    if (row.Integer(kKind) == v1::NOTICE_RUN_DELETED) erased_.erase(row.Text(kRunId));
    if (row.IsNull(kBody)) erased_.emplace(row.Text(kRunId), id);
    last_id_ = id;
    head_ = row.Text(kDigest);
    met_expected_ =
        met_expected_ || absl::EqualsIgnoreCase(expected_, absl::BytesToHexString(head_));
    result_.set_records(result_.records() + 1);
  }

  uint64_t last_id() const { return last_id_; }

  v1::Verification Finish(uint64_t ids_given) {
    if (last_id_ < ids_given) Note(absl::StrCat("record ", last_id_ + 1, " is missing"));
    for (const auto& [run_id, id] : erased_) {
      Note(absl::StrCat("record ", id, " was erased, and its run was not deleted"));
    }
    if (!met_expected_) Note("the chain does not pass through the expected head");
    result_.set_head(absl::BytesToHexString(head_));
    result_.set_intact(result_.problem().empty());
    return result_;
  }

 private:
  void Note(const std::string& problem) {
    if (result_.problem().empty()) result_.set_problem(problem);
  }

  absl::string_view expected_;
  bool met_expected_;
  uint64_t last_id_ = 0;
  std::string head_;
  std::map<std::string, uint64_t> erased_;  // By run, until its deletion is met.
  v1::Verification result_;
};

}  // namespace

absl::StatusOr<uint64_t> AuditLog::LastId() {
  return database_.Integer("SELECT seq FROM sqlite_sequence WHERE name = 'audit'");
}

absl::Status AuditLog::Append(v1::AuditRecord& record) {
  ASSIGN_OR_RETURN(const uint64_t last_id, LastId());
  std::string before;
  RETURN_IF_ERROR(
      database_.Query("SELECT digest FROM audit ORDER BY id DESC LIMIT 1", {}, [&](const Row& row) {
        before = row.Text(0);
        return absl::OkStatus();
      }));
  v1::Notice& notice = *record.mutable_notice();
  notice.set_id(last_id + 1);
  const std::string body = record.SerializeAsString(), body_digest = Sha256(body);
  const std::string digest = Link(before, notice.id(), notice.kind(), body_digest, notice.run_id());
  return database_.Run(
      "INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?)",
      {notice.id(), notice.run_id(), notice.kind(), Blob{body_digest}, Blob{digest}, Blob{body}});
}

absl::Status AuditLog::Erase(absl::string_view run_id) {
  return database_.Run("UPDATE audit SET body = NULL WHERE run_id = ?", {run_id});
}

absl::StatusOr<v1::AuditRecord> AuditLog::Get(uint64_t id) {
  v1::AuditRecord record;
  RETURN_IF_ERROR(database_.Query(SELECT_RECORDS "WHERE id = ?", {id},
                                  [&](const Row& row) { return ReadRecord(row, record); }));
  if (record.has_notice()) return record;
  return absl::NotFoundError(
      absl::StrCat("there is no audit record ", id, "; `optatlas audit list` lists them"));
}

absl::StatusOr<std::vector<v1::AuditRecord>> AuditLog::List(const Query& query) {
#define MATCHING "id > ?2 AND NOT (?3 AND (kind = ?4 OR body IS NULL)) ORDER BY id LIMIT ?5"
  const char* sql = query.run_id.empty() ? SELECT_RECORDS "WHERE " MATCHING
                                         : SELECT_RECORDS "WHERE run_id = ?1 AND " MATCHING;
  const uint64_t after = std::min<uint64_t>(query.after, std::numeric_limits<int64_t>::max());
  std::vector<v1::AuditRecord> records;
  RETURN_IF_ERROR(database_.Query(
      sql, {query.run_id, after, query.only_news, v1::NOTICE_RECOMMENDATION_SERVED, query.count},
      [&](const Row& row) {
        RETURN_IF_ERROR(ReadRecord(row, records.emplace_back()));
        records.back().clear_report();
        return absl::OkStatus();
      }));
  return records;
}

absl::StatusOr<std::vector<v1::AuditRecord>> AuditLog::Latest(absl::string_view run_id, int count) {
  ASSIGN_OR_RETURN(
      const uint64_t before,
      database_.Integer("SELECT id FROM audit WHERE run_id = ? ORDER BY id DESC LIMIT 1 OFFSET ?",
                        {run_id, count}));
  return List({run_id, before, count});
}

absl::StatusOr<v1::Verification> AuditLog::Verify(absl::string_view expected_head) {
  ASSIGN_OR_RETURN(const uint64_t ids_given, LastId());
  ChainCheck check(expected_head);
  for (bool more = true; more;) {
    more = false;
    RETURN_IF_ERROR(database_.Query(SELECT_RECORDS "WHERE id > ? ORDER BY id LIMIT 1000",
                                    {check.last_id()}, [&](const Row& row) {
                                      check.Add(row);
                                      more = true;
                                      return absl::OkStatus();
                                    }));
  }
  return check.Finish(ids_given);
}

}  // namespace optatlas
