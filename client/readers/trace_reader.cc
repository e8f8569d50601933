#include "client/readers/trace_reader.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <tuple>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "client/readers/folder.h"
#include "client/readers/point_maker.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

using Take = absl::FunctionRef<void(const Point&)>;

constexpr int kRecordsPerRead = 4096;
// A CSV or JSON file in a folder that shows no loss in this many bytes is taken for a data set.
constexpr int64_t kDataSetBytes = int64_t{4} << 20;

// Reads a log from its start, as its files were when it was opened.
class LogReader : public TraceReader {
 public:
  static absl::StatusOr<std::unique_ptr<LogReader>> Open(const LogPlace& place,
                                                         const ReadOptions& options,
                                                         int64_t patience = INT64_MAX) {
    auto log = std::make_unique<LogReader>(place, options);
    ASSIGN_OR_RETURN(log->source_, place.Open(log->files_, options, log->names_));
    ASSIGN_OR_RETURN(ColumnChoice choice,
                     ChooseColumns(*log->source_, log->names_, options, log->name(), patience));
    log->maker_.emplace(*log->source_, log->names_, std::move(choice), options);
    return log;
  }

  LogReader(LogPlace place, const ReadOptions& options)
      : place_(std::move(place)), options_(options), files_(place_.Files()), names_(options) {}

  const v1::RunSettings& settings() const override {
    settings_ = fallback_;
    settings_.MergeFrom(maker_->Settings());
    return settings_;
  }

  absl::StatusOr<bool> Read(Take take) override {
    for (int count = 0; count < kRecordsPerRead; ++count) {
      ASSIGN_OR_RETURN(const bool more, source_->Next(record_));
      if (!more && count > 0) return true;
      if (!more) return AtEnd();
      RETURN_IF_ERROR(maker_->Make(record_, point_));
      if (point_.columns() != 0) take(point_);
    }
    return true;
  }

  double progress() const override {
    double read = 0;
    double size = 0;
    for (const Input* input : source_->inputs()) {
      if (input->is_pipe()) return kNaN;
      read += static_cast<double>(input->bytes_read());
      size += static_cast<double>(input->size());
    }
    return read < size ? read / size : 1;
  }

  bool ended() const override { return options_.follow && !source_->inputs().front()->may_grow(); }

  bool Outdated() const { return source_->Outdated() || place_.Files() != files_; }

  // Takes the plan from another log of the same run, where this one does not give it.
  void TakePlanFrom(const v1::RunSettings& other) {
    fallback_ = other;
    fallback_.clear_source_columns();
  }

  const LogPlace& place() const { return place_; }
  std::string name() const {
    return files_.size() == 1 ? source_->inputs().front()->name() : place_.path.string();
  }

 private:
  absl::StatusOr<bool> AtEnd() const {
    if (options_.objective.empty() || options_.follow || maker_->found(v1::COLUMN_OBJECTIVE)) {
      return false;
    }
    return absl::NotFoundError(absl::StrCat(name(), " has no values of ",
                                            Listing({options_.objective}),
                                            "; choose with --objective among ", Listing(names_)));
  }

  LogPlace place_;
  ReadOptions options_;
  std::vector<std::filesystem::path> files_;
  Names names_;
  std::unique_ptr<Source> source_;
  std::optional<PointMaker> maker_;
  Record record_;
  Point point_;
  v1::RunSettings fallback_;
  mutable v1::RunSettings settings_;
};

// Follows a log through rewrites. Lightning rewrites its CSV when a column is added, Hugging Face
// writes its history anew at each checkpoint, and a resumed job adds an event file. The log is then
// read again, and the points that were given before are checked and passed over.
class FollowingReader : public TraceReader {
 public:
  FollowingReader(std::unique_ptr<LogReader> log, ReadOptions options)
      : log_(std::move(log)), options_(std::move(options)) {}

  const v1::RunSettings& settings() const override { return log_->settings(); }
  double progress() const override { return log_->progress(); }
  bool ended() const override { return log_->ended(); }

  absl::StatusOr<bool> Read(Take take) override {
    if (!differs_ && caught_up_ && log_->Outdated()) {
      auto again = LogReader::Open(log_->place(), options_);
      if (absl::IsUnavailable(again.status())) return false;
      RETURN_IF_ERROR(again.status());
      (*again)->TakePlanFrom(log_->settings());
      log_ = *std::move(again);
      read_ = {};
    }
    absl::StatusOr<bool> more = log_->Read([&](const Point& point) {
      if (differs_) return;
      read_.Add(point);
      differs_ = read_.losses == given_.losses && read_.digest != given_.digest;
      if (differs_ ||
          std::tie(read_.losses, read_.others) <= std::tie(given_.losses, given_.others))
        return;
      given_ = read_;
      take(point);
    });
    if (differs_) {
      return absl::AbortedError(absl::StrCat(
          log_->name(), " was written anew with other points; send it again as a new run"));
    }
    caught_up_ = !more.ok() || !*more;
    if (caught_up_ && log_->Outdated()) return true;
    return more;
  }

 private:
  // Only the losses are compared: a file that is flushed late may move the other points.
  struct Tally {
    int64_t losses = 0;
    int64_t others = 0;  // Points since the last loss.
    size_t digest = 0;

    void Add(const Point& point) {
      ++others;
      if (!point.Has(v1::COLUMN_LOSS)) return;
      ++losses;
      others = 0;
      digest = absl::HashOf(digest, point.step, std::bit_cast<uint64_t>(point.loss()));
    }
  };

  std::unique_ptr<LogReader> log_;
  ReadOptions options_;
  Tally given_;
  Tally read_;
  bool caught_up_ = false;
  bool differs_ = false;
};

using LogOr = absl::StatusOr<std::unique_ptr<LogReader>>;

// The one log of `kind` that has a loss. NotFound if there is none.
LogOr OpenOnly(LogPlace::Kind kind, const std::vector<LogPlace>& places, const std::string& folder,
               const ReadOptions& options) {
  LogOr only = absl::NotFoundError("");
  std::vector<std::string> runs;
  for (const LogPlace& place : places) {
    if (place.kind != kind) continue;
    LogOr log =
        LogReader::Open(place, options, kind == LogPlace::Kind::kData ? kDataSetBytes : INT64_MAX);
    if (absl::IsNotFound(log.status()) || absl::IsUnavailable(log.status())) {
      if (runs.empty() && kind < LogPlace::Kind::kData) only = std::move(log);
    } else if (log.ok() || kind < LogPlace::Kind::kData) {
      runs.push_back(place.path.string());
      only = std::move(log);
    } else if (runs.empty()) {
      only = std::move(log);  // A loose file that cannot be read may be no log at all.
    }
  }
  if (runs.size() <= 1) return only;
  return absl::FailedPreconditionError(
      absl::StrCat(folder, " holds several runs; name one of ", Listing(runs)));
}

LogOr OpenFolder(const std::string& folder, const ReadOptions& options) {
  using Kind = LogPlace::Kind;
  ASSIGN_OR_RETURN(const std::vector<LogPlace> places, FindLogs(folder));
  const auto open = [&](Kind kind) { return OpenOnly(kind, places, folder, options); };
  absl::Status first_failure;
  for (const Kind kind :
       {Kind::kEvents, Kind::kTrainerState, Kind::kMetrics, Kind::kData, Kind::kText}) {
    if (!options.pattern.empty() && kind != Kind::kText) continue;
    LogOr log = open(kind);
    if (kind == Kind::kEvents) {
      // Hugging Face's state has the plan, and it spans the folders of events that resumes leave.
      LogOr state = open(Kind::kTrainerState);
      if (state.ok() && !log.ok()) return state;
      if (state.ok() && (*state)->Read([](const Point&) {}).ok()) {
        (*log)->TakePlanFrom((*state)->settings());
      }
    }
    const absl::Status& failure = log.status();
    if (!absl::IsNotFound(failure) && !absl::IsUnavailable(failure)) return log;
    if (!failure.message().empty()) first_failure.Update(failure);
  }
  if (!first_failure.ok()) return first_failure;
  const std::string lack = absl::StrCat(folder, " holds no log with a training loss");
  return options.follow ? absl::UnavailableError(lack + " yet")
                        : absl::NotFoundError(lack + "; name the log's file");
}

}  // namespace

absl::StatusOr<std::unique_ptr<TraceReader>> TraceReader::Open(const std::string& path,
                                                               const ReadOptions& options) {
  std::error_code error;
  const bool is_folder = path != "-" && std::filesystem::is_directory(path, error);
  ASSIGN_OR_RETURN(std::unique_ptr<LogReader> log, is_folder
                                                       ? OpenFolder(path, options)
                                                       : LogReader::Open({.path = path}, options));
  if (!options.follow) return log;
  return std::make_unique<FollowingReader>(std::move(log), options);
}

}  // namespace optatlas
