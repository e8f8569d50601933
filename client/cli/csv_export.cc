#include "client/cli/csv_export.h"

#include <cerrno>
#include <charconv>
#include <cmath>
#include <string>

#include "lib/trace/packed_point.h"

namespace optatlas {
namespace {

template <typename Number>
void AppendNumber(std::string& line, Number value) {
  char digits[32];
  line.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
}

void WriteRow(const Point& point, ColumnSet columns, std::string& line, std::FILE* output) {
  line.clear();
  AppendNumber(line, point.step);
  ForEachColumn(columns, [&](v1::Column column) {
    line += ',';
    const double value = point.Get(column);
    if (point.Has(column)) AppendNumber(line, std::isnan(value) ? kNaN : value);
  });
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), output);
}

}  // namespace

void CsvExport::Add(const Point& point) {
  if (point.step != open_.step) Spool();
  if (point.Has(v1::COLUMN_LOSS)) {
    if (point.step < last_training_step_ && !all_attempts_) {
      while (!resumes_.empty() && resumes_.back().step >= point.step) resumes_.pop_back();
      resumes_.push_back({rows_, point.step});
    }
    last_training_step_ = point.step;
  }
  open_.step = point.step;
  open_.Update(point);
  columns_ |= point.columns();
}

void CsvExport::Spool() {
  if (open_.columns() == 0 || !spool_) return;
  char bytes[kMaxPackedPointSize];
  std::fwrite(bytes, 1, PackPoint(open_, bytes), spool_.get());
  ++rows_;
  open_.Keep(0);
}

absl::Status CsvExport::WriteTo(std::FILE* output) {
  Spool();
  if (!spool_ || std::fflush(spool_.get()) != 0 || std::ferror(spool_.get()) != 0 ||
      std::fseek(spool_.get(), 0, SEEK_SET) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write a temporary file");
  }

  std::string line = "step";
  ForEachColumn(columns_, [&](v1::Column column) { line += "," + ColumnName(column); });
  std::fprintf(output, "%s\n", line.c_str());

  auto resume = resumes_.begin();
  std::string buffer;
  absl::string_view unread;
  Point point;
  for (int64_t row = 0; row < rows_; ++row) {
    if (unread.size() < kMaxPackedPointSize) {
      buffer = std::string(unread);
      const size_t kept = buffer.size();
      buffer.resize(kept + BUFSIZ);
      buffer.resize(kept + std::fread(buffer.data() + kept, 1, BUFSIZ, spool_.get()));
      unread = buffer;
    }
    if (!UnpackPoint(unread, point)) return absl::DataLossError("cannot read a temporary file");
    if (resume != resumes_.end() && resume->row == row) ++resume;
    if (resume == resumes_.end() || point.step < resume->step) {
      WriteRow(point, columns_, line, output);
    }
  }
  return absl::OkStatus();
}

}  // namespace optatlas
