// What every format is parsed into: records of named numbers, whose meaning is decided elsewhere.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/readers/input.h"

namespace optatlas {

struct Field {
  int name = 0;  // An index into Names.
  double value = 0;
  // A whole number that is too large for `value` to hold exactly. Otherwise 0.
  int64_t exact = 0;
  // The n of "i/n". Otherwise 0.
  int64_t total = 0;
  // A table cell that is not a number. Valid until the next record.
  absl::string_view text;

  // The value, if it is a whole number from 0 to 2^63 - 1.
  std::optional<int64_t> Whole() const {
    if (exact != 0) return exact;
    if (!(value >= 0 && value < 0x1p63) || !text.empty()) return std::nullopt;
    const auto whole = static_cast<int64_t>(value);
    return static_cast<double>(whole) == value ? std::optional(whole) : std::nullopt;
  }
};

// A row, line or event. It need hold only the fields whose names are wanted.
using Record = std::vector<Field>;

enum class Format {
  kTable,
  kJson,
  kConsole,
  kSeries,  // TensorBoard and MLflow: each record is the wall time, the step, and then values.
};

class Source {
 public:
  virtual ~Source() = default;

  virtual Format format() const = 0;

  // Replaces `record` with the next one, or returns false if there is none for now.
  virtual absl::StatusOr<bool> Next(Record& record) = 0;

  // Goes back to the first record, once.
  virtual void Rewind() = 0;

  // An error that names the file and the place of the latest record.
  virtual absl::Status ErrorHere(absl::string_view cause) const = 0;

  // The files that are read: at least one.
  virtual std::vector<const Input*> inputs() const = 0;

  // Whether the log has changed in a way that only opening it again will show.
  virtual bool Outdated() const = 0;
};

// A source that reads one file from start to end.
class FileSource : public Source {
 public:
  explicit FileSource(std::unique_ptr<Input> input) : input_(std::move(input)) {}

  void Rewind() override { input_->Rewind(/*last=*/true); }
  absl::Status ErrorHere(absl::string_view cause) const override {
    return input_->ErrorAtLine(cause);
  }
  std::vector<const Input*> inputs() const override { return {input_.get()}; }
  bool Outdated() const override { return input_->Rewritten(); }

 protected:
  Input& input() const { return *input_; }

  // What Next() returns when the input gives no more.
  absl::StatusOr<bool> End() const {
    if (!input_->status().ok()) return input_->status();
    return false;
  }

 private:
  std::unique_ptr<Input> input_;
};

}  // namespace optatlas
