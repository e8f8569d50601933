#include "client/cli/run_file.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/report/run_state.h"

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

absl::Status ReadAll(TraceReader& reader, absl::FunctionRef<void(const Point&)> take) {
  for (bool more = true; more;) {
    ASSIGN_OR_RETURN(more, reader.Read(take));
  }
  return absl::OkStatus();
}

absl::StatusOr<RunView> LoadRunFile(const std::string& path, const ReadOptions& options) {
  ASSIGN_OR_RETURN(const auto reader, TraceReader::Open(path, options));
  RunState state;
  RETURN_IF_ERROR(ReadAll(*reader, [&](const Point& point) { state.Add(point); }));
  if (state.last() == nullptr) {
    return absl::InvalidArgumentError(absl::StrCat(path, " holds no value of the training loss"));
  }
  state.Update(reader->settings());
  RunView run = state.View();
  run.name = RunNameOf(path);
  return run;
}

}  // namespace optatlas
