#include "lib/report/diagnosis_text.h"

#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "lib/base/text.h"
#include "lib/diagnose/estimate.h"

namespace optatlas {
namespace {

using diagnosis::EstimateText;
using Rows = std::vector<std::vector<std::string>>;

std::string StepRange(const v1::Window& window) {
  return absl::StrCat("steps ", Count(window.first_step()), " to ", Count(window.last_step()));
}

void AddRow(Rows& rows, const std::string& name, const v1::Estimate& estimate,
            const std::string& note = "") {
  if (estimate.has_value()) rows.push_back({name, EstimateText(estimate, 2) + note});
}

std::string ProgressText(const v1::Report& report) {
  const v1::Progress& progress = report.progress();
  const double resolution = progress.gain().value();
  Rows rows;
  if (progress.has_loss() && std::isfinite(report.trace().last_loss())) {
    rows.push_back({"loss", diagnosis::LossText(progress.loss(), resolution)});
    if (progress.scatter() > 0) {
      absl::StrAppend(&rows[0][1], ", smoothed; single points scatter by ",
                      Number(progress.scatter(), 2));
    }
    AddRow(rows, "gain", progress.gain(), " over " + StepRange(progress.window()));
  }
  AddRow(
      rows, "exponent", progress.exponent(),
      absl::StrCat(" against the ", report.trace().has_last_lr() ? "summed learning rate" : "step",
                   ", over ", StepRange(progress.exponent_window())));
  AddRow(rows, "removable noise", progress.removable_noise(),
         ", which a full decay of the learning rate would remove");
  if (progress.has_overfitting()) {
    const v1::Overfitting& overfitting = progress.overfitting();
    rows.push_back({"held-out loss", absl::StrCat(Number(overfitting.eval_loss()),
                                                  " and rising; it was lowest at step ",
                                                  Count(overfitting.best_step()))});
  }
  return absl::StrCat("Phase: ", Words(v1::Phase_Name(progress.phase())), "\n", Table(rows));
}

std::string TemplateTable(const v1::Ceiling& ceiling) {
  Rows rows = {{"template", "distance", "evidence", "fit"}};
  bool measured = false;
  for (const v1::TemplateFit& fit : ceiling.templates()) {
    std::vector<std::string> flags;
    for (const int flag : fit.flags()) flags.push_back(Words(v1::FitFlag_Name(flag)));
    measured = measured || fit.has_distance();
    rows.push_back({Words(v1::CeilingLabel_Name(fit.label())),
                    fit.has_distance() ? absl::StrFormat("%.3f", fit.distance()) : "-",
                    absl::StrFormat("%.2f", fit.evidence()),
                    flags.empty() ? "fits" : absl::StrJoin(flags, ", ")});
  }
  return measured ? Table(rows) : "";
}

std::string CeilingText(const v1::Ceiling& ceiling) {
  std::string text = absl::StrCat("Ceiling: ", Words(v1::CeilingLabel_Name(ceiling.label())), "\n",
                                  Paragraph(ceiling.reason()));
  if (ceiling.has_target()) text += Paragraph(ceiling.target().text());
  // Five ways of not fitting say no more than the reason does.
  if (ceiling.agreement() == 0) return text;

  Rows rows;
  AddRow(rows, "contraction", ceiling.contraction(), " a step");
  AddRow(rows, "mu", ceiling.mu());
  AddRow(rows, "condition number", ceiling.condition_number());
  AddRow(rows, "exponent", ceiling.exponent());
  AddRow(rows, "floor", ceiling.floor());
  rows.push_back(
      {"agreement", absl::StrCat(Percent(ceiling.agreement()), " of the windows, within ",
                                 StepRange(ceiling.window()))});
  return absl::StrCat(text, Table(rows), "\n", TemplateTable(ceiling));
}

}  // namespace

std::string DiagnosisText(const v1::Report& report) {
  return absl::StrCat(ProgressText(report), "\n", CeilingText(report.ceiling()));
}

}  // namespace optatlas
