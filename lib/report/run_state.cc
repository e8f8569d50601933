#include "lib/report/run_state.h"

#include <cstring>
#include <utility>

#include "lib/trace/settings.h"

namespace optatlas {
namespace {

// These hold until they are logged again.
constexpr ColumnSet kLastingColumns = Bit(v1::COLUMN_LR) | Bit(v1::COLUMN_BATCH_SIZE);

// With n micro-batch gradients of mean squared norm l, whose average has squared norm g, the
// per-example variance is B (l - g) / (n - 1) for a batch of B (McCandlish et al., 2018, A.1).
void DeriveGradVariance(Point& point) {
  const double micro_batches = point.Get(v1::COLUMN_MICRO_BATCHES, 0);
  if (!(micro_batches > 1)) return;
  const double norm = point.Get(v1::COLUMN_GRAD_NORM);
  const double variance = point.Get(v1::COLUMN_BATCH_SIZE) *
                          (point.Get(v1::COLUMN_MICRO_GRAD_SQUARE) - norm * norm) /
                          (micro_batches - 1);
  if (Usable(variance)) point.Set(v1::COLUMN_GRAD_VARIANCE, std::max(variance, 0.0));
}

}  // namespace

void RunState::Add(const Point& point) {
  Core& core = *core_;
  if (!point.Has(v1::COLUMN_LOSS)) {
    AddWithoutLoss(point);
  } else if (last() != nullptr && point.step == core.open.step && !core.new_attempt) {
    core.open.Update(point);
  } else {
    if (last() != nullptr) {
      CloseOpenPoint();
      if (point.step < core.open.step || core.new_attempt) {
        core.monitor.Resume(point.step, core.snapshot);
        core.snapshot.Rewind(point.step);
      }
    }
    core.new_attempt = false;
    core.open.Keep(kLastingColumns);
    core.open.step = point.step;
    if (core.early.columns() != 0 && core.early.step <= point.step) {
      const bool same_step = core.early.step == point.step;
      core.open.Update(core.early,
                       same_step ? kAllColumns : kLastingColumns | Bit(v1::COLUMN_SKIPPED));
      core.early.Keep(0);
    }
    core.open.Update(point);
  }
  DeriveGradVariance(core.open);
  if ((point.columns() & kEvaluationColumns) != 0) core.snapshot.AddEvaluation(point);
}

void RunState::AddWithoutLoss(const Point& point) {
  Core& core = *core_;
  if (last() != nullptr && point.step == core.open.step) {
    core.open.Update(point);
  } else if ((point.columns() & ~kEvaluationColumns) != 0) {
    if (core.early.step != point.step) core.early.Keep(kLastingColumns);
    core.early.step = point.step;
    core.early.Update(point);
  }
}

void RunState::CloseOpenPoint() {
  core_->monitor.Observe(core_->open);
  core_->snapshot.Append(core_->open);
}

void RunState::AddRanks(int64_t step, std::span<const RankLoss> losses) {
  core_->monitor.ObserveRanks(step, losses);
}

void RunState::Add(const v1::Mark& mark) {
  if (mark.has_move_applied()) core_->monitor.NoteMove(mark.step());
  if (marks_.size() == kMaxMarks) {
    // Checkpoints far outnumber moves, and the rollback budget counts the moves.
    const auto oldest = std::find_if(marks_.begin(), marks_.end() - kMaxMarks / 2,
                                     [](const v1::Mark& m) { return !m.has_move_applied(); });
    marks_.erase(oldest == marks_.end() - kMaxMarks / 2 ? marks_.begin() : oldest);
  }
  marks_.push_back(mark);
}

void RunState::Update(const v1::RunSettings& settings) { UpdateSettings(settings_, settings); }

Monitor RunState::CurrentMonitor() const {
  Monitor monitor = core_->monitor;
  if (last() != nullptr) monitor.Observe(core_->open);
  return monitor;
}

RunView RunState::View() const {
  auto snapshot = std::make_shared<Snapshot>(core_->snapshot);
  if (last() != nullptr) snapshot->Append(core_->open);
  return {
      .snapshot = std::move(snapshot), .settings = settings_, .marks = marks_, .drift = Drift()};
}

absl::string_view RunState::Bytes() const {
  return {reinterpret_cast<const char*>(core_.get()), sizeof(Core)};
}

absl::Status RunState::Restore(absl::string_view bytes, const v1::RunSettings& settings,
                               std::vector<v1::Mark> marks) {
  if (bytes.size() != sizeof(Core)) return absl::DataLossError("the saved state has another size");
  std::memcpy(core_.get(), bytes.data(), sizeof(Core));
  settings_ = settings;
  marks_ = std::move(marks);
  return absl::OkStatus();
}

}  // namespace optatlas
