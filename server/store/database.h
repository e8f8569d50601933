#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/files.h"
#include "google/protobuf/message_lite.h"

struct sqlite3;
struct sqlite3_stmt;

namespace optatlas {

struct Blob {
  absl::string_view bytes;
};

// A row of a result. What it returns is valid until the next row.
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  bool IsNull(int column) const;
  int64_t Integer(int column) const;
  absl::string_view Bytes(int column) const;
  std::string Text(int column) const { return std::string(Bytes(column)); }
  absl::Status Parse(int column, google::protobuf::MessageLite& message) const;

 private:
  sqlite3_stmt* statement_;
};

// One SQLite connection, for one thread at a time. Damage is reported as DataLoss, and every other
// failure as Unavailable.
class Database {
 public:
  enum class Access { kRead, kWrite };

  // What a "?" stands for.
  struct Value {
    // NOLINTBEGIN(google-explicit-constructor): values are listed in braces.
    template <typename Integer>
      requires(std::is_integral_v<Integer> || std::is_enum_v<Integer>)
    Value(Integer integer) : held(static_cast<int64_t>(integer)) {}
    Value(absl::string_view text) : held(text) {}
    Value(const std::string& text) : held(absl::string_view(text)) {}
    Value(Blob blob) : held(blob) {}
    // NOLINTEND(google-explicit-constructor)

    std::variant<int64_t, absl::string_view, Blob> held;
  };
  using Values = std::initializer_list<Value>;

  static absl::StatusOr<std::unique_ptr<Database>> Open(const Path& path, Access access);
  ~Database();

  // `sql` is one statement, and a literal: it is prepared once and known by its address. `visit`
  // may run other statements, but not this one.
  absl::Status Query(const char* sql, Values values,
                     absl::FunctionRef<absl::Status(const Row&)> visit);
  absl::Status Run(const char* sql, Values values = {});
  // The first column of the last row; 0 with no rows.
  absl::StatusOr<int64_t> Integer(const char* sql, Values values = {});

  absl::Status RunScript(const std::string& sql);

  // The first failure since the last call. After one, a transaction must be rolled back.
  absl::Status TakeFailure() { return std::exchange(failure_, absl::OkStatus()); }

 private:
  Database(sqlite3* handle, Path path) : handle_(handle), path_(std::move(path)) {}
  absl::Status Fail();

  sqlite3* handle_;
  Path path_;
  absl::flat_hash_map<const void*, sqlite3_stmt*> statements_;
  absl::Status failure_;
};

}  // namespace optatlas
