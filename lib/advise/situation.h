#pragma once

#include "lib/forecast/loss_model.h"
#include "optatlas/v1/report.pb.h"

namespace optatlas {

// Everything that advice is drawn from. What it refers to must outlive it.
struct Situation {
  const RunView& run;
  const v1::ReportOptions& options;
  const v1::Report& report;  // With its ceiling, progress, events and theory.
  const Plan& plan;
  const LossModel& model;
  const Calibration& calibration;

  // The steps that a move acts on: those left or, for a finished run, those of the next.
  int64_t steps() const { return plan.finished ? plan.now : plan.horizon; }

  // The step that lies `share` of the way through them.
  int64_t StepAt(double share) const {
    return plan.end() - steps() + WholeSteps(share * static_cast<double>(steps()), steps());
  }

  // The rate that a move multiplies: today's or, for a finished run, the peak. NaN if unknown.
  double lr() const {
    if (!plan.has_lr) return kNaN;
    return plan.finished ? model.dynamics().reference_lr : plan.curve.At(0);
  }

  // The caller has listed the moves to choose from.
  bool shortlisted() const { return !options.advice().moves().empty(); }
};

}  // namespace optatlas
