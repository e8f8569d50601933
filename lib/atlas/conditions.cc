#include "lib/atlas/conditions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace optatlas {
namespace {

// clang-format off
enum Condition : int {
  kScLow, kStarLow, kPlLow, kRsiLow, kEbLow, kQgLow,
  kScUp,  kStarUp,  kPlUp,  kRsiUp,  kEbUp,  kQgUp,
  kNothing,
};
constexpr std::array<const char*, kNothing> kNames = {
    "SC-", "*SC-", "PL-", "RSI-", "EB-", "QG-",
    "SC+", "*SC+", "PL+", "RSI+", "EB+", "QG+"};
// clang-format on

bool IsLower(Condition condition) { return condition < kScUp; }

// Constants within these limits can be squared and divided without overflow.
constexpr double kLeastConstant = 1e-100;
constexpr double kGreatestConstant = 1e100;
// Smaller improvements are rounding, and would only lengthen a proof.
constexpr double kTolerance = 1e-12;

double Same(double a, double) { return a; }
double Midpoint(double a, double b) { return (a + b) / 2; }
double GeometricMean(double a, double b) { return std::sqrt(a) * std::sqrt(b); }
double SquareOver(double a, double b) { return a * (a / b); }

// first(a) and second(b) give result(constant(a, b)). Convexity is SC-(0), and star-convexity
// *SC-(0).
struct Edge {
  Condition first;
  Condition second;
  Condition result;
  double (*constant)(double a, double b) = Same;
};

constexpr Edge kEdges[] = {
    // Section C.
    {kScLow, kNothing, kStarLow},
    {kStarLow, kNothing, kPlLow},
    {kStarLow, kNothing, kRsiLow},
    {kPlLow, kNothing, kQgLow},
    {kRsiLow, kNothing, kQgLow},
    {kRsiLow, kNothing, kEbLow},
    {kStarLow, kQgLow, kRsiLow, Midpoint},
    {kPlLow, kQgLow, kEbLow, GeometricMean},
    {kEbLow, kQgUp, kPlLow, SquareOver},
    // Section D.
    {kScUp, kNothing, kPlUp},
    {kPlUp, kNothing, kStarUp},
    {kStarUp, kNothing, kQgUp},
    {kPlUp, kQgUp, kEbUp, GeometricMean},
    {kEbUp, kNothing, kRsiUp},
    {kStarUp, kQgUp, kRsiUp, Midpoint},
    {kRsiUp, kNothing, kQgUp},
    {kRsiUp, kNothing, kStarUp, [](double l, double) { return 2 * l; }},
    {kStarUp, kScLow, kEbUp},
    {kQgUp, kScLow, kEbUp, [](double l, double mu) { return l + GeometricMean(l, l - mu); }},
    {kEbUp, kQgLow, kPlUp, SquareOver},
};

// Section E. The gain is 1 - rate, which keeps its precision when q = mu / L is tiny.
struct LinearResult {
  Condition lower;
  Condition upper;
  bool needs_star_convexity;
  const char* measure;
  double (*step_times_l)(double q);
  double (*gain)(double q);
  const char* formulas;
};

constexpr char kDistance[] = "squared distance";
double One(double) { return 1; }
double Identity(double q) { return q; }

// Of two that tie, the earlier is chosen: the continuous conditions come first.
constexpr LinearResult kLinearResults[] = {
    {kStarLow, kPlUp, false, kDistance, One, Identity, "step 1/L and rate 1 - mu/L"},
    {kRsiLow, kPlUp, true, kDistance, [](double) { return 0.5; }, [](double q) { return q / 2; },
     "step 1/(2L) and rate 1 - mu/(2L)"},
    {kRsiLow, kEbUp, false, kDistance, Identity, [](double q) { return q * q; },
     "step mu/L^2 and rate 1 - (mu/L)^2"},
    {kPlLow, kScUp, false, "gap", One, Identity, "step 1/L and rate 1 - mu/L"},
    {kScLow, kQgUp, false, kDistance, One, [](double q) { return q * (2 - q); },
     "step 1/L and rate (1 - mu/L)^2"},
    {kScLow, kScUp, false, kDistance, [](double q) { return 2 / (1 + q); },
     [](double q) { return 4 * q / ((1 + q) * (1 + q)); },
     "step 2/(L + mu) and rate ((L - mu)/(L + mu))^2"},
};

// Section E, for star-convex functions. Both figures are in units of L.
struct SublinearResult {
  Condition upper;
  const char* measure;
  double step_times_l;
  double coefficient;
  const char* formulas;
};

constexpr SublinearResult kSublinearResults[] = {
    {kPlUp, "best gap", 0.5, 2, "step 1/(2L) and a best gap of 2 L R^2 / k"},
    {kScUp, "gap", 1, 0.5, "step 1/L and a gap of L R^2 / (2k)"},
};

// The best constant of each condition, with how it was reached.
class Proofs {
 public:
  Proofs() { best_.fill(-1); }

  bool Has(Condition condition) const { return best_[condition] >= 0; }
  double Value(Condition condition) const { return facts_[best_[condition]].value; }

  // Keeps the fact if it is stronger than what is known.
  bool Offer(Condition condition, double value, const std::vector<Condition>& premises = {}) {
    if (!std::isfinite(value)) return false;
    // A lower constant of 0 says something only for the two kinds of convexity.
    if (value <= 0 && condition != kScLow && condition != kStarLow) return false;
    if (Has(condition) && (IsLower(condition) ? value <= Value(condition) * (1 + kTolerance)
                                              : value >= Value(condition) * (1 - kTolerance))) {
      return false;
    }
    facts_.push_back({condition, value, FactsOf(premises)});
    best_[condition] = static_cast<int>(facts_.size()) - 1;
    return true;
  }

  // With every mu at most every L, no cycle of edges can strengthen a constant for ever.
  void Close() {
    for (bool changed = true; changed;) {
      changed = false;
      for (const Edge& edge : kEdges) {
        if (!Has(edge.first)) continue;
        if (edge.second == kNothing) {
          changed |= Offer(edge.result, edge.constant(Value(edge.first), 0), {edge.first});
        } else if (Has(edge.second)) {
          changed |= Offer(edge.result, edge.constant(Value(edge.first), Value(edge.second)),
                           {edge.first, edge.second});
        }
      }
    }
  }

  // Writes the chain from the given facts to `conclusion`, and whether it is fragile.
  void Explain(const std::vector<Condition>& premises, absl::string_view conclusion,
               v1::Guarantee& guarantee) const {
    const std::vector<int> last = FactsOf(premises);
    std::vector<bool> used(facts_.size());
    for (const int fact : last) used[fact] = true;
    for (size_t i = facts_.size(); i-- > 0;) {
      if (!used[i]) continue;
      for (const int premise : facts_[i].premises) used[premise] = true;
    }
    for (size_t i = 0; i < facts_.size(); ++i) {
      if (!used[i]) continue;
      const Fact& fact = facts_[i];
      if (!fact.premises.empty()) {
        guarantee.add_chain(Sentence(fact.premises, Name(fact)));
      } else if (fact.value > 0 && (fact.condition == kScLow || fact.condition == kScUp)) {
        guarantee.set_fragile(true);
      }
    }
    guarantee.add_chain(Sentence(last, conclusion));
  }

 private:
  struct Fact {
    Condition condition;
    double value;
    std::vector<int> premises;  // Earlier facts. Empty for one that was given.
  };

  static std::string Name(const Fact& fact) {
    if (fact.value == 0) return fact.condition == kScLow ? "convexity" : "star-convexity";
    return absl::StrCat(kNames[fact.condition], "(", Number(fact.value), ")");
  }

  std::string Sentence(const std::vector<int>& premises, absl::string_view conclusion) const {
    const auto name = [&](std::string* out, int fact) { *out += Name(facts_[fact]); };
    return absl::StrCat(absl::StrJoin(premises, " and ", name),
                        premises.size() == 1 ? " gives " : " give ", conclusion);
  }

  std::vector<int> FactsOf(const std::vector<Condition>& conditions) const {
    std::vector<int> facts;
    facts.reserve(conditions.size());
    for (const Condition condition : conditions) facts.push_back(best_[condition]);
    return facts;
  }

  std::vector<Fact> facts_;
  std::array<int, kNothing> best_{};
};

absl::StatusOr<Proofs> Given(const v1::RateQuery& query) {
  Proofs proofs;
  double greatest_mu = 0, least_l = kGreatestConstant;
  for (const v1::Constant& known : query.known()) {
    const auto* name = std::find_if(kNames.begin(), kNames.end(), [&](const char* candidate) {
      return absl::EqualsIgnoreCase(candidate, known.condition());
    });
    if (name == kNames.end()) {
      return absl::InvalidArgumentError(absl::StrCat("no condition is called '", known.condition(),
                                                     "'; choose from ",
                                                     absl::StrJoin(kNames, " ")));
    }
    if (!(known.value() >= kLeastConstant && known.value() <= kGreatestConstant)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the constant of ", *name, " must be positive, from 1e-100 to 1e100"));
    }
    const auto condition = static_cast<Condition>(name - kNames.begin());
    if (IsLower(condition)) {
      greatest_mu = std::max(greatest_mu, known.value());
    } else {
      least_l = std::min(least_l, known.value());
    }
    proofs.Offer(condition, known.value());
  }
  if (greatest_mu > least_l) {
    return absl::InvalidArgumentError(
        absl::StrCat("no function has mu = ", Number(greatest_mu), " above L = ", Number(least_l)));
  }
  if (query.assume() == v1::SHAPE_CONVEX) proofs.Offer(kScLow, 0);
  if (query.assume() == v1::SHAPE_STAR_CONVEX) proofs.Offer(kStarLow, 0);
  return proofs;
}

std::optional<v1::Guarantee> BestLinear(const Proofs& proofs) {
  const LinearResult* best = nullptr;
  double best_q = 0, best_gain = 0;
  for (const LinearResult& result : kLinearResults) {
    if (!proofs.Has(result.lower) || !proofs.Has(result.upper)) continue;
    if (result.needs_star_convexity && !proofs.Has(kStarLow)) continue;
    const double q = std::min(proofs.Value(result.lower) / proofs.Value(result.upper), 1.0);
    if (result.gain(q) > best_gain * (1 + kTolerance)) {
      best = &result;
      best_q = q;
      best_gain = result.gain(q);
    }
  }
  if (best == nullptr) return std::nullopt;
  v1::Guarantee guarantee;
  guarantee.set_step_size(best->step_times_l(best_q) / proofs.Value(best->upper));
  guarantee.set_rate(1 - best_gain);
  guarantee.set_measure(best->measure);
  std::vector<Condition> premises = {best->lower, best->upper};
  if (best->needs_star_convexity) premises.insert(premises.begin(), kStarLow);
  proofs.Explain(premises, best->formulas, guarantee);
  return guarantee;
}

std::optional<v1::Guarantee> BestSublinear(const Proofs& proofs) {
  std::optional<v1::Guarantee> best;
  for (const SublinearResult& result : kSublinearResults) {
    if (!proofs.Has(kStarLow) || !proofs.Has(result.upper)) continue;
    const double l = proofs.Value(result.upper);
    if (best && best->coefficient() <= result.coefficient * l) continue;
    best = v1::Guarantee();
    best->set_step_size(result.step_times_l / l);
    best->set_coefficient(result.coefficient * l);
    best->set_measure(result.measure);
    proofs.Explain({kStarLow, result.upper}, result.formulas, *best);
  }
  return best;
}

std::string WhyNoLinearRate(const Proofs& closed) {
  if (!closed.Has(kQgUp)) return "a rate needs an upper condition";
  if (!closed.Has(kQgLow)) return "a linear rate needs a lower condition";
  for (const Condition shape : {kStarLow, kScLow}) {
    Proofs wider = closed;
    wider.Offer(shape, 0);
    wider.Close();
    if (BestLinear(wider)) {
      return absl::StrCat("these conditions give a linear rate only if the function is also ",
                          shape == kScLow ? "convex" : "star-convex");
    }
  }
  return "the rate is too close to 1 to compute";
}

}  // namespace

absl::StatusOr<v1::Rates> DeriveRates(const v1::RateQuery& query) {
  ASSIGN_OR_RETURN(Proofs proofs, Given(query));
  proofs.Close();
  v1::Rates rates;
  for (int i = 0; i < kNothing; ++i) {
    const auto condition = static_cast<Condition>(i);
    if (!proofs.Has(condition)) continue;
    v1::Constant& constant = *rates.add_constants();
    constant.set_condition(kNames[condition]);
    constant.set_value(proofs.Value(condition));
  }
  if (std::optional<v1::Guarantee> linear = BestLinear(proofs)) {
    rates.set_rate(linear->rate());
    rates.set_step_size(linear->step_size());
    *rates.mutable_linear() = *std::move(linear);
  } else {
    rates.set_reason(WhyNoLinearRate(proofs));
  }
  if (std::optional<v1::Guarantee> sublinear = BestSublinear(proofs)) {
    *rates.mutable_sublinear() = *std::move(sublinear);
  }
  return rates;
}

}  // namespace optatlas
