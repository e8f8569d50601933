#include "client/readers/trace_reader.h"

#include <fstream>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace optatlas {
namespace {

// Plain CSV whose header uses the columns' own names.
class PlainCsvReader : public TraceReader {
 public:
  explicit PlainCsvReader(const std::string& path) : file_(path) {
    std::getline(file_, line_);
    for (absl::string_view name : absl::StrSplit(line_, ',')) columns_.push_back(ColumnNamed(name));
  }
  const v1::RunSettings& settings() const override { return settings_; }
  double progress() const override { return kNaN; }
  absl::StatusOr<bool> Read(absl::FunctionRef<void(const Point&)> take) override {
    if (!std::getline(file_, line_)) return false;
    Point point;
    size_t i = 0;
    for (absl::string_view cell : absl::StrSplit(line_, ',')) {
      double value = 0;
      if (i < columns_.size() && absl::SimpleAtod(cell, &value)) {
        if (i == 0) point.step = static_cast<int64_t>(value);
        if (columns_[i]) point.Set(*columns_[i], value);
      }
      ++i;
    }
    take(point);
    return true;
  }

 private:
  std::ifstream file_;
  std::string line_;
  std::vector<std::optional<v1::Column>> columns_;
  v1::RunSettings settings_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TraceReader>> TraceReader::Open(const std::string& path,
                                                               const ReadOptions&) {
  return std::make_unique<PlainCsvReader>(path);
}

}  // namespace optatlas
