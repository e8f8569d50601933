#include "client/cli/run_file.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/point_pipe.h"
#include "client/cpp/journal.h"
#include "common/validate.h"
#include "lib/base/status.h"
#include "lib/report/run_state.h"
#include "lib/trace/batch.h"
#include "lib/trace/settings.h"

namespace optatlas {
namespace {

// Names that tools give to every run's files and folders alike.
bool IsGeneric(const std::string& name) {
  static constexpr const char* kNames[] = {
      "history",     "log",        "logs",     "loss",     "main",        "measurements",
      "metrics",     "out",        "output",   "results",  "scalars",     "stdout",
      "summary",     "train",      "trace",    "files",    "tb",          "trainer_state",
      "trainer_log", "train_loss", "training", "vis_data", "tensorboard", "progress"};
  const std::string lower = absl::AsciiStrToLower(name);
  return lower.starts_with("events.out") ||
         std::find(std::begin(kNames), std::end(kNames), lower) != std::end(kNames);
}

// Leaves out the points that a server would reject.
absl::Status ReadJournal(const std::string& path, absl::FunctionRef<void(const Point&)> take_point,
                         absl::FunctionRef<void(const v1::StreamRequest&)> take_other) {
  ASSIGN_OR_RETURN(JournalReader reader, JournalReader::Open(path));
  std::optional<v1::StreamRequest> record(std::in_place);
  *record->mutable_open() = reader.open();
  while (record) {
    if (!record->has_batch()) take_other(*record);
    RETURN_IF_ERROR(ForEachPoint(record->batch(), [&](const Point& point) {
      if (point.step >= 0) take_point(point);
    }));
    ASSIGN_OR_RETURN(record, reader.Next());
  }
  return absl::OkStatus();
}

// Parsing and analysing take about as long as each other, so a long log has a thread for each.
absl::Status AnalyseWhileReading(TraceReader& reader, RunState& state) {
  PointPipe pipe([&state](const Point& point) { state.Add(point); });
  return ReadAll(reader, [&](const Point& point) { pipe.Add(point); });
}

}  // namespace

void AddReadFlags(Command& command, ReadOptions& options) {
  command.Text("--loss", options.loss, "The column that holds the training loss");
  command.Text("--objective", options.objective, "The column by which a sweep is judged");
  command.Text("--pattern", options.pattern,
               "For a console log, a regular expression with groups named step, loss, lr, ...");
}

void AddSettingsFlags(Command& command, v1::RunSettings& s) {
  command.Real(
      "--f-star", [&](double x) { s.set_f_star(x); }, "The lowest possible loss");
  command.Text(
      "--optimizer", [&](const std::string& x) { s.set_optimizer(absl::AsciiStrToLower(x)); },
      "sgd, adam, gd, nesterov, ...");
  command.Real(
      "--momentum", [&](double x) { s.set_momentum(x); }, "Momentum, or Adam's beta1");
  command.Integer(
      "--parameters", [&](int64_t x) { s.set_parameters(x); }, "The number of parameters");
  command.Real(
      "--smoothness", [&](double x) { s.set_smoothness(x); }, "A bound L on the curvature");
  command.Real(
      "--weight-decay", [&](double x) { s.set_weight_decay(x); }, "Weight decay");
  command.Real(
      "--clip-norm", [&](double x) { s.set_clip_norm(x); }, "Where gradients are clipped");
  command.Integer(
      "--planned-steps", [&](int64_t x) { s.set_planned_steps(x); },
      "The step at which the run is planned to end");
}

std::string RunNameOf(const std::string& path) {
  if (path == "-") return "stdin";
  std::error_code ignored;
  std::filesystem::path place = std::filesystem::absolute(path, ignored).lexically_normal();
  if (!place.has_filename()) place = place.parent_path();
  const bool folder = std::filesystem::is_directory(place, ignored);
  std::string name = (folder ? place.filename() : place.stem()).string();
  while (IsGeneric(name) && place.parent_path().has_filename()) {
    place = place.parent_path();
    name = place.filename().string();
  }
  return name;
}

absl::Status NoLossIn(const std::string& path) {
  return absl::InvalidArgumentError(absl::StrCat(path, " holds no value of the training loss"));
}

absl::Status ReadAll(TraceReader& reader, absl::FunctionRef<void(const Point&)> take) {
  for (bool more = true; more;) {
    ASSIGN_OR_RETURN(more, reader.Read(take));
  }
  return absl::OkStatus();
}

absl::Status ReadPoints(const std::string& path, const ReadOptions& options,
                        absl::FunctionRef<void(const Point&)> take) {
  if (IsJournal(path)) return ReadJournal(path, take, [](const v1::StreamRequest&) {});
  ASSIGN_OR_RETURN(const auto reader, TraceReader::Open(path, options));
  return ReadAll(*reader, take);
}

absl::StatusOr<RunView> LoadRunFile(const std::string& path, const ReadOptions& options) {
  RunState state;
  std::string name = RunNameOf(path);
  const auto add = [&](const Point& point) { state.Add(point); };
  if (IsJournal(path)) {
    RETURN_IF_ERROR(ReadJournal(path, add, [&](const v1::StreamRequest& record) {
      if (record.has_open()) name = record.open().name();
      const v1::RunSettings& settings =
          record.has_open() ? record.open().settings() : record.settings();
      if (ValidateSettings(settings).ok()) state.Update(settings);
      if (ValidateMark(record.mark()).ok()) state.Add(record.mark());
    }));
  } else {
    ASSIGN_OR_RETURN(const auto reader, TraceReader::Open(path, options));
    RETURN_IF_ERROR(AnalyseWhileReading(*reader, state));
    state.Update(reader->settings());
  }
  if (state.last() == nullptr) return NoLossIn(path);
  RunView run = state.View();
  run.name = std::move(name);
  return run;
}

}  // namespace optatlas
