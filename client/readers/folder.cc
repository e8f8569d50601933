#include "client/readers/folder.h"

#include <re2/re2.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/readers/file_format.h"
#include "client/readers/series_source.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

namespace fs = std::filesystem;
using Kind = LogPlace::Kind;

constexpr int kMaxDepth = 6;
constexpr size_t kMaxEntries = 100000;
// Each is held open, and 1,024 is the usual limit for a process.
constexpr size_t kMaxFiles = 500;
constexpr absl::string_view kTrainerState = "trainer_state.json";

// The files down to `depth` folders below `folder`, sorted, without hidden ones.
std::vector<fs::path> FilesUnder(const fs::path& folder, int depth) {
  std::vector<fs::path> files;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::end(entry) && files.size() <= kMaxEntries; entry.increment(error)) {
    const bool hidden = entry->path().filename().string().starts_with('.');
    if (hidden || entry.depth() >= depth) entry.disable_recursion_pending();
    if (std::error_code gone; !hidden && entry->is_regular_file(gone)) files.push_back(*entry);
  }
  std::ranges::sort(files);
  return files;
}

bool IsEventFile(const fs::path& file) {
  return absl::StrContains(file.filename().string(), "tfevents");
}

// Keras writes to train/ and validation/, and PyTorch's add_scalars to Loss_train/ and Loss_val/.
bool IsSplitFolder(const fs::path& folder) {
  std::string name = absl::AsciiStrToLower(folder.filename().string());
  if (name.starts_with("loss_")) name.erase(0, 5);
  return IsTrainingWord(name) || IsEvaluationWord(name);
}

std::optional<int64_t> CheckpointStep(const fs::path& folder) {
  static const LazyRE2 kName = {R"(checkpoint-(\d+))"};
  int64_t step = 0;
  if (!RE2::FullMatch(folder.filename().string(), *kName, &step)) return std::nullopt;
  return step;
}

// The folder called "metrics" that `file` is under, if that is in an MLflow run.
std::optional<fs::path> MetricsFolderOf(const fs::path& file, const fs::path& top) {
  for (fs::path folder = file.parent_path();; folder = folder.parent_path()) {
    std::error_code error;
    if (fs::absolute(folder, error).lexically_normal().filename() == "metrics" &&
        (!file.has_extension() || fs::exists(folder / ".." / "meta.yaml", error))) {
      return folder;
    }
    if (folder == top || folder == folder.parent_path()) return std::nullopt;
  }
}

std::optional<LogPlace> PlaceOf(const fs::path& file, const fs::path& top) {
  const fs::path folder = file.parent_path();
  if (IsEventFile(file)) {
    return LogPlace{Kind::kEvents,
                    folder != top && IsSplitFolder(folder) ? folder.parent_path() : folder};
  }
  if (file.filename().string() == kTrainerState) {
    return LogPlace{Kind::kTrainerState,
                    folder != top && CheckpointStep(folder) ? folder.parent_path() : folder};
  }
  if (const auto metrics = MetricsFolderOf(file, top)) return LogPlace{Kind::kMetrics, *metrics};
  // Content decides the format, but only a name can spare reading every weight and data file.
  static const LazyRE2 kNoLog = {
      R"((?i)(config|tokenizer|vocab|merges|_results|\.index|wandb-summary|requirements)\.\w+$)"};
  static const LazyRE2 kData = {R"((?i)\.(csv|tsv|jsonl|ndjson|json)$)"};
  static const LazyRE2 kText = {R"((?i)(\.(log|txt|out|err)|^(log|stdout))$)"};
  const std::string name = file.filename().string();
  if (RE2::PartialMatch(name, *kNoLog)) return std::nullopt;
  if (RE2::PartialMatch(name, *kData)) return LogPlace{Kind::kData, file};
  if (RE2::PartialMatch(name, *kText)) return LogPlace{Kind::kText, file};
  return std::nullopt;
}

// The latest checkpoint's state, unless the folder's own is as new: that is written at the end.
std::vector<fs::path> LatestTrainerState(const fs::path& folder) {
  std::vector<fs::path> latest;
  int64_t latest_step = -1;
  for (const fs::path& file : FilesUnder(folder, 1)) {
    const std::optional<int64_t> step = CheckpointStep(file.parent_path());
    if (file.filename().string() != kTrainerState || step <= latest_step) continue;
    latest_step = *step;
    latest = {file};
  }
  const fs::path own = folder / std::string(kTrainerState);
  std::error_code error;
  // A history only grows, and unlike a file's time its size survives a copy.
  if (fs::exists(own, error) &&
      (latest.empty() || fs::file_size(own, error) >= fs::file_size(latest[0], error))) {
    return {own};
  }
  return latest;
}

}  // namespace

std::vector<fs::path> LogPlace::Files() const {
  if (kind == Kind::kTrainerState) return LatestTrainerState(path);
  if (kind == Kind::kMetrics) return FilesUnder(path, kMaxDepth);
  if (kind != Kind::kEvents) return {path};
  std::vector<fs::path> files = FilesUnder(path, 1);
  std::erase_if(files, [&](const fs::path& file) {
    return !IsEventFile(file) || (file.parent_path() != path && !IsSplitFolder(file.parent_path()));
  });
  return files;
}

absl::StatusOr<std::unique_ptr<Source>> LogPlace::Open(const std::vector<fs::path>& files,
                                                       const ReadOptions& options,
                                                       Names& names) const {
  std::vector<std::unique_ptr<Source>> sources;
  bool written_together = kind == Kind::kMetrics;
  for (const fs::path& file : files) {
    if (kind != Kind::kEvents && kind != Kind::kMetrics) return OpenFile(file, options, names);
    const fs::path relative = file.lexically_relative(path);
    if (kind == Kind::kMetrics && !names[names.Find(relative.string())].wanted) continue;
    if (sources.size() == kMaxFiles) {
      return absl::InvalidArgumentError(absl::StrCat(path.string(), " has more than the limit of ",
                                                     kMaxFiles, " files; name one of them"));
    }
    ASSIGN_OR_RETURN(std::unique_ptr<Input> input, Input::Open(file, options.follow));
    if (kind == Kind::kMetrics) {
      sources.push_back(MakeMetricSource(std::move(input), relative.string(), names));
    } else {
      written_together |= relative.has_parent_path();
      const std::string prefix =
          relative.has_parent_path() ? relative.parent_path().string() + "/" : "";
      sources.push_back(MakeEventSource(std::move(input), prefix, names));
    }
  }
  if (sources.empty()) {
    return absl::Status(
        options.follow ? absl::StatusCode::kUnavailable : absl::StatusCode::kNotFound,
        absl::StrCat(path.string(), " has no training loss; name a metric with --loss"));
  }
  return MergeByTime(std::move(sources), written_together);
}

absl::StatusOr<std::vector<LogPlace>> FindLogs(const fs::path& folder) {
  const fs::path top = folder.has_filename() ? folder : folder.parent_path();
  const std::vector<fs::path> files = FilesUnder(top, kMaxDepth);
  if (files.size() > kMaxEntries) {
    return absl::InvalidArgumentError(absl::StrCat(folder.string(), " has more than ", kMaxEntries,
                                                   " files; name the log or its folder"));
  }
  std::vector<LogPlace> places;
  for (const fs::path& file : files) {
    if (std::optional<LogPlace> place = PlaceOf(file, top)) places.push_back(*std::move(place));
  }
  std::ranges::sort(places, {}, [](const LogPlace& p) { return std::tie(p.kind, p.path); });
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

}  // namespace optatlas
