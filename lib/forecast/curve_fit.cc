#include "lib/forecast/curve_fit.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "lib/stats/line.h"

namespace optatlas {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr int kLevel = 0, kSlope = 1, kFirstLag = 2, kFirstBend = kFirstLag + kLags;
constexpr int kBends = 8;
constexpr int kTerms = kFirstBend + kBends;
using Terms = std::array<double, kTerms>;

constexpr double kShapes[] = {-1, -0.5, -0.25, 0, 0.15, 0.3, 0.45, 0.6, 0.8, 1.1, 1.6, 2.5};
// Neighbouring stretches err together, so their variance is tried at several multiples.
constexpr double kInflations[] = {1, 4, 16, 64};
// The slope wanders by this share of itself as the clock grows by a factor e. This lets the recent
// past lead the forecast without a window to choose.
constexpr double kSlopeWander = 0.6;
// How unequal the lags' weights may be.
constexpr double kLagDeviation = 0.5;

// Student's t with 4 degrees of freedom about the shape of public pretraining curves.
double LogPriorOfShape(double shape) {
  return -2.5 * std::log1p(std::pow((shape - 0.6) / 0.25, 2) / 4);
}

// A bend changes the slope only before its knot, so kSlope is the latest slope.
Terms TermsAt(double s, const PerLag& noise_terms, const CurveFit::Component& component) {
  Terms terms{1, Decline(s, component.shape)};
  std::copy(noise_terms.begin(), noise_terms.end(), terms.begin() + kFirstLag);
  for (size_t k = 0; k < component.bends.size(); ++k) {
    terms[kFirstBend + k] = std::max(terms[kSlope] - component.bends[k], 0.0);
  }
  return terms;
}

struct Solution {
  double log_evidence = 0;
  VectorXd mean;
  Eigen::LLT<MatrixXd> precision;
};

// Solves one shape. Returns its log evidence.
double Solve(std::span<const Observation> observations, std::span<const PerLag> noise_terms,
             const CurvePrior& prior, double longest_clock, double knot_spacing,
             CurveFit::Component& component) {
  const auto rows = static_cast<Eigen::Index>(observations.size());
  const auto size = kTerms + 2 * static_cast<Eigen::Index>(prior.offsets.size());
  MatrixXd design = MatrixXd::Zero(rows, size);
  std::vector<double> descents, log_gaps;
  VectorXd weights(rows);
  for (Eigen::Index i = 0; i < rows; ++i) {
    const Observation& seen = observations[i];
    const Terms terms = TermsAt(seen.position.clock / longest_clock, noise_terms[i], component);
    for (int k = 0; k < kTerms; ++k) design(i, k) = terms[k];
    if (seen.offset >= 0) design.block<1, 2>(i, kTerms + 2 * seen.offset) << 1, terms[kSlope];
    descents.push_back(terms[kSlope]);
    log_gaps.push_back(seen.log_gap);
    weights(i) = 1 / std::sqrt(seen.variance);
  }

  // The terms are centre + root * z, with z standard normal.
  const Line rough = FitLine(descents, log_gaps);
  const double slope = std::fmin(std::abs(rough.slope), 100);
  VectorXd centre = VectorXd::Zero(size);
  centre(kLevel) = log_gaps.back();
  centre.segment(kFirstLag, kLags).setOnes();
  MatrixXd root = MatrixXd::Zero(size, size);
  root(kLevel, kLevel) = 3 + slope;
  root(kSlope, kSlope) = 1 + slope;
  // The symmetric root of own^2 I + common^2 11', for the lags' separate and common errors.
  const double common = -std::expm1(-prior.odds_spread);
  const double own = std::min(kLagDeviation, 1.5 * common);
  root.block(kFirstLag, kFirstLag, kLags, kLags)
      .setConstant((std::sqrt(own * own + kLags * common * common) - own) / kLags);
  root.diagonal().segment(kFirstLag, kLags).array() += own;
  root.diagonal()
      .segment(kFirstBend, kBends)
      .setConstant(kSlopeWander * slope * std::sqrt(knot_spacing));
  for (Eigen::Index k = kTerms; k < size; k += 2) {
    const CurvePrior::Offset& offset = prior.offsets[(k - kTerms) / 2];
    root(k, k) = offset.level;
    root(k + 1, k + 1) = offset.slope * slope;
  }

  const VectorXd residual =
      weights.cwiseProduct(Eigen::Map<VectorXd>(log_gaps.data(), rows) - design * centre);
  const MatrixXd whitened = weights.asDiagonal() * (design * root);
  const MatrixXd gram = whitened.transpose() * whitened;
  const VectorXd pull = whitened.transpose() * residual;
  const MatrixXd identity = MatrixXd::Identity(size, size);

  std::vector<Solution> solutions;
  double best = -HUGE_VAL;
  for (const double inflation : kInflations) {
    Solution& solution = solutions.emplace_back();
    solution.precision.compute(identity + gram / inflation);
    solution.mean = solution.precision.solve(pull / inflation);
    solution.log_evidence =
        -((residual - whitened * solution.mean).squaredNorm() / inflation +
          solution.mean.squaredNorm() + static_cast<double>(rows) * std::log(inflation)) /
            2 -
        solution.precision.matrixLLT().diagonal().array().log().sum();
    best = std::fmax(best, solution.log_evidence);
  }

  double total = 0;
  VectorXd mean = VectorXd::Zero(size);
  MatrixXd square = MatrixXd::Zero(size, size);
  for (const Solution& solution : solutions) {
    const double weight = std::exp(solution.log_evidence - best);
    if (!(weight > 0.01)) continue;
    total += weight;
    mean += weight * solution.mean;
    square +=
        weight * (solution.precision.solve(identity) + solution.mean * solution.mean.transpose());
  }
  if (total == 0) return -HUGE_VAL;
  mean /= total;
  const MatrixXd own_root = root.topRows(kTerms);
  const MatrixXd covariance =
      own_root * (square / total - mean * mean.transpose()) * own_root.transpose();
  const VectorXd terms = centre + root * mean;
  component.mean.assign(terms.data(), terms.data() + kTerms);
  component.covariance.assign(covariance.data(), covariance.data() + covariance.size());
  return best + std::log(total);
}

}  // namespace

double Decline(double s, double shape) {
  const double log = std::log(std::clamp(s, 1e-3, 1e12));
  return std::abs(shape) < 1e-6 ? -log : std::expm1(-shape * log) / shape;
}

PerLag NoiseTerms(const PerLag& noise, double odds) {
  double sum = 0;
  for (const double level : noise) sum += level;
  PerLag terms{};
  if (!(sum > 1e-100)) return terms;
  const double whole = std::log1p(odds * sum / kLags);
  for (size_t j = 0; j < kLags; ++j) terms[j] = whole * noise[j] / sum;
  return terms;
}

CurveFit CurveFit::Known(double clock, Gaussian log_gap, Gaussian slope, double shape) {
  Component component{.shape = shape,
                      .bends = {},
                      .mean = std::vector<double>(kTerms),
                      .covariance = std::vector<double>(size_t{kTerms} * kTerms)};
  component.mean[kLevel] = log_gap.mean;
  component.mean[kSlope] = slope.mean;
  component.covariance[kLevel * kTerms + kLevel] = log_gap.deviation * log_gap.deviation;
  component.covariance[kSlope * kTerms + kSlope] = slope.deviation * slope.deviation;
  CurveFit fit;
  fit.longest_clock_ = clock;
  fit.components_.push_back(std::move(component));
  return fit;
}

CurveFit CurveFit::Of(std::span<const Observation> observations, const CurvePrior& prior) {
  CurveFit fit;
  fit.odds_ = prior.odds;
  double shortest = HUGE_VAL, longest = 0;
  std::vector<PerLag> noise_terms;
  for (const Observation& seen : observations) {
    shortest = std::min(shortest, seen.position.clock);
    longest = std::max(longest, seen.position.clock);
    noise_terms.push_back(NoiseTerms(seen.position.noise, prior.odds));
  }
  fit.longest_clock_ = longest;
  const double knot_spacing = Decline(shortest / longest, 0) / (kBends + 1);

  double best = -HUGE_VAL;
  for (const double shape : kShapes) {
    Component& component = fit.components_.emplace_back();
    component.shape = shape;
    for (int k = 1; k <= kBends; ++k) {
      component.bends.push_back(Decline(std::exp(-k * knot_spacing), shape));
    }
    component.weight = LogPriorOfShape(shape) +
                       Solve(observations, noise_terms, prior, longest, knot_spacing, component);
    best = std::fmax(best, component.weight);
  }
  std::erase_if(fit.components_, [&](const Component& c) { return !(c.weight - best > -6); });
  if (fit.components_.empty()) return Known(longest, {observations.back().log_gap, 1}, {0, 1}, 0);
  double total = 0;
  for (Component& c : fit.components_) total += c.weight = std::exp(c.weight - best);
  for (Component& c : fit.components_) c.weight /= total;
  return fit;
}

// The moments of a linear function of the terms, over all shapes.
template <typename TermsOf>
Gaussian CurveFit::Combine(TermsOf terms_of) const {
  double total = 0, mean = 0, variance = 0;
  for (const Component& component : components_) {
    const Terms terms = terms_of(component);
    double value = 0, own = 0;
    for (int i = 0; i < kTerms; ++i) {
      if (terms[i] == 0) continue;
      value += terms[i] * component.mean[i];
      for (int k = 0; k < kTerms; ++k) {
        own += terms[i] * terms[k] * component.covariance[i * kTerms + k];
      }
    }
    total += component.weight;
    const double shift = value - mean;
    mean += shift * component.weight / total;
    variance += component.weight * (own + shift * (value - mean));
  }
  return {mean, std::sqrt(std::fmax(variance, 0))};
}

Gaussian CurveFit::LogGap(const Position& position) const {
  const PerLag noise_terms = NoiseTerms(position.noise, odds_);
  return Combine(
      [&](const Component& c) { return TermsAt(position.clock / longest_clock_, noise_terms, c); });
}

Gaussian CurveFit::Slope(double clock) const {
  constexpr double kStep = 0.01;
  const double s = clock / longest_clock_;
  return Combine([&](const Component& component) {
    Terms terms = TermsAt(s, {}, component);
    const Terms later = TermsAt(s * std::exp(kStep), {}, component);
    for (int k = 0; k < kTerms; ++k) terms[k] = (terms[k] - later[k]) / kStep;
    return terms;
  });
}

Gaussian CurveFit::NoisePart(const Position& position) const {
  Terms terms{};
  const PerLag noise_terms = NoiseTerms(position.noise, odds_);
  std::copy(noise_terms.begin(), noise_terms.end(), terms.begin() + kFirstLag);
  return Combine([&](const Component&) { return terms; });
}

double CurveFit::shape() const {
  double shape = 0;
  for (const Component& component : components_) shape += component.weight * component.shape;
  return shape;
}

PerLag CurveFit::NoiseWeights() const {
  PerLag weights{};
  for (const Component& c : components_) {
    for (size_t j = 0; j < kLags; ++j) weights[j] += c.weight * c.mean[kFirstLag + j];
  }
  return weights;
}

}  // namespace optatlas
