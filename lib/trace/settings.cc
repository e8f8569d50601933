#include "lib/trace/settings.h"

#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/trace/snapshot.h"

namespace optatlas {

void UpdateSettings(v1::RunSettings& settings, const v1::RunSettings& update) {
  const auto* reflection = v1::RunSettings::GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection->ListFields(update, &fields);
  for (const auto* field : fields) reflection->ClearField(&settings, field);
  settings.MergeFrom(update);
}

absl::Status ValidateSchedule(const v1::Schedule& schedule) {
  if (schedule.steps_size() != schedule.lr_size()) {
    return absl::InvalidArgumentError("the schedule needs one lr for each step");
  }
  for (int i = 0; i < schedule.steps_size(); ++i) {
    const int64_t step = schedule.steps(i);
    if (step <= (i == 0 ? -1 : schedule.steps(i - 1))) {
      return absl::InvalidArgumentError(
          absl::StrCat("the schedule's steps must rise from 0 up, and step ", step, " does not"));
    }
    if (!Usable(schedule.lr(i)) || schedule.lr(i) < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("the schedule's lr at step ", step, " must be a number from 0 up"));
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateSettings(const v1::RunSettings& s) {
  const auto positive = [](double value) { return Usable(value) && value > 0; };
  const struct {
    bool holds;
    const char* rule;
  } rules[] = {
      {s.momentum() >= 0 && s.momentum() < 1, "momentum must be at least 0 and below 1"},
      {!s.has_parameters() || s.parameters() > 0, "parameters must be positive"},
      {Usable(s.f_star()), "f_star must be finite"},
      {!s.has_smoothness() || positive(s.smoothness()), "smoothness must be positive"},
      {Usable(s.weight_decay()) && s.weight_decay() >= 0, "weight_decay must not be negative"},
      {!s.has_clip_norm() || positive(s.clip_norm()), "clip_norm must be positive"},
      {!s.has_planned_steps() || s.planned_steps() > 0, "planned_steps must be positive"},
      {!s.has_steps_averaged() || s.steps_averaged() > 0, "steps_averaged must be positive"},
      {s.rollback_budget() >= 0, "rollback_budget must not be negative"},
  };
  for (const auto& [holds, rule] : rules) {
    if (!holds) return absl::InvalidArgumentError(rule);
  }
  return ValidateSchedule(s.schedule());
}

}  // namespace optatlas
