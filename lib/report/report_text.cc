#include "lib/report/report_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/text.h"
#include "lib/report/advice_text.h"
#include "lib/report/diagnosis_text.h"
#include "lib/report/drift_text.h"
#include "lib/report/plot.h"
#include "lib/report/theory_text.h"

namespace optatlas {
namespace {

std::string SourceText(const v1::TraceFacts& trace) {
  std::vector<std::string> sources;
  for (const std::string& source : trace.settings().source_columns()) {
    const std::pair<std::string, std::string> sides =
        absl::StrSplit(source, absl::MaxSplits(" = ", 1));
    sources.push_back(sides.first == sides.second ? sides.first : source);
  }
  if (sources.empty()) sources.assign(trace.columns().begin(), trace.columns().end());
  return Paragraph(
      absl::StrCat("From ", Count(trace.points()), trace.points() == 1 ? " point" : " points",
                   ", using ", absl::StrJoin(sources, ", "), "."),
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
