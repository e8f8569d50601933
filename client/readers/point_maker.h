#pragma once

#include <array>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/readers/column_choice.h"
#include "client/readers/step_clock.h"

namespace optatlas {

// Turns records into points. The loss and the step are chosen beforehand. Every other column goes
// to the likeliest name met so far, so that no point depends on what is written after it.
class PointMaker {
 public:
  // `source` and `names` must outlive it.
  PointMaker(const Source& source, Names& names, ColumnChoice choice, const ReadOptions& options);

  // Replaces `point` with that of the source's latest record. It has no columns if there is none.
  absl::Status Make(const Record& record, Point& point);

  // As far as the records so far show them.
  v1::RunSettings Settings() const;

  bool found(v1::Column column) const { return holders_[column].name != 0; }

 private:
  // Copying a std::optional stalls the processor, for a quarter of the time that a record takes.
  static constexpr int64_t kNoStep = -1;

  enum class Use : uint8_t {
    kNone,
    kStep,
    kOtherStep,
    kEpoch,
    kLossTerm,
    kEvalTerm,
    kColumn,
    kPlannedSteps,
    kStepsAveraged,
    kOtherRun,
  };
  struct Slot {
    Use use = Use::kNone;
    bool objective = false;
    v1::Column column = v1::COLUMN_UNSPECIFIED;
    int rank = 0;
    int term = 0;
    absl::Status first_text;  // An error, should the column turn out to hold numbers too.
  };
  struct Holder {
    int name = 0;
    int rank = 0;
  };
  // The terms of one step, which may come in separate records.
  struct Sum {
    int64_t step = -1;
    std::vector<std::optional<double>> terms;
    std::optional<double> Add(int64_t at, int term, double value);
  };
  // The counters and kinds of value in one record.
  struct Parts {
    const Field* step = nullptr;
    int64_t count = kNoStep;  // Of `step`, if that is whole.
    const Field* other_step = nullptr;
    const Field* epoch = nullptr;
    bool has_loss = false;
    bool has_terms = false;
    bool regular = false;
  };

  void AddSlots();
  Slot SlotFor(int index) const;
  Slot EvalSlotFor(const Meaning& meaning) const;
  static bool Claim(Holder& holder, int name, int rank);
  absl::Status Collect(const Record& record, Parts& parts, Point& point);
  absl::Status CheckText(const Field& field);
  int64_t StepOf(const Parts& parts, Point& point);
  void AddTerms(const Record& record, Point& point);

  const Source& source_;
  Format format_;
  Names& names_;
  ColumnChoice choice_;
  bool objective_asked_;
  bool loss_asked_;
  bool step_is_epoch_;
  std::vector<Slot> slots_;
  std::array<Holder, kColumnCount + 1> holders_{};
  std::vector<Holder> eval_holders_;
  Sum loss_;
  Sum eval_loss_;
  StepClock clock_;
  int64_t rows_ = 0;
  int64_t last_step_ = kNoStep;
  int64_t planned_steps_ = 0;
  int64_t steps_averaged_ = 0;
};

}  // namespace optatlas
