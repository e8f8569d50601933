"""What the callbacks of all frameworks have in common."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._run import Run, Status
from .messages import Recommendation


class RunCallback:
    """Starts a run when training begins and finishes it at the end, unless it is given one."""

    def __init__(self, run: Run | str | None = None, **options: Any) -> None:
        """`run` is a run or a name. The options are those of `optatlas.start`."""
        if isinstance(run, Run) and options:
            raise TypeError("give the options to optatlas.start, since that starts the run")
        self._given = run
        self._options = options
        self._run = run if isinstance(run, Run) else None
        self._training = False
        self._checkpoints: dict[str, int | None] = {}  # When each was modified.

    @property
    def run(self) -> Run:
        """The run of the latest training."""
        if self._run is None:
            raise AttributeError("the run starts when training does")
        return self._run

    def _begin(self, saved: Mapping[str, Any] | None, all_ranks: bool) -> Run:
        """`saved` is what `_state` gave for the checkpoint that training resumes from."""
        self._end("failed")  # The last training raised.
        if not isinstance(self._given, Run):
            # Under another name it is a branch, and a run of its own.
            earlier = saved["id"] if saved and saved["name"] == self._given else None
            defaults: dict[str, Any] = {"id": earlier, "all_ranks": all_ranks}
            self._run = Run(self._given, **(defaults | self._options))
        self._training = True
        self.run.directives.claim(_is_stop)
        return self.run

    def _state(self) -> dict[str, Any]:
        if self._run is None or isinstance(self._given, Run):
            return {}
        return {"id": self._run.id, "name": self._given}

    def _end(self, status: Status = "finished") -> None:
        if self._training:
            self._training = False
            self.run.directives.release(_is_stop)
            if not isinstance(self._given, Run):
                self.run.finish(status)

    def _told_to_stop(self, step: int) -> bool:
        directive = self.run.directives.take(step, _is_stop)
        if directive:
            self.run.mark_move(step, directive)
        return directive is not None

    def _adopt_checkpoints(self, paths: Iterable[str]) -> None:
        """Those of an earlier attempt, which this one may delete."""
        self._checkpoints = {os.path.abspath(path): _modified(path) for path in paths if path}

    def _note_checkpoints(self, step: int, paths: Iterable[str]) -> None:
        """Marks those of `paths` that were just saved, and withdraws any that are gone."""
        if self.run.rank != 0:
            return
        known = self._checkpoints
        current = {os.path.abspath(path): _modified(path) for path in paths if path}
        for path in list(known):
            if current.get(path, known[path]) != known[path] or _modified(path) is None:
                self.run.withdraw_checkpoint(step, path)
                del known[path]
        for path, modified in current.items():
            if modified is not None and path not in known:
                self.run.mark_checkpoint(step, path)
                known[path] = modified


def _is_stop(move: Recommendation) -> bool:
    return move.move == "stop"


def _modified(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None
