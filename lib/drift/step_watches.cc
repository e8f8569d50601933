#include "lib/drift/step_watches.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace optatlas::drift {
namespace {

// Rows in which a detector only learns. It also covers the search for an fp16 loss scale, which
// halves the scale from as much as 2^32 and skips a step each time.
constexpr int kLearningRows = 40;

// A norm is high from this many times its usual size, and more if it is widely spread.
constexpr double kNormFactor = 5;
// Rows at a high norm that make a blow-up. Hard batches come alone or in pairs.
constexpr double kNormRows = 4;
// In rows. Long, so that a norm that grows steadily outruns it.
constexpr double kNormWindow = 500;
constexpr int kNormCalmRows = 10;

// Dynamic loss scaling skips about one step in 1,000 or 2,000. Up to this share is routine.
constexpr double kRoutineSkips = 0.005;
// The log likelihood ratio that raises an alarm: chance reaches it once in e^12 excursions.
constexpr double kSkipEvidence = 12;

// A rank is out at this many times the spread of the others, and has left after this many rows.
constexpr double kRankSpreads = 4;
constexpr int kRankRows = 8;

}  // namespace

std::optional<Alarm> NormWatch::Observe(double norm, double unit, const Onset& here) {
  const double size = std::clamp(norm / unit, 1e-150, 1e150);
  ++rows_;
  if (!active_) excess_.Fade(rows_);
  double gain = 1 / kNormWindow;  // What Gain() comes to, without its cost at every row.
  if (rows_ < static_cast<uint64_t>(4 * kNormWindow)) [[unlikely]] {
    if (rows_ == 1) usual_ = size;
    gain = std::min(Gain(kNormWindow, static_cast<double>(rows_)), 0.25);
  }
  const bool quiet = excess_.at_rest() && !active_;
  if (quiet) reference_ = usual_;

  const bool high =
      size > kNormFactor * reference_ && size > kNormFactor * reference_ * std::exp(2 * spread_);
  // 2 (a - b) / (a + b) is log(a / b) near 1, and bounded far from it.
  const double log_ratio = 2 * (size - usual_) / (size + usual_);
  usual_ *= 1 + gain * log_ratio;
  if (!high) spread_ += gain * (std::abs(log_ratio) - spread_);
  if (quiet && !high) [[likely]]
    return std::nullopt;

  if (active_) {
    calm_rows_ = size < kNormFactor / 2 * reference_ ? calm_rows_ + 1 : 0;
    active_ = calm_rows_ < kNormCalmRows;
    return std::nullopt;
  }
  excess_.Add(high && rows_ > kLearningRows ? 1.0 : -1.0, here);
  if (excess_.sum() < std::max(kNormRows, 2 * excess_.record())) return std::nullopt;
  excess_.Abandon();
  active_ = true;
  calm_rows_ = 0;
  return Alarm{excess_.onset(), reference_ * unit, norm};
}

std::optional<Alarm> SkipWatch::Observe(bool skipped, const Onset& here) {
  rows_ += 1;
  if (rows_ <= kLearningRows || (!skipped && usual_share_ == 0)) return std::nullopt;
  const double skip = skipped ? 1 : 0;
  recent_share_ = std::max(recent_share_ + (skip - recent_share_) / 32, 1e-9);
  const double usual = std::clamp(usual_share_, kRoutineSkips, 0.05);
  if (!active_) usual_share_ = std::max(usual_share_ + (skip - usual_share_) / 5000, 1e-9);

  // The log likelihood ratio of ten times the usual share against it, to first order.
  if (evidence_.at_rest()) skips_ = 0;
  skips_ += skip;
  const double increment = skipped ? std::log(10.0) : -9 * usual;
  evidence_.Add(std::min(increment, kSkipEvidence - evidence_.sum()), here);
  if (active_) {
    active_ = !evidence_.at_rest();
    return std::nullopt;
  }
  active_ = evidence_.sum() >= kSkipEvidence - 1e-9;
  if (!active_) return std::nullopt;
  return Alarm{evidence_.onset(), usual_share_, skips_ / evidence_.rows()};
}

std::optional<Alarm> RankWatch::Observe(int64_t step, std::span<const RankLoss> losses) {
  const Onset here = {step, std::min(std::exchange(step_, step), step - 1)};
  if (losses.size() < 2) return std::nullopt;
  const auto others = static_cast<double>(losses.size() - 1);
  double total = 0;
  for (const RankLoss& one : losses) total += one.loss;
  const double mean = total / (others + 1);
  if (!(std::abs(mean) < 1e100)) return std::nullopt;

  // Two ranks are equally far from their mean, so the higher loss is blamed.
  const auto distance = [&](const RankLoss& one) {
    return losses.size() == 2 ? one.loss : std::abs(one.loss - mean);
  };
  const RankLoss& farthest = *std::ranges::max_element(losses, {}, distance);
  const double rest = (total - farthest.loss) / others;
  gap_ = std::abs(farthest.loss - rest);
  double deviations = 0;
  for (const RankLoss& one : losses) {
    if (&one != &farthest) deviations += std::abs(one.loss - rest);
  }
  // Ranks that log an all-reduced loss differ only by rounding.
  const double bar = std::max(kRankSpreads * spread_, 0.01 * std::abs(rest));
  const bool out = rows_ >= kRankRows && gap_ > bar;

  // The rest give the spread if they are enough, so that a rank is caught even if it is out from
  // the start. Otherwise the gap's own past does.
  rows_ += 1;
  if (others >= 3) {
    spread_ += Gain(100, rows_) * (1.5 * deviations / (others - 1) - spread_);
  } else if (!out) {
    spread_ += Gain(1000, rows_) * (gap_ - spread_);
  }

  if (out && strikes_ == 0) {
    suspect_ = farthest.rank;
    onset_ = here;
  }
  strikes_ = std::clamp(strikes_ + (out && farthest.rank == suspect_ ? 1 : -1), 0, 4 * kRankRows);
  if (strikes_ == 0) active_ = false;
  if (active_ || strikes_ < kRankRows) return std::nullopt;
  active_ = true;
  return Alarm{onset_, spread_, gap_};
}

}  // namespace optatlas::drift
