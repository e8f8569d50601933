// The HTML form of a report, and of the list of runs.
#pragma once

#include <string>

#include "optatlas/v1/page.pb.h"

namespace optatlas {

// The most audit records that a page shows.
inline constexpr int kPageAuditRecords = 100;

// `curve` replaces the report's own, which is too coarse for a large chart.
v1::RunPage MakeRunPage(v1::Report report, v1::Curve curve);

// One file that needs no other. Its script draws `page`, or asks the server for one if it is empty.
// Users' text is in it only as JSON, and reaches the document only as text nodes.
std::string PageHtml(const v1::Page& page);

}  // namespace optatlas
