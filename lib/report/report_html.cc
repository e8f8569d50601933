#include "lib/report/report_html.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "lib/base/json.h"
#include "lib/report/page/assets.h"
#include "lib/report/report_text.h"

namespace optatlas {
namespace {

// The policy lets no script run but this one, and no request leave the page's own server.
constexpr char kHtml[] = R"html(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-$0';
  style-src 'unsafe-inline'; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>optatlas</title>
<link rel="icon" href="data:,">
<style>$1</style>
</head>
<body>
<main><noscript>This page is drawn by JavaScript.</noscript></main>
<script id="data" type="application/json">$2</script>
<script>$3</script>
</body>
</html>
)html";

}  // namespace

v1::RunPage MakeRunPage(v1::Report report, v1::Curve curve) {
  v1::RunPage page;
  report.mutable_trace()->clear_curve();
  page.set_text(ReportText(report));
  report.mutable_trace()->mutable_curve()->Swap(&curve);
  report.mutable_trace()->mutable_settings()->clear_schedule();
  page.mutable_report()->Swap(&report);
  return page;
}

std::string PageHtml(const v1::Page& page) {
  // With no "<" in it, nothing in the data can end its element.
  const std::string data =
      absl::StrReplaceAll(ToJson(page, JsonLayout::kOneLine), {{"<", "\\u003c"}});
  return absl::Substitute(kHtml, absl::Base64Escape(page::kScriptDigest), page::kStyle, data,
                          page::kScript);
}

}  // namespace optatlas
