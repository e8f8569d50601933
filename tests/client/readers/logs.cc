#include "tests/client/readers/logs.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace optatlas {

ScratchFolder::ScratchFolder() {
  std::string pattern = testing::TempDir() + "readers_XXXXXX";
  EXPECT_NE(mkdtemp(pattern.data()), nullptr);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::Write(const std::string& name, const std::string& bytes) const {
  const std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << bytes;
  return file.string();
}

std::string ScratchFolder::Append(const std::string& name, const std::string& bytes) const {
  std::ofstream(path_ / name, std::ios::binary | std::ios::app) << bytes;
  return (path_ / name).string();
}

std::string Fixture(const std::string& name) {
  return OPTATLAS_TESTS_DIR "/client/readers/fixtures/" + name;
}

std::string BytesOf(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string Log::Of(v1::Column column) const {
  if (!status.ok()) {
    const absl::string_view message = status.message();
    const size_t folder = message.find("readers_");
    return std::string(message.substr(folder == message.npos ? 0 : folder + 15));
  }
  std::vector<std::string> items;
  int64_t step = -1;
  for (const Point& point : points) {
    if (!point.Has(column)) continue;
    if (std::exchange(step, point.step) == point.step) items.pop_back();
    items.push_back(absl::StrCat(point.step, ":", point.Get(column)));
  }
  return absl::StrJoin(items, " ");
}

Log Drain(TraceReader& reader) {
  Log log;
  absl::StatusOr<bool> more = true;
  while (more.ok() && *more) more = reader.Read([&](const Point& p) { log.points.push_back(p); });
  log.status = more.status();
  log.settings = reader.settings();
  return log;
}

Log ReadPath(const std::string& path, const ReadOptions& options) {
  const auto reader = TraceReader::Open(path, options);
  return reader.ok() ? Drain(**reader) : Log{.status = reader.status()};
}

Log ReadBytes(const std::string& bytes, const ReadOptions& options) {
  return ReadPath(ScratchFolder().Write("log", bytes), options);
}

}  // namespace optatlas
