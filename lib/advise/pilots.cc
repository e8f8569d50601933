#include "lib/advise/pilots.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"
#include "lib/forecast/observations.h"
#include "lib/stats/summary.h"

namespace optatlas {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

// A pilot is read in three parts, each of which the model follows in four legs.
constexpr size_t kParts = 3, kLegsPerPart = 4, kLegs = kParts * kLegsPerPart;
constexpr int kOwn = kUnknowns - kShared;
constexpr double kFewestPoints = 6;
// Two runs on different batches drift apart by this share of their noise, for longer than a part.
constexpr double kWander = 0.25;

// A run's points after a branch, placed by the steps at the parent's batch size.
struct Branch {
  std::span<const Block> blocks;
  double origin = 0;
  double pace = 1;

  double Elapsed(const Block& block) const { return (block.step - origin) * pace; }
  double length() const { return Elapsed(blocks.back()); }
  std::span<const Block> Part(size_t part, double whole) const {
    const auto until = [&](size_t parts) {
      return std::partition_point(blocks.begin(), blocks.end(), [&](const Block& block) {
        return Elapsed(block) <= whole * static_cast<double>(parts) / kParts * (1 + 1e-9);
      });
    };
    return {until(part), until(part + 1)};
  }
};

struct Reading {
  size_t part = 0;
  double contrast = 0;  // The pilot's log gap minus the control's.
  double error = 0;
};

struct Trial {
  std::string move;
  Route with, without;
  std::vector<Reading> readings;
};

int64_t BranchStep(const Situation& situation, const RunView& pilot) {
  const int64_t declared = pilot.settings.pilot().branch_step();
  const int64_t first = pilot.snapshot->blocks().front().first_step;
  if (declared > 0) return std::min(declared, situation.plan.now);
  // A file that counts its steps from the start again continues from the parent's end.
  return first > situation.plan.now / 2 ? std::min(first - 1, situation.plan.now)
                                        : situation.plan.now;
}

Branch BranchOf(const Situation& situation, const RunView& pilot, double batch_factor) {
  Branch branch{.blocks = pilot.snapshot->blocks()};
  const int64_t step = BranchStep(situation, pilot);
  if (branch.blocks.back().first_step > step && pilot.settings.pilot().branch_step() > 0) {
    branch.blocks = Between(branch.blocks, step + 1);  // Its log may repeat the parent's.
  }
  const double stride =
      static_cast<double>(branch.blocks.back().last_step - branch.blocks.front().first_step) /
      std::max(TotalRows(branch.blocks) - 1, 1.0);
  branch.origin = static_cast<double>(branch.blocks.front().first_step) - stride;
  const double logged = branch.blocks.back().max_batch / situation.model.traits().batch;
  branch.pace = logged > 0 ? std::clamp(logged, 1e-6, 1e6) : batch_factor;
  return branch;
}

// The variance of the mean of `part`, or of its difference from `paired` point by point.
double VarianceOfMean(std::span<const Block> part, std::span<const Block> paired = {}) {
  std::vector<double> values, rows;
  for (size_t i = 0; i < part.size(); ++i) {
    values.push_back(part[i].loss - (paired.empty() ? 0 : paired[i].loss));
    rows.push_back(part[i].rows);
  }
  return PointVariance(values, rows) / TotalRows(part);
}

double NoiseNow(const Response& response) { return std::min(response.RunUnder({}).noise_now, 1.0); }

double WithMisfit(const Situation& situation, const Response& response, double variance,
                  double contrast) {
  return std::sqrt(variance + std::pow(situation.calibration.pilot_misfit * contrast, 2) +
                   std::pow(kWander * NoiseNow(response), 2) +
                   std::pow(situation.model.least_error() / 10, 2));
}

// Against `control` or, if it is null, against the forecast at `forecast`.
std::optional<Reading> ReadPart(const Situation& situation, const Response& response,
                                std::span<const Block> part, std::span<const Block> control,
                                const Position* forecast) {
  const LossModel& model = situation.model;
  if (part.empty() || (control.empty() && forecast == nullptr)) return std::nullopt;
  // A solver's pilot may pass below the floor that was fitted to its parent.
  const double least = 1e-3 * GapOf(model.fit().LogGap(model.now()).mean);
  const double gap = std::max(Merge(part).loss - model.base(), least);
  double variance = VarianceOfMean(part) / (gap * gap), log_control = 0;
  if (control.empty()) {
    const Gaussian expected = model.fit().LogGap(*forecast);
    log_control = expected.mean;
    variance += std::pow(expected.deviation, 2) + std::pow(model.least_error(), 2);
  } else {
    const double control_gap = std::max(Merge(control).loss - model.base(), least);
    log_control = std::log(control_gap);
    variance += VarianceOfMean(control) / (control_gap * control_gap);
    // On the same batches, most of their noise cancels.
    if (part.size() == control.size()) {
      variance = std::min(variance, VarianceOfMean(part, control) / (gap * control_gap));
    }
  }
  const double contrast = std::log(gap) - log_control;
  const double error = WithMisfit(situation, response, variance, contrast);
  if (!Usable(contrast) || !Usable(error)) return std::nullopt;
  return Reading{.contrast = contrast, .error = error};
}

// The rates of `branch` over `length` steps, or `otherwise` where it logs none.
std::vector<double> RatesOf(const Branch& branch, double length, std::vector<double> otherwise) {
  LrCurve curve;
  for (const Block& block : branch.blocks) {
    if (!std::isnan(block.lr)) curve.Add(branch.Elapsed(block), block.lr);
  }
  for (size_t i = 0; i < kLegs && !curve.steps.empty(); ++i) {
    otherwise[i] = curve.At((static_cast<double>(i) + 0.5) * length / kLegs);
  }
  return otherwise;
}

Trial TrialOf(const Situation& situation, const Response& response, const Move& move,
              const Branch& pilot, const std::optional<Branch>& control, int64_t branch_step) {
  const LossModel& model = situation.model;
  const double length = control ? std::min(pilot.length(), control->length()) : pilot.length();
  Course course{.origin = model.PositionAt(static_cast<double>(branch_step)),
                .leg_steps = length / kLegs,
                .lr = {}};
  for (size_t i = 0; i < kLegs; ++i) {
    course.lr.push_back(situation.plan.curve.At((static_cast<double>(i) + 0.5) * course.leg_steps));
  }
  const bool has_lr = situation.run.snapshot->Has(v1::COLUMN_LR);
  if (control && has_lr) course.lr = RatesOf(*control, length, course.lr);

  Trial trial{
      .move = move.name, .with = {}, .without = response.RouteOf(course, {}), .readings = {}};
  Position forecast = course.origin;
  for (size_t i = 0; i < kLegs; ++i) {
    forecast = model.dynamics().Train(forecast, course.leg_steps, course.lr[i]);
    if (i % kLegsPerPart != kLegsPerPart / 2 - 1) continue;
    const size_t part = i / kLegsPerPart;
    if (auto reading = ReadPart(situation, response, pilot.Part(part, length),
                                control ? control->Part(part, length) : std::span<const Block>(),
                                control ? nullptr : &forecast)) {
      reading->part = part;
      trial.readings.push_back(*reading);
    }
  }

  // Where the move only sets the rate, the pilot's own rates say how far it went.
  Effect effect = move.effect;
  effect.start = 0;
  if (has_lr && !std::isnan(pilot.blocks.back().lr) && (effect.cools || move.repeatable)) {
    course.lr = RatesOf(pilot, length, course.lr);
    effect.cools = false;
    effect.lr_factor = 1;
  }
  trial.with = response.RouteOf(course, {&effect, 1});
  return trial;
}

// A loss that is not finite, or ends at several times its starting gap and is still rising.
bool Diverged(const LossModel& model, const RunView& pilot) {
  if (pilot.snapshot->last() != nullptr && !Usable(pilot.snapshot->last()->loss())) return true;
  const std::span<const Block> blocks = pilot.snapshot->blocks();
  if (blocks.empty()) return false;
  const double late = Merge(LastShare(blocks, 0.1)).loss - model.base();
  const double middle = blocks[blocks.size() / 2].loss - model.base();
  return late > 10 * (model.traits().loss - model.base()) && late > 3 * middle;
}

// What the model expects of each reading minus what it shows, in standard errors.
VectorXd Misses(const Response& response, const Trial& trial, const Unknowns& unknowns) {
  const Response::Run run = response.RunUnder(unknowns);
  const Response::Factors factors = Response::FactorsUnder(trial.with, unknowns);
  VectorXd misses(trial.readings.size());
  for (Eigen::Index r = 0; r < misses.size(); ++r) {
    const Reading& reading = trial.readings[r];
    double expected = 0;
    // Two waypoints straddle the middle of the part.
    for (const size_t leg : {reading.part * kLegsPerPart, reading.part * kLegsPerPart + 2}) {
      expected +=
          response.Shown(run, factors, trial.with.waypoints[leg], trial.without.waypoints[leg]) / 2;
    }
    misses(r) = (expected - reading.contrast) / reading.error;
  }
  return misses;
}

// The posterior of the unknowns, by Gauss-Newton steps and Laplace's approximation.
Beliefs Infer(const Response& response, std::span<const Trial> trials, uint64_t seed) {
  const auto size = static_cast<Eigen::Index>(kShared + kOwn * trials.size());
  const auto index = [](size_t trial, int k) {
    return static_cast<Eigen::Index>(k < kShared ? k : k + kOwn * trial);
  };
  VectorXd centre = VectorXd::Zero(size);
  Eigen::LLT<MatrixXd> precision;
  for (int iteration = 0; iteration < 10; ++iteration) {
    MatrixXd curvature = MatrixXd::Identity(size, size);
    VectorXd gradient = centre;
    for (size_t t = 0; t < trials.size(); ++t) {
      Unknowns unknowns{};
      for (int k = 0; k < kUnknowns; ++k) unknowns[k] = centre(index(t, k));
      const VectorXd misses = Misses(response, trials[t], unknowns);
      MatrixXd slopes = MatrixXd::Zero(misses.size(), size);
      for (int k = 0; k < kUnknowns; ++k) {
        constexpr double kNudge = 0.01;
        Unknowns nudged = unknowns;
        nudged[k] += kNudge;
        slopes.col(index(t, k)) = (Misses(response, trials[t], nudged) - misses) / kNudge;
      }
      // Student's t weights keep one reading that the model cannot explain from leading the rest.
      const VectorXd weights = 5 / (4 + misses.array().square());
      curvature += slopes.transpose() * weights.asDiagonal() * slopes;
      gradient += slopes.transpose() * weights.cwiseProduct(misses);
    }
    precision.compute(curvature);
    const VectorXd step = precision.solve(gradient);
    if (precision.info() != Eigen::Success || !step.allFinite()) return {};
    centre -= step / std::max(step.cwiseAbs().maxCoeff(), 1.0);
    if (step.norm() < 0.05) break;
  }

  MatrixXd draws(size, kDraws);
  for (Eigen::Index i = 0; i < size; ++i) {
    const Draws normal = NormalDraws(seed, "", static_cast<int>(i));
    draws.row(i) = Eigen::Map<const VectorXd>(normal.data(), kDraws);
  }
  draws = precision.matrixU().solve(draws).colwise() + centre;
  const auto row = [&](Eigen::Index i) { return Draws(draws.row(i).begin(), draws.row(i).end()); };
  Beliefs beliefs;
  for (int k = 0; k < kShared; ++k) beliefs.shared.push_back(row(k));
  for (size_t t = 0; t < trials.size(); ++t) {
    for (int k = kShared; k < kUnknowns; ++k) {
      beliefs.moves[trials[t].move].push_back(row(index(t, k)));
    }
  }
  return beliefs;
}

// Why a pilot says nothing about the run as it is now. Empty if it does.
std::string FaultOf(const Situation& situation, const RunView& pilot) {
  if (TotalRows(pilot.snapshot->blocks()) < kFewestPoints) return "it has too few points";
  const int64_t step = BranchStep(situation, pilot);
  const auto& marks = situation.run.marks;
  if (std::any_of(marks.begin(), marks.end(), [&](const v1::Mark& mark) {
        return mark.has_move_applied() && mark.step() >= step;
      })) {
    return "the run has been changed since it branched";
  }
  return step < situation.plan.now / 2 ? "it branched too long ago" : "";
}

std::optional<Branch> ControlFor(const Situation& situation, std::span<const RunView> pilots,
                                 int64_t branch_step) {
  for (const RunView& pilot : pilots) {
    if (pilot.settings.pilot().move() == "no_action" && FaultOf(situation, pilot).empty() &&
        BranchStep(situation, pilot) == branch_step) {
      return BranchOf(situation, pilot, 1);
    }
  }
  if (branch_step >= situation.plan.now) return std::nullopt;
  const auto after = Between(situation.run.snapshot->blocks(), branch_step + 1);
  if (after.size() < 2 * kLegs) return std::nullopt;
  return Branch{.blocks = after, .origin = static_cast<double>(branch_step)};
}

}  // namespace

PilotFindings ReadPilots(const Situation& situation, const Response& response,
                         std::span<const Move> moves, std::span<const RunView> pilots) {
  PilotFindings findings;
  std::vector<Trial> trials;
  for (const Move& move : moves) {
    // The latest pilot of a move stands for it.
    const auto pilot = std::find_if(pilots.rbegin(), pilots.rend(), [&](const RunView& run) {
      return run.settings.pilot().move() == move.name;
    });
    if (pilot == pilots.rend()) continue;
    if (Diverged(situation.model, *pilot)) {
      findings.diverged.push_back(move.name);
    } else if (const std::string fault = FaultOf(situation, *pilot); !fault.empty()) {
      findings.notes.push_back(
          absl::StrCat("The pilot of ", move.name, " is left out: ", fault, "."));
    } else {
      const int64_t step = BranchStep(situation, *pilot);
      Trial trial =
          TrialOf(situation, response, move, BranchOf(situation, *pilot, move.effect.batch_factor),
                  ControlFor(situation, pilots, step), step);
      if (!trial.readings.empty()) trials.push_back(std::move(trial));
    }
  }
  if (!trials.empty()) findings.beliefs = Infer(response, trials, situation.options.seed());
  return findings;
}

double PilotError(const Situation& situation, const Response& response, double steps,
                  double contrast) {
  const Traits& traits = situation.model.traits();
  const double scatter =
      situation.report.progress().scatter() / (traits.loss - situation.model.base());
  const double variance = 2 * scatter * scatter / std::max(steps / traits.stride, 1.0);
  return WithMisfit(situation, response, variance, contrast);
}

}  // namespace optatlas
