#include "lib/report/drift_text.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

// The JSON report has the rest.
constexpr int kShownChanges = 5;

// A paragraph with a dash in front.
std::string Item(absl::string_view text) {
  return text.empty() ? "" : Paragraph(text, 4).replace(2, 1, "-");
}

std::string EventsText(const v1::Report& report) {
  if (report.events().empty()) return "";
  const auto total = static_cast<int64_t>(report.events().rbegin()->id());
  std::string text = total > report.events_size() ? absl::StrCat("Events (", report.events_size(),
                                                                 " of ", Count(total), ")\n")
                                                  : "Events\n";
  for (const v1::Event& event : report.events()) {
    text += Item(absl::StrCat(Words(v1::Severity_Name(event.severity())), ": ", event.text()));
  }
  if (report.has_rollback()) {
    std::string advice = report.rollback().text() + ".";
    advice[0] = absl::ascii_toupper(advice[0]);
    text += Paragraph(advice);
  }
  return text;
}

std::string ChangesText(const v1::Report& report) {
  if (report.changes().empty()) return "";
  const int first = std::max(report.changes_size() - kShownChanges, 0);
  std::string text =
      first > 0 ? "Latest planned changes and resumes\n" : "Planned changes and resumes\n";
  for (int i = first; i < report.changes_size(); ++i) {
    text += Item(report.changes(i).text());
  }
  return text;
}

}  // namespace

std::string DriftText(const v1::Report& report) {
  const std::string events = EventsText(report);
  const std::string changes = ChangesText(report);
  return absl::StrCat(events, events.empty() || changes.empty() ? "" : "\n", changes);
}

}  // namespace optatlas
