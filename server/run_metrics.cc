#include "server/run_metrics.h"

#include <prometheus/metric_family.h>

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/timestamp.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "server/triage.h"

namespace optatlas {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// Gathers samples into their families. A name that ends in "_total" is a counter's.
class Samples {
 public:
  explicit Samples(std::vector<prometheus::MetricFamily>& families) : families_(families) {}

  // For the samples that follow.
  void SetLabels(Labels labels) { labels_ = std::move(labels); }

  void Add(const std::string& name, const char* help, double value, const Labels& more = {}) {
    const auto [place, added] = places_.try_emplace(name, families_.size());
    if (added) {
      families_.push_back({"optatlas_" + name, help,
                           name.ends_with("_total") ? prometheus::MetricType::Counter
                                                    : prometheus::MetricType::Gauge});
    }
    prometheus::ClientMetric& sample = families_[place->second].metric.emplace_back();
    sample.label = labels_;
    sample.label.insert(sample.label.end(), more.begin(), more.end());
    sample.counter.value = sample.gauge.value = value;
  }

 private:
  std::vector<prometheus::MetricFamily>& families_;
  std::map<std::string, size_t> places_;
  Labels labels_;
};

double Seconds(const google::protobuf::Timestamp& time) {
  return absl::ToDoubleSeconds(FromTimestamp(time) - absl::UnixEpoch());
}

std::string PageOf(const StoredRun& run, const std::string& pages_url) {
  std::string url = pages_url + "/run?name=";
  for (const unsigned char c : run.id) {
    url += absl::ascii_isalnum(c) ? std::string(1, static_cast<char>(c))
                                  : absl::StrFormat("%%%02X", c);
  }
  return url;
}

void AddActivity(const v1::Activity& activity, Samples& samples) {
  samples.Add("run_status", "1, with the run's status as a label.", 1,
              {{"status", ShortName(v1::RunStatus_Name(activity.status()))}});
  samples.Add("run_last_seen_timestamp_seconds", "When the run last sent anything.",
              Seconds(activity.last_seen()));
  if (activity.has_last_step()) {
    samples.Add("run_step", "The last training step.", static_cast<double>(activity.last_step()));
  }
  if (activity.has_last_loss()) {
    samples.Add("run_loss", "The last training loss.", activity.last_loss());
  }
  if (activity.has_last_lr()) {
    samples.Add("run_learning_rate", "The last learning rate.", activity.last_lr());
  }
  // Every kind starts at zero, or increase() would miss its first event.
  for (int kind = 1; kind <= v1::EventKind_MAX; ++kind) {
    const std::string name = ShortName(v1::EventKind_Name(kind));
    const auto found = activity.events().find(name);
    samples.Add("run_events_total", "Events, by the kind that they were raised as.",
                found == activity.events().end() ? 0 : static_cast<double>(found->second),
                {{"kind", name}});
  }
  samples.Add("run_open_events", "Events that are open or not recovering.", activity.open_events());
  samples.Add("run_unrecovered_events", "Events that are not recovering.",
              activity.unrecovered_events());
  samples.Add("run_rejected_records_total", "Records that the server rejected.",
              static_cast<double>(activity.rejected()));
  samples.Add("run_dropped_points_total", "Points that the trainer had to drop.",
              static_cast<double>(activity.dropped()));
}

void AddStanding(const v1::Standing& standing, Samples& samples) {
  samples.Add("run_last_diagnosis_timestamp_seconds", "When the run was last diagnosed.",
              Seconds(standing.time()));
  samples.Add("run_phase", "1, with the run's phase as a label.", 1,
              {{"phase", ShortName(v1::Phase_Name(standing.phase()))}});
  samples.Add("run_ceiling_evidence_ratio",
              "The evidence for the ceiling or, if that is undetermined, for the likeliest.",
              standing.evidence(),
              {{"ceiling", ShortName(v1::CeilingLabel_Name(standing.label()))}});
  samples.Add("run_move_roi", "The recommended move's gain over its cost; 0 if it has none.",
              standing.roi(), {{"move", standing.move()}});
  if (!standing.has_forecast()) return;
  const v1::ForecastPoint& end = standing.forecast();
  samples.Add("run_forecast_step", "The step that the forecast is for.",
              static_cast<double>(end.step()));
  for (const auto& [estimate, loss] :
       {std::pair("low", end.low()), {"expected", end.loss()}, {"high", end.high()}}) {
    samples.Add("run_forecast_loss", "The loss at the horizon, and the ends of its 90% interval.",
                loss, {{"estimate", estimate}});
  }
}

// Long enough for a dashboard's last look at a run that ended well.
constexpr absl::Duration kEndedRunStays = absl::Hours(1);

bool Lingers(const StoredRun& run, absl::Time now) {
  return run.status() == v1::RUN_PREEMPTED || TroubleOf(run, now) != v1::TROUBLE_NONE ||
         now - FromTimestamp(run.head.activity().last_seen()) <= kEndedRunStays;
}

}  // namespace

absl::Status AddRunMetrics(Database& database, const ExportOptions& options, absl::Time now,
                           std::vector<prometheus::MetricFamily>& families) {
  std::map<int, double> statuses;
  const auto count = [&](const StoredRun& run) { return ++statuses[run.status()] > 0; };
  Triage triage(options.max_runs, now);
  RETURN_IF_ERROR(triage.Consider(database, {.status = v1::RUN_RUNNING}, count));
  RETURN_IF_ERROR(
      triage.Consider(database, {.seen_since = now - kTroubleLasts}, [&](const StoredRun& run) {
        return run.status() != v1::RUN_RUNNING && Lingers(run, now) && count(run);
      }));

  Samples samples(families);
  for (int status = 1; status <= v1::RunStatus_MAX; ++status) {
    samples.Add("runs", "Runs that are live or ended lately, whether exported or not.",
                statuses[status], {{"status", ShortName(v1::RunStatus_Name(status))}});
  }
  samples.Add("unexported_runs", "Runs that have no series because of --max-exported-runs.",
              static_cast<double>(triage.left_out()));
  for (const StoredRun& run : triage.kept()) {
    samples.SetLabels({{"run", run.name}, {"group", run.settings.group()}});
    samples.Add("run_info", "1, with the address of the run's page as a label.", 1,
                {{"page", PageOf(run, options.pages_url)}});
    samples.Add("run_trouble", "0 for none, 1 for a warning, 2 for critical.", TroubleOf(run, now));
    AddActivity(run.head.activity(), samples);
    if (run.standing.has_time()) AddStanding(run.standing, samples);
  }
  return absl::OkStatus();
}

}  // namespace optatlas
