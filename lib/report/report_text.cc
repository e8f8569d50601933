#include "lib/report/report_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/text.h"
#include "lib/report/advice_text.h"
#include "lib/report/diagnosis_text.h"
#include "lib/report/drift_text.h"
#include "lib/report/plot.h"
#include "lib/report/theory_text.h"

namespace optatlas {
namespace {

std::string SourceText(const v1::TraceFacts& trace) {
  const auto& sources = trace.settings().source_columns();
  return Paragraph(
      absl::StrCat("From ", Count(trace.points()), trace.points() == 1 ? " point" : " points",
                   ", using ", absl::StrJoin(sources.empty() ? trace.columns() : sources, ", "),
                   "."),
      0);
}

}  // namespace

std::string ReportText(const v1::Report& report) {
  std::string text = report.summary() + "\n";
  for (const std::string& section :
       {PlotCurve(report.trace().curve()), DriftText(report), DiagnosisText(report),
        AdviceText(report), TheoryText(report), SourceText(report.trace())}) {
    if (!section.empty()) absl::StrAppend(&text, "\n", section);
  }
  return Printable(text);
}

}  // namespace optatlas
