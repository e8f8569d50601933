#include "lib/diagnose/diagnose.h"

#include <optional>
#include <vector>

#include "lib/diagnose/ceiling.h"
#include "lib/diagnose/progress.h"
#include "lib/diagnose/texture.h"
#include "lib/diagnose/wording.h"

namespace optatlas {
namespace {

void DiagnoseWithoutLoss(v1::Report& report) {
  report.mutable_ceiling()->set_label(v1::CEILING_UNDETERMINED);
  report.mutable_ceiling()->set_reason(
      "No loss has been finite. Check the data and the initialisation, then start again with a "
      "lower learning rate.");
  report.mutable_progress()->set_phase(v1::PHASE_DIVERGED);
  report.mutable_progress()->set_text("the run has diverged: its loss has never been finite");
}

}  // namespace

void Diagnose(const RunView& run, const v1::ReportOptions& options, v1::Report& report) {
  const std::span<const Block> blocks = run.snapshot->blocks();
  if (blocks.empty()) return DiagnoseWithoutLoss(report);

  diagnosis::Regime regime = diagnosis::FindRegime(run);
  // The rate that a run had before it blew up is not what limits it.
  if (!Usable(run.snapshot->last()->loss())) regime.blocks = {};
  const diagnosis::Clues clues = diagnosis::FindClues(run, regime);
  const Block* reached =
      options.has_target() ? diagnosis::FirstReaching(blocks, options.target()) : nullptr;
  const bool ahead = options.has_target() && reached == nullptr;

  const auto name_ceiling = [&](const diagnosis::Regime& on) {
    return diagnosis::NameCeiling(on, clues, run.settings,
                                  ahead ? std::optional(options.target()) : std::nullopt,
                                  options.seed());
  };

  v1::Ceiling& ceiling = *report.mutable_ceiling() = name_ceiling(regime);
  if (ceiling.label() == v1::CEILING_UNDETERMINED && regime.Trimmed() && clues.Plain()) {
    std::vector<Block> storage;
    const v1::Ceiling rebuilt =
        name_ceiling(diagnosis::RebuildFromGradients(run, regime, clues.descent_ratio, storage));
    if (rebuilt.label() != v1::CEILING_UNDETERMINED) ceiling = rebuilt;
  }
  *report.mutable_progress() = diagnosis::AssessProgress(run, regime, ceiling, options.seed());
  ceiling.set_reason(diagnosis::Reason(run, regime, clues, ceiling, report.progress().phase()));
  if (!options.has_target()) return;
  v1::Target& target = *ceiling.mutable_target();
  target.set_loss(options.target());
  if (reached != nullptr) target.set_reached_step(reached->last_step);
  target.set_text(diagnosis::TargetText(ceiling));
}

}  // namespace optatlas
