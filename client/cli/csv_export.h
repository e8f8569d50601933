#pragma once

#include <cstdio>
#include <memory>

#include "absl/status/status.h"
#include "lib/trace/point.h"

namespace optatlas {

// Turns points, as they were logged, into CSV with a row for each step. They wait in a temporary
// file, since the last one may add a column or supersede the others.
class CsvExport {
 public:
  // With `all_attempts`, points that a resume superseded are kept.
  explicit CsvExport(bool all_attempts) : all_attempts_(all_attempts) {}

  void Add(const Point& point);

  // Every value is written so that it reads back exactly.
  absl::Status WriteTo(std::FILE* output);

 private:
  struct Resume {
    int64_t row;
    int64_t step;
  };

  void Spool();

  bool all_attempts_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> spool_{std::tmpfile(), std::fclose};
  Point open_;
  int64_t rows_ = 0;
  int64_t last_training_step_ = 0;
  ColumnSet columns_ = Bit(v1::COLUMN_LOSS);
  std::vector<Resume> resumes_;  // Their steps rise: a deeper resume replaces those before it.
};

}  // namespace optatlas
