#include "lib/atlas/modes.h"

#include <Eigen/Core>
#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/atlas/ledger.h"
#include "lib/base/status.h"
#include "lib/stats/random.h"

namespace optatlas {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;

constexpr int kDefaultRank = 5;
constexpr int kStarts = 24;  // A single start often ends in a local minimum.
constexpr int kMaxSweeps = 200;
constexpr double kLeastGain = 1e-9;  // In R^2, for one sweep.
constexpr double kLeastWeight = 0.05;

// X ~ W H'. Both have a column for each mode.
struct Factors {
  MatrixXd w;
  MatrixXd h;
  double r_squared = 0;
};

// One sweep of hierarchical alternating least squares (Cichocki and Phan, 2009): each column of
// `free` in turn takes its best nonnegative value in x ~ free fixed'.
void Improve(const MatrixXd& x, const MatrixXd& fixed, MatrixXd& free) {
  const MatrixXd gram = fixed.transpose().lazyProduct(fixed);
  for (Index k = 0; k < free.cols(); ++k) {
    if (gram(k, k) <= 0) continue;
    const Eigen::VectorXd pull = x.lazyProduct(fixed.col(k)) - free.lazyProduct(gram.col(k));
    free.col(k) = (free.col(k) + pull / gram(k, k)).cwiseMax(0);
  }
}

Factors Factorise(const MatrixXd& x, int rank, Random& random) {
  Factors factors{MatrixXd(x.rows(), rank), MatrixXd(x.cols(), rank)};
  for (MatrixXd* factor : {&factors.w, &factors.h}) {
    std::generate_n(factor->data(), factor->size(), [&] { return random.Uniform() / rank; });
  }
  const MatrixXd transposed = x.transpose();
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    Improve(x, factors.h, factors.w);
    Improve(transposed, factors.w, factors.h);
    const double before = factors.r_squared;
    factors.r_squared =
        1 - (x - factors.w.lazyProduct(factors.h.transpose())).squaredNorm() / x.squaredNorm();
    if (factors.r_squared - before < kLeastGain) break;
  }
  return factors;
}

v1::Mode DescribeMode(const Ledger& ledger, const Factors& factors, Index mode) {
  const Eigen::VectorXd weights = factors.h.col(mode) / factors.h.col(mode).maxCoeff();
  std::vector<int> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return weights[a] > weights[b]; });
  v1::Mode result;
  for (const int axiom : order) {
    if (!(weights[axiom] >= kLeastWeight)) break;
    result.add_axioms(ledger.rows().axioms(axiom).id());
    result.add_weights(weights[axiom]);
  }
  const Eigen::RowVectorXd norms = factors.h.colwise().norm();
  for (int i = 0; i < ledger.rows().variants_size(); ++i) {
    Index strongest = 0;
    if (factors.w.row(i).cwiseProduct(norms).maxCoeff(&strongest) > 0 && strongest == mode) {
      result.add_variants(ledger.rows().variants(i).id());
    }
  }
  return result;
}

}  // namespace

absl::StatusOr<v1::Modes> FindModes(const v1::ModesQuery& query) {
  ASSIGN_OR_RETURN(const Ledger ledger, Ledger::Of(query.layers()));
  const int axioms = ledger.rows().axioms_size();
  const int rank = query.has_rank() ? query.rank() : kDefaultRank;
  if (rank < 1 || rank > axioms) {
    return absl::InvalidArgumentError(
        absl::StrCat("the rank must be from 1 to ", axioms, ", the number of axioms"));
  }
  MatrixXd x(ledger.rows().variants_size(), axioms);
  for (int i = 0; i < x.rows(); ++i) {
    for (int j = 0; j < axioms; ++j) x(i, j) = ledger.needs(i) >> j & 1;
  }
  Random random(1);
  Factors best = Factorise(x, rank, random);
  for (int start = 1; start < kStarts; ++start) {
    Factors factors = Factorise(x, rank, random);
    if (factors.r_squared > best.r_squared) best = std::move(factors);
  }

  std::vector<v1::Mode> found;
  found.reserve(rank);
  for (Index mode = 0; mode < rank; ++mode) found.push_back(DescribeMode(ledger, best, mode));
  std::stable_sort(found.begin(), found.end(), [](const v1::Mode& a, const v1::Mode& b) {
    return a.variants_size() > b.variants_size();
  });
  v1::Modes modes;
  modes.set_r_squared(best.r_squared);
  for (v1::Mode& mode : found) {
    if (!mode.axioms().empty()) *modes.add_modes() = std::move(mode);
  }
  return modes;
}

}  // namespace optatlas
