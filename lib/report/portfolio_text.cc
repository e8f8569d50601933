#include "lib/report/portfolio_text.h"

#include <cmath>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/advise/portfolio.h"
#include "lib/base/text.h"
#include "lib/trace/point.h"

namespace optatlas {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// The JSON form has the rest.
constexpr size_t kShownUnfunded = 10;

std::string EstimateText(const v1::Estimate& estimate, int digits) {
  if (!estimate.has_value()) return "";
  if (estimate.low() == estimate.high()) return Number(estimate.value(), digits);
  return absl::StrCat(Number(estimate.value(), digits), " (", Number(estimate.low(), digits),
                      " to ", Number(estimate.high(), digits), ")");
}

std::string CostText(double cost) {
  return cost < 1000 || cost > 1e15 ? Number(cost) : Count(std::llround(cost));
}

std::string SweepText(const v1::Sweep& sweep) {
  Rows rows = {{"run", "done", "now", "at the end (90%)", "chance to win", "decision"}};
  for (const v1::SweepEntry& entry : sweep.runs()) {
    // The chance is the usual reason to stop, and has its own column.
    const bool explain = !entry.reason().empty() &&
                         (entry.decision() == v1::DECISION_CONTINUE || !entry.has_final());
    rows.push_back({entry.run(), Percent(entry.progress()),
                    entry.has_latest() ? Number(entry.latest()) : "",
                    EstimateText(entry.final(), 4), ChanceText(entry.chance_of_winning()),
                    absl::StrCat(Words(v1::Decision_Name(entry.decision())), explain ? ": " : "",
                                 explain ? entry.reason() : "")});
  }
  return absl::StrCat("\nSweep, for the ", sweep.maximize() ? "highest " : "lowest ",
                      ColumnName(sweep.column()), "\n", Table(rows));
}

std::string MovesText(const v1::Portfolio& portfolio) {
  const std::string cost = portfolio.cost_unit() == v1::COST_UNSPECIFIED
                               ? "cost"
                               : "cost (" + Words(v1::CostUnit_Name(portfolio.cost_unit())) + ")";
  Rows funded = {{"run", "move", "gain (90%)", cost, "what to do"}};
  Rows others;
  std::set<std::string> served;
  int64_t unshown = 0;
  for (const v1::Allocation& allocation : portfolio.allocations()) {
    const v1::RankedMove& move = allocation.move();
    if (allocation.funded()) {
      funded.push_back({allocation.run(), move.move(), EstimateText(move.gain(), 2),
                        CostText(move.cost()), move.action()});
      served.insert(allocation.run());
    } else if (served.contains(allocation.run()) && !move.has_veto()) {
      continue;
    } else if (others.size() < kShownUnfunded) {
      others.push_back({allocation.run(), move.move(), allocation.reason()});
    } else {
      ++unshown;
    }
  }
  std::string text;
  if (funded.size() > 1) {
    if (portfolio.has_cost() && funded.size() > 2) {
      funded.push_back({"in all", "", Number(portfolio.gain(), 2), CostText(portfolio.cost())});
    }
    absl::StrAppend(&text, "\nMoves to fund\n", Table(funded));
  }
  if (!others.empty()) absl::StrAppend(&text, "\nNot funded\n", Table(others));
  if (unshown > 0) absl::StrAppend(&text, "  and ", Count(unshown), " more\n");
  return text;
}

}  // namespace

std::string PortfolioText(const v1::Portfolio& portfolio) {
  std::string text = Paragraph(portfolio.summary(), 0);
  if (portfolio.has_sweep()) text += SweepText(portfolio.sweep());
  text += MovesText(portfolio);
  if (!portfolio.notes().empty()) text += "\n";
  for (const std::string& note : portfolio.notes()) text += Paragraph(note, 0);
  return Printable(text);
}

}  // namespace optatlas
