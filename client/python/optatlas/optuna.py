"""Optuna: `optuna.create_study(pruner=OptatlasPruner())`."""

from __future__ import annotations

import json
import math
import tempfile
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, TrialState

from ._diagnose import as_flags, write_table
from ._program import Error, run_program
from ._warnings import Warnings

__all__ = ["OptatlasPruner"]

_TIMEOUT_SECONDS = 30.0
_FLAG_FOR_STATE = {TrialState.COMPLETE: "finished", TrialState.PRUNED: "stopped"}


class OptatlasPruner(optuna.pruners.BasePruner):
    """Prunes a trial once the portfolio forecasts that it is unlikely to win.

    It reads only the study's own values, so it needs no server. If the program fails, it warns
    once and prunes only trials whose values are no longer finite.
    """

    def __init__(self, *, last_step: int | None = None, stop_below: float | None = None) -> None:
        """
        last_step: the step of a full trial's last report. By default that of the longest so far.
        stop_below: one of n trials is pruned when its chance of winning is below this over n.
        """
        self._last_step = last_step
        self._stop_below = stop_below
        self._warnings = Warnings("pruner")

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        # The portfolio has no forecast for such a trial. One bad value alone may be an overflow.
        latest = [value for _, value in sorted(trial.intermediate_values.items())[-2:]]
        if len(latest) == 2 and not any(map(math.isfinite, latest)):
            return True
        states = (TrialState.RUNNING, *_FLAG_FOR_STATE)
        rivals = [
            other
            for other in study.get_trials(deepcopy=False, states=states)
            if other.number != trial.number and other.intermediate_values
        ]
        if not rivals or not trial.intermediate_values:
            return False
        try:
            maximize = study.direction == optuna.study.StudyDirection.MAXIMIZE
            return self._ask(trial, rivals, maximize)
        except (Error, OSError) as error:
            self._warnings.once("portfolio", f"trials cannot be compared: {error}")
            return False

    def _ask(self, trial: FrozenTrial, rivals: list[FrozenTrial], maximize: bool) -> bool:
        # Reports count from 0 or from 1, and the portfolio counts the work that is done.
        shift = 1 if any(0 in one.intermediate_values for one in [trial, *rivals]) else 0
        with tempfile.TemporaryDirectory(prefix="optatlas-") as folder:

            def file(one: FrozenTrial) -> str:
                steps = sorted(one.intermediate_values)
                table = {
                    "step": [step + shift for step in steps],
                    "objective": [one.intermediate_values[step] for step in steps],
                }
                return write_table(table, Path(folder, f"trial-{one.number}.csv"))

            options = {
                "objective": "objective",
                "maximize": maximize,
                "length": None if self._last_step is None else self._last_step + shift,
                "stop_below": self._stop_below,
                "no_moves": True,
                "json": True,
            } | {
                flag: [file(one) for one in rivals if one.state == state]
                for state, flag in _FLAG_FOR_STATE.items()
            }
            running = [trial, *(one for one in rivals if one.state == TrialState.RUNNING)]
            arguments = ["portfolio", *map(file, running), *as_flags(options)]
            portfolio = json.loads(run_program(arguments, timeout=_TIMEOUT_SECONDS))
        entries = portfolio.get("sweep", {}).get("runs", [])
        return any(
            entry["index"] == 0 and entry["decision"] == "DECISION_STOP" for entry in entries
        )
