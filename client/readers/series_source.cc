#include "client/readers/series_source.h"

#include <google/protobuf/arena.h>

#include <array>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/readers/crc32c.h"
#include "client/readers/event.pb.h"
#include "client/readers/number.h"
#include "lib/base/status.h"

namespace optatlas {
namespace {

template <typename Number>
Number Load(absl::string_view bytes) {
  Number number;
  std::memcpy(&number, bytes.data(), sizeof(number));
  return number;
}

std::optional<double> ScalarOf(const tensorboard::Value& value) {
  constexpr int kFloat = 1;
  constexpr int kDouble = 2;
  if (value.has_simple_value()) return value.simple_value();
  const tensorboard::Tensor& tensor = value.tensor();
  if (tensor.float_values_size() == 1) return tensor.float_values(0);
  if (tensor.double_values_size() == 1) return tensor.double_values(0);
  const absl::string_view content = tensor.content();
  if (tensor.dtype() == kFloat && content.size() == sizeof(float)) return Load<float>(content);
  if (tensor.dtype() == kDouble && content.size() == sizeof(double)) return Load<double>(content);
  return std::nullopt;
}

class SeriesSource : public FileSource {
 public:
  SeriesSource(std::unique_ptr<Input> file, Names& names)
      : FileSource(std::move(file)), time_(names.Find("wall time")), step_(names.Find("step")) {}

  Format format() const override { return Format::kSeries; }

 protected:
  void Begin(Record& record, double seconds, Field step) const {
    step.name = step_;
    record.assign({{.name = time_, .value = seconds}, step});
  }

  // A value called "step" must not pass for the record's own.
  bool IsOwn(int name) const { return name == time_ || name == step_; }

 private:
  int time_;
  int step_;
};

// A record is its length in 8 bytes, their checksum, the Event, and its checksum.
class EventSource : public SeriesSource {
 public:
  EventSource(std::unique_ptr<Input> file, std::string prefix, Names& names)
      : SeriesSource(std::move(file), names),
        names_(names),
        tag_(std::move(prefix)),
        prefix_size_(tag_.size()) {}

  absl::StatusOr<bool> Next(Record& record) override {
    while (true) {
      offset_ = input().offset();
      absl::string_view bytes = input().Peek(kEventHeaderBytes);
      if (bytes.size() < kEventHeaderBytes) return End();
      if (!IsEventHeader(bytes)) return Damaged("the checksum of the record's length is wrong");
      const auto size = Load<uint64_t>(bytes);
      if (size > kMaxEventBytes) {
        return ErrorHere(
            absl::StrCat("the record is larger than the limit of ", kMaxEventBytes >> 20, " MiB"));
      }
      const size_t framed = kEventHeaderBytes + size + sizeof(uint32_t);
      bytes = input().Peek(framed);
      if (bytes.size() < framed) return End();  // Not written yet.
      const absl::string_view payload = bytes.substr(kEventHeaderBytes, size);
      if (MaskedCrc32c(payload) != Load<uint32_t>(bytes.substr(kEventHeaderBytes + size))) {
        return Damaged("the record's checksum is wrong");
      }
      if (!Parse(payload, record)) return ErrorHere("the record is not a TensorBoard event");
      input().Skip(framed);
      if (record.size() > 2) return true;
    }
  }

  absl::Status ErrorHere(absl::string_view cause) const override {
    return absl::InvalidArgumentError(
        absl::StrCat(input().name(), ", byte ", offset_, ": ", cause));
  }

 private:
  absl::Status Damaged(absl::string_view cause) const {
    return ErrorHere(absl::StrCat(cause, "; `head -c ", offset_, "` keeps the sound part"));
  }

  bool Parse(absl::string_view payload, Record& record) {
    // Clearing a message frees its parts, so an arena is much faster than reuse.
    google::protobuf::ArenaOptions options;
    options.initial_block = block_.data();
    options.initial_block_size = block_.size();
    google::protobuf::Arena arena(options);
    auto* event = tensorboard::Event::default_instance().New(&arena);
    if (!event->ParseFromArray(payload.data(), static_cast<int>(payload.size()))) return false;
    const int64_t step = event->step();
    Begin(record, event->wall_time(),
          {.value = static_cast<double>(step), .exact = std::max<int64_t>(step, 0)});
    for (const tensorboard::Value& value : event->summary().values()) {
      const std::optional<double> scalar = ScalarOf(value);
      if (!scalar) continue;
      tag_.replace(prefix_size_, tag_.npos, value.tag());
      const int name = names_.Find(tag_);
      if (names_[name].wanted && !IsOwn(name)) record.push_back({.name = name, .value = *scalar});
    }
    return true;
  }

  Names& names_;
  std::string tag_;
  size_t prefix_size_;
  int64_t offset_ = 0;
  alignas(8) std::array<char, 4096> block_{};
};

struct MetricLine {
  Field milliseconds;
  Field value;
  Field step;
};

// Old versions write no step, and new ones may add a data set's name and digest.
std::optional<MetricLine> ParseMetricLine(absl::string_view line) {
  const std::vector<absl::string_view> cells =
      absl::StrSplit(absl::StripAsciiWhitespace(line), absl::MaxSplits(' ', 3));
  MetricLine metric;
  if (cells.size() < 2 || !ParseNumber(cells[0], metric.milliseconds) ||
      !ParseNumber(cells[1], metric.value) ||
      (cells.size() > 2 && !ParseNumber(cells[2], metric.step))) {
    return std::nullopt;
  }
  return metric;
}

class MetricSource : public SeriesSource {
 public:
  MetricSource(std::unique_ptr<Input> file, const std::string& metric, Names& names)
      : SeriesSource(std::move(file), names), name_(names.Find(metric)) {}

  absl::StatusOr<bool> Next(Record& record) override {
    while (const std::optional<absl::string_view> line = input().NextLine()) {
      if (absl::StripAsciiWhitespace(*line).empty()) continue;
      const std::optional<MetricLine> metric = ParseMetricLine(*line);
      // A last line that was cut off before its step would look like a resume from step 0.
      if (!input().line_has_end() && (!metric || (had_step_ && metric->step.value == 0))) break;
      if (!metric) return ErrorHere("the line is not \"time value step\"; mend or remove it");
      had_step_ = metric->step.value > 0;
      Begin(record, metric->milliseconds.value / 1000, metric->step);
      if (!IsOwn(name_)) record.push_back({.name = name_, .value = metric->value.value});
      return true;
    }
    return End();
  }

 private:
  int name_;
  bool had_step_ = false;
};

class MergedSource : public Source {
 public:
  MergedSource(std::vector<std::unique_ptr<Source>> sources, bool written_together)
      : holds_back_(written_together && sources.front()->inputs().front()->may_grow()) {
    for (auto& source : sources) lanes_.push_back({std::move(source)});
  }

  Format format() const override { return Format::kSeries; }

  absl::StatusOr<bool> Next(Record& record) override {
    Lane* earliest = nullptr;
    for (Lane& lane : lanes_) {
      if (!lane.ready && !lane.drained) {
        ASSIGN_OR_RETURN(lane.ready, lane.source->Next(lane.record));
        lane.drained = !lane.ready;
      }
      if (lane.ready && (earliest == nullptr || lane.time() < earliest->time())) earliest = &lane;
    }
    if (earliest == nullptr || (holds_back_ && IsRecent(earliest->time()))) {
      StartPass();
      return false;
    }
    latest_ = earliest - lanes_.data();
    earliest->ready = false;
    std::swap(record, earliest->record);
    return true;
  }

  void Rewind() override {
    for (Lane& lane : lanes_) {
      lane.source->Rewind();
      lane.ready = false;
    }
    StartPass();
  }

  absl::Status ErrorHere(absl::string_view cause) const override {
    return lanes_[latest_].source->ErrorHere(cause);
  }

  std::vector<const Input*> inputs() const override {
    std::vector<const Input*> all;
    all.reserve(lanes_.size());
    for (const Lane& lane : lanes_) all.push_back(lane.source->inputs().front());
    return all;
  }

  bool Outdated() const override {
    return std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.source->Outdated(); });
  }

 private:
  struct Lane {
    std::unique_ptr<Source> source;
    Record record;
    bool ready = false;
    bool drained = false;  // In this pass.
    double time() const { return record[0].value; }
  };

  static double Now() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

  // A time far ahead is from a clock that is wrong, and waiting would not help.
  bool IsRecent(double time) const {
    constexpr double kSettleSeconds = 2;
    return time > pass_start_ - kSettleSeconds && time < Now() + kSettleSeconds;
  }

  void StartPass() {
    for (Lane& lane : lanes_) lane.drained = false;
    pass_start_ = Now();
  }

  std::vector<Lane> lanes_;
  bool holds_back_;
  double pass_start_ = Now();
  size_t latest_ = 0;
};

}  // namespace

bool IsEventHeader(absl::string_view bytes) {
  return bytes.size() >= kEventHeaderBytes &&
         MaskedCrc32c(bytes.substr(0, 8)) == Load<uint32_t>(bytes.substr(8));
}

std::unique_ptr<Source> MakeEventSource(std::unique_ptr<Input> input, std::string prefix,
                                        Names& names) {
  return std::make_unique<EventSource>(std::move(input), std::move(prefix), names);
}

bool IsMetricLine(absl::string_view line) {
  const std::optional<MetricLine> metric = ParseMetricLine(line);
  // Any time since 2001, in seconds as the first versions wrote it, or in milliseconds.
  return metric && metric->milliseconds.Whole() >= 1'000'000'000 && metric->step.Whole();
}

std::unique_ptr<Source> MakeMetricSource(std::unique_ptr<Input> input, const std::string& metric,
                                         Names& names) {
  return std::make_unique<MetricSource>(std::move(input), metric, names);
}

std::unique_ptr<Source> MergeByTime(std::vector<std::unique_ptr<Source>> sources,
                                    bool written_together) {
  if (sources.size() == 1 && !written_together) return std::move(sources.front());
  return std::make_unique<MergedSource>(std::move(sources), written_together);
}

}  // namespace optatlas
