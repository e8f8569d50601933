#include "server/store/database.h"

#include <sqlite3.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

constexpr int kBusyTimeoutMs = 5000;

// A null pointer would bind NULL rather than an empty value.
const char* NotNull(absl::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

int Bind(sqlite3_stmt* statement, int index, const Database::Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value.held)) {
    return sqlite3_bind_int64(statement, index, *integer);
  }
  if (const auto* text = std::get_if<absl::string_view>(&value.held)) {
    return sqlite3_bind_text64(statement, index, NotNull(*text), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  const absl::string_view bytes = std::get<Blob>(value.held).bytes;
  return sqlite3_bind_blob64(statement, index, NotNull(bytes), bytes.size(), SQLITE_STATIC);
}

}  // namespace

bool Row::IsNull(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

int64_t Row::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

absl::string_view Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::Status Row::Parse(int column, google::protobuf::MessageLite& message) const {
  const absl::string_view bytes = Bytes(column);
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("a stored ", message.GetTypeName(), " is damaged"));
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const Path& path, Access access) {
  const int flags = access == Access::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
  sqlite3* handle = nullptr;
  // An absolute path is never taken for a "file:" address.
  const int code = sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &handle,
                                   flags | SQLITE_OPEN_NOMUTEX, nullptr);
  std::unique_ptr<Database> database(new Database(handle, path));
  if (code != SQLITE_OK) return database->Fail();
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

absl::Status Database::Fail() {
  const int code = sqlite3_errcode(handle_);
  const char* cause = sqlite3_errmsg(handle_);
  const absl::Status status =
      code == SQLITE_CORRUPT || code == SQLITE_NOTADB
          ? absl::DataLossError(absl::StrCat(path_.string(), " is damaged (", cause,
                                             "); move it aside and restore a backup"))
          : absl::UnavailableError(absl::StrCat(path_.string(), ": ", cause));
  failure_.Update(status);
  return status;
}

absl::Status Database::Query(const char* sql, Values values,
                             absl::FunctionRef<absl::Status(const Row&)> visit) {
  // A failure may have ended the transaction, and a later statement would then commit by itself.
  RETURN_IF_ERROR(failure_);
  sqlite3_stmt*& prepared = statements_[sql];
  if (prepared == nullptr && sqlite3_prepare_v3(handle_, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                                &prepared, nullptr) != SQLITE_OK) {
    return Fail();
  }
  sqlite3_stmt* statement = prepared;
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int index = 0;
  for (const Value& value : values) {
    if (Bind(statement, ++index, value) != SQLITE_OK) return Fail();
  }
  while (true) {
    const int code = sqlite3_step(statement);
    if (code == SQLITE_DONE) return absl::OkStatus();
    if (code != SQLITE_ROW) return Fail();
    RETURN_IF_ERROR(visit(Row(statement)));
  }
}

absl::Status Database::Run(const char* sql, Values values) { return Integer(sql, values).status(); }

absl::StatusOr<int64_t> Database::Integer(const char* sql, Values values) {
  int64_t result = 0;
  RETURN_IF_ERROR(Query(sql, values, [&](const Row& row) {
    result = row.Integer(0);
    return absl::OkStatus();
  }));
  return result;
}

absl::Status Database::RunScript(const std::string& sql) {
  return sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK
             ? absl::OkStatus()
             : Fail();
}

}  // namespace optatlas
