#include "lib/advise/portfolio.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/advise/portfolio_sweep.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/forecast/plan.h"

namespace optatlas {
namespace {

// The moves of one run that may be funded, best first.
using Offers = std::vector<v1::Allocation*>;

absl::Status Validate(const v1::PortfolioOptions& options) {
  if (!(options.budget() >= 0 && Usable(options.budget()))) {
    return absl::InvalidArgumentError("the budget must be a finite number, and not negative");
  }
  if (options.has_length() && !(options.length() > 0 && Usable(options.length()))) {
    return absl::InvalidArgumentError("the length must be a positive number");
  }
  if (!(options.stop_below() >= 0 && Usable(options.stop_below()))) {
    return absl::InvalidArgumentError("stop_below must be a finite number, and not negative");
  }
  return absl::OkStatus();
}

bool OneGroup(std::span<const v1::Contender> contenders) {
  return std::ranges::all_of(
      contenders, [&](const v1::Contender& one) { return one.group() == contenders[0].group(); });
}

// Funds at most one offer of each run, for the most gain within `budget`: a multiple-choice
// knapsack. Choices whose costs lie in one cell of the budget are represented by the best of them.
// Their exact costs are kept, so the budget always holds.
void Fund(const std::vector<Offers>& runs, double budget) {
  constexpr size_t kCells = 2048;
  struct Choice {
    double gain = -1;  // Negative while the cell is empty.
    double cost = 0;
  };
  struct Origin {
    uint16_t cell = 0;
    int16_t offer = -1;
  };
  std::vector<Choice> best(kCells + 1);
  best[0].gain = 0;
  std::vector<std::vector<Origin>> origins;
  for (const Offers& offers : runs) {
    const std::vector<Choice> before = best;
    std::vector<Origin>& origin = origins.emplace_back(kCells + 1);
    for (size_t offer = 0; offer < offers.size(); ++offer) {
      const Choice extra = {offers[offer]->move().gain().value(), offers[offer]->move().cost()};
      for (size_t cell = 0; cell <= kCells; ++cell) {
        const Choice choice = {before[cell].gain + extra.gain, before[cell].cost + extra.cost};
        if (before[cell].gain < 0 || !(choice.cost > 0 && choice.cost <= budget)) continue;
        const auto to = static_cast<size_t>(choice.cost / budget * kCells);
        if (choice.gain <= best[to].gain) continue;
        best[to] = choice;
        origin[to] = {static_cast<uint16_t>(cell), static_cast<int16_t>(offer)};
      }
    }
  }
  size_t cell = std::ranges::max_element(best, {}, &Choice::gain) - best.begin();
  for (size_t run = runs.size(); run-- > 0;) {
    const Origin origin = origins[run][cell];
    if (origin.offer < 0) continue;
    runs[run][origin.offer]->set_funded(true);
    cell = origin.cell;
  }
}

// Lists the moves of the runs that go on, and returns those that are not vetoed.
absl::StatusOr<std::vector<Offers>> ListMoves(std::span<const v1::Contender> contenders,
                                              const v1::PortfolioOptions& options,
                                              v1::Portfolio& portfolio) {
  std::set<size_t> done;
  for (const v1::SweepEntry& entry : portfolio.sweep().runs()) {
    if (entry.decision() != v1::DECISION_CONTINUE) done.insert(entry.index());
  }
  std::vector<Offers> runs;
  const v1::Contender* first = nullptr;
  bool alike = true;
  for (size_t i = 0; i < contenders.size(); ++i) {
    const v1::Contender& one = contenders[i];
    if (done.contains(i) || one.ended()) continue;
    if (!one.rollback().empty()) {
      portfolio.add_notes(absl::StrCat(one.name(), " is not recovering: ", one.rollback(), "."));
    }
    Offers offers;
    for (const v1::RankedMove& move : one.moves()) {
      v1::Allocation& allocation = *portfolio.add_allocations();
      allocation.set_run(one.name());
      *allocation.mutable_move() = move;
      if (move.has_veto()) {
        allocation.set_reason("vetoed: " + move.veto().reason());
      } else {
        offers.push_back(&allocation);
      }
    }
    if (offers.empty()) continue;
    runs.push_back(std::move(offers));
    if (first == nullptr) first = &one;
    alike &= one.cost_unit() == first->cost_unit() && one.score() == first->score();
    if (!alike && options.has_budget()) {
      return absl::InvalidArgumentError(
          absl::StrCat(first->name(), " and ", one.name(),
                       " count costs or gains in different units, so they cannot share a budget; "
                       "give both one cost unit and one score"));
    }
  }
  if (first != nullptr && alike) portfolio.set_cost_unit(first->cost_unit());
  return runs;
}

void Allocate(const std::vector<Offers>& runs, const v1::PortfolioOptions& options,
              v1::Portfolio& portfolio) {
  if (options.has_budget()) Fund(runs, options.budget());
  double cost = 0;
  double gain = 0;
  for (const Offers& offers : runs) {
    if (!options.has_budget()) offers.front()->set_funded(true);
    const bool served = std::ranges::any_of(offers, &v1::Allocation::funded);
    for (v1::Allocation* offer : offers) {
      if (offer->funded()) {
        cost += offer->move().cost();
        gain += offer->move().gain().value();
      } else {
        offer->set_reason(served ? "another move of this run is funded"
                          : offer->move().cost() > options.budget()
                              ? "it costs more than the budget"
                              : "the budget gains more elsewhere");
      }
    }
  }
  if (portfolio.cost_unit() != v1::COST_UNSPECIFIED) {
    portfolio.set_cost(cost);
    portfolio.set_gain(gain);
  }
  const auto rank = [](const v1::Allocation* one) {
    return std::tuple(!one->funded(), one->move().has_veto(), -one->move().roi().value());
  };
  auto& allocations = *portfolio.mutable_allocations();
  std::stable_sort(allocations.pointer_begin(), allocations.pointer_end(),
                   [&](const auto* a, const auto* b) { return rank(a) < rank(b); });
}

std::string SweepSummary(const v1::Sweep& sweep) {
  const auto count = [&](v1::Decision decision) {
    return std::ranges::count(sweep.runs(), decision, &v1::SweepEntry::decision);
  };
  const auto stops = count(v1::DECISION_STOP);
  const auto running = stops + count(v1::DECISION_CONTINUE);
  const v1::SweepEntry& best = sweep.runs(0);
  std::string text = stops == 0 && running > 0 ? "Stop no run yet. " : "";
  if (stops > 0) {
    text =
        absl::StrCat("Stop ", Count(stops), " of ", Count(running), " running, which saves ",
                     Count(WholeSteps(sweep.saved())), " ", Words(v1::CostUnit_Name(sweep.axis())),
                     " and loses the winner with chance ", ChanceText(sweep.chance_lost()), ". ");
  }
  if (!best.has_final()) return text + "There are too few values to name a leader.";
  if (running == 0 && best.decision() == v1::DECISION_FINISHED) {
    return absl::StrCat(best.run(), " won, with ", ColumnName(sweep.column()), " ",
                        Number(best.final().value()), ".");
  }
  return absl::StrCat(text, "The likeliest winner is ", best.run(), " (",
                      ChanceText(best.chance_of_winning()), ").");
}

std::string Summary(const v1::Portfolio& portfolio, bool any_offer) {
  std::string text = portfolio.has_sweep() ? SweepSummary(portfolio.sweep()) : "";
  const auto funded = std::ranges::count_if(portfolio.allocations(), &v1::Allocation::funded);
  if (funded == 0 && !any_offer) return text.empty() ? "No move is worth its cost." : text;
  if (!text.empty()) text += " ";
  if (funded == 0) return text + "No move fits the budget.";
  return absl::StrCat(text, "Fund ", Count(funded), funded == 1 ? " move." : " moves.");
}

}  // namespace

std::string ChanceText(double chance) {
  return chance < 0.001 ? "under 0.1%" : chance > 0.99 && chance < 1 ? "over 99%" : Percent(chance);
}

absl::StatusOr<v1::Portfolio> PlanPortfolio(std::span<const v1::Contender> contenders,
                                            const v1::PortfolioOptions& options) {
  RETURN_IF_ERROR(Validate(options));
  if (contenders.empty()) return absl::InvalidArgumentError("a portfolio needs at least one run");
  v1::Portfolio portfolio;
  if (!options.independent() && !OneGroup(contenders)) {
    portfolio.add_notes("The runs are of different groups, so they are not compared as a sweep.");
  } else if (!options.independent() && contenders.size() > 1) {
    RETURN_IF_ERROR(JudgeSweep(contenders, options, portfolio));
  }
  ASSIGN_OR_RETURN(const std::vector<Offers> runs, ListMoves(contenders, options, portfolio));
  Allocate(runs, options, portfolio);
  portfolio.set_summary(Summary(portfolio, !runs.empty()));
  return portfolio;
}

}  // namespace optatlas
