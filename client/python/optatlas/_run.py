"""A run, as the trainer sees it."""

from __future__ import annotations

import atexit
import collections
import contextlib
import operator
import os
import signal
import socket
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from time import time as _wall_time
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, get_args

from . import _launch, _writer
from ._diagnose import ask
from ._directives import Directives
from ._journal import Journal, journal_folder, message_frame
from ._program import Error
from ._schema import Columns, Settings, checked_settings
from ._tensors import Pending, capture
from ._uploader import Uploader
from ._warnings import Warnings
from .messages import Notice, Report

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Status = Literal["finished", "failed", "preempted", "pruned"]

_DEFAULT_SERVER = "127.0.0.1:7427"
_MAX_NAME_BYTES = 200
_MAX_NOTICES = 1000
_EXIT_SECONDS = 3.0
_ANSWER_SECONDS = 10.0

_open_runs: set[Run] = set()


class Run:
    """One process's part of a run.

    Records go to a journal on disk, and from there to the server, without the trainer's help. Any
    thread may log. In a forked or spawned child, and on a rank that does not report, nothing is
    recorded.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        id: str | None = None,
        resume: bool = False,
        server: str | None = None,
        offline: bool = False,
        all_ranks: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        broadcast: Callable[[Any], Any] | None = None,
        max_queued_points: int = 1_000_000,
        **settings: Unpack[Settings],
    ) -> None:
        """Starts a run. Raises for a wrong argument, never over the server or the disk.

        name: by default the script's.
        id: an earlier run's `id`, to continue it. By default OPTATLAS_RUN_ID, or else a new one,
            which a requeued SLURM job and a restarted torchrun job find again.
        resume: continue the latest run of this name, if there is one.
        server: HOST:PORT. By default OPTATLAS_SERVER, or else this machine's.
        offline: only write the journal. OPTATLAS_OFFLINE=1 does the same.
        all_ranks: every rank reports, and the server merges them. Otherwise only rank 0 does.
        rank, world_size: by default the launcher's.
        broadcast: returns rank 0's argument on every rank, as mpi4py's `comm.bcast` does. It is
            not needed with torch.distributed.
        max_queued_points: with more than this many waiting for the disk, points are dropped.
        settings: what is known about the run; see RunSettings in settings.proto.
        """
        name = Path(sys.argv[0]).stem.lstrip("-") or "run" if name is None else name
        id = id or os.environ.get("OPTATLAS_RUN_ID")
        group = settings.get("group") or os.environ.get("OPTATLAS_GROUP")
        for what, text in [("name", name), ("id", id or "-"), ("group", group or "-")]:
            if not (isinstance(text, str) and text.isprintable()) or not (
                0 < len(text.encode()) <= _MAX_NAME_BYTES
            ):
                raise ValueError(f"the {what} must be printable text of 1 to 200 bytes: {text!r}")
        found = _launch.find_place()
        place = _launch.Place(
            found.rank if rank is None else rank,
            found.world_size if world_size is None else world_size,
        )
        if not 0 <= place.rank < place.world_size:
            raise ValueError(f"rank {place.rank} is not among {place.world_size} ranks")
        if max_queued_points < 1:
            raise ValueError("max_queued_points must be positive")
        message_frame(checked_settings(settings))  # Raises before anything is on disk.

        self._prepare(name, place, broadcast)
        self.all_ranks = all_ranks
        self.id = id or _launch.run_id(name, place, all_ranks, self.directives.broadcast())
        self._environment = _environment(server, group)
        if all_ranks or place.rank == 0:
            opening = {
                "run_id": self.id,
                "name": name,
                "continue_named": bool(resume),
                "writer_id": uuid.uuid4().hex,
                "rank": place.rank,
                "ranks": place.world_size if all_ranks else 1,
                "started_ms": time.time_ns() // 1_000_000,
                "launch": _launch.launch_label(),
                "host": socket.gethostname(),
                "settings": {"group": group} if group else {},
            }
            self._open(opening, offline or os.environ.get("OPTATLAS_OFFLINE", "0") not in ("", "0"))
            self._capacity = self._fast_capacity = _writer.ENTRY_SIZE * max_queued_points
        self.update(**settings)

    def _prepare(
        self, name: str, place: _launch.Place, broadcast: _launch.Broadcast | None = None
    ) -> None:
        """Makes this a run that records nothing."""
        self.name = name  # Changes if the server has another run of this name.
        self.rank = place.rank
        self.world_size = place.world_size
        self.journal: Path | None = None  # Removed once the server has all of it.
        self.warnings = Warnings(name)
        self.directives = Directives(place, broadcast, self.warnings)
        self._settings: dict[str, Any] = {}
        self._notices: collections.deque[Notice] = collections.deque(maxlen=_MAX_NOTICES)
        self._sources: list[Callable[[int, dict[str, Any]], None]] = []
        self._queue: list[Any] = []
        self._capacity = 0
        # Zero whenever `log` has more to do than to append.
        self._fast_capacity = 0
        self._ignored_because = ""
        self._file: Journal | None = None
        self._writer: _writer.Writer | None = None
        self._uploader: Uploader | None = None
        self._delivered = False

    def _open(self, opening: Mapping[str, Any], offline: bool) -> None:
        environment = self._environment
        folder = journal_folder(Path(environment["OPTATLAS_DIR"]), environment["OPTATLAS_SERVER"])
        self.journal = folder / f"{opening['writer_id']}.journal"
        file = self._file = Journal(self.journal, opening)
        if not offline:
            self._uploader = Uploader(
                self.journal,
                environment,
                self.warnings,
                self._note_opened,
                self._notices.append,
                self.directives.offer,
            )

        def tend_uploader() -> None:
            if self._uploader and file.created:
                self._uploader.tend(self._writer.records if self._writer else 0)

        self._writer = _writer.Writer(file, self.warnings, tend_uploader)
        self._queue = self._writer.queue
        _open_runs.add(self)
        multiprocessing = sys.modules.get("multiprocessing")
        if multiprocessing is not None and multiprocessing.parent_process() is not None:
            from multiprocessing.util import Finalize  # Its children skip atexit.

            Finalize(None, _finish_open_runs, exitpriority=0)

    def log(self, step: SupportsIndex, **values: Unpack[Columns]) -> None:
        """Records numbers or one-element tensors at `step`, which counts optimizer updates.

        It does no I/O, waits for no device, and never raises. None means "not logged". A loss at
        an earlier step than the last one is a resume.
        """
        if type(step) is int and len(self._queue) < self._fast_capacity:
            for value in values.values():
                if type(value) is not float and type(value) is not int:
                    break
            else:
                self._queue.extend((step, _wall_time(), values))
                return
        self._log_with_care(step, values)

    def _log_with_care(self, step: Any, logged: Mapping[str, Any]) -> None:
        try:
            step = int(step) if isinstance(step, float) else operator.index(step)
        except Exception as error:
            self.warnings.once("step", f"a point is left out, because of its step: {error}")
            return
        values = {name: value for name, value in logged.items() if value is not None}
        for source in self._sources:
            source(step, values)
        self.record(step, values)

    def record(self, step: int, values: Mapping[str, Any]) -> None:
        """For integrations: as `log`, but without asking the sources for more."""
        if len(self._queue) >= self._capacity:
            self._refuse_point()
            return
        captured = {}
        for name, value in values.items():
            try:
                captured[name] = value if type(value) is float else capture(value)
            except Exception as error:
                self.warnings.once(name, f"{name} at step {step} is left out: {error}")
        entry = (step, _wall_time(), captured)
        if Pending in map(type, captured.values()):
            self._queue.extend((_writer.WAITING, None, entry))
        elif captured:
            self._queue.extend(entry)

    def _refuse_point(self) -> None:
        if self._ignored_because:
            self.warnings.once("ignored", f"points are ignored {self._ignored_because}")
        elif self._writer:
            self._writer.dropped += 1
            self.warnings.once("full", "points are being dropped: the journal cannot keep up")

    def add_source(self, source: Callable[[int, dict[str, Any]], None]) -> None:
        """For integrations: `source(step, values)` may add to the values of each `log`."""
        self._sources.append(source)
        self._fast_capacity = 0

    def remove_source(self, source: Callable[[int, dict[str, Any]], None]) -> None:
        self._sources.remove(source)

    @property
    def dropped(self) -> int:
        """How many points found the queue full."""
        return self._writer.dropped if self._writer else 0

    def update(self, **settings: Unpack[Settings]) -> None:
        """Replaces the settings that are given."""
        checked = checked_settings(settings)
        if checked and self.rank == 0:
            self._add_message({"settings": checked})
        self._settings |= checked
        self.directives.armed = self._settings.get("armed_moves", ())

    def set_defaults(self, **settings: Unpack[Settings]) -> None:
        """As `update`, but leaves the settings that have been given already."""
        new: Any = {name: value for name, value in settings.items() if name not in self._settings}
        self.update(**new)

    def mark_checkpoint(self, step: SupportsIndex, path: str | os.PathLike[str]) -> None:
        """Says that a rollback can go back to the checkpoint at `path`, saved after `step`."""
        self._add_mark(step, checkpoint_saved=os.fspath(path))

    def withdraw_checkpoint(self, step: SupportsIndex, path: str | os.PathLike[str]) -> None:
        """Says that a checkpoint can no longer be loaded."""
        self._add_mark(step, checkpoint_withdrawn=os.fspath(path))

    def mark_move(self, step: SupportsIndex, move: str | Notice) -> None:
        """Says that a move, or a directive, takes effect after `step`."""
        if isinstance(move, Notice):
            self._add_mark(step, move_applied=move.recommendation.move, directive_id=move.id)
        else:
            self._add_mark(step, move_applied=move)
        # A directive that is waiting did not know of this move.
        if self._uploader and self in _open_runs:
            self._uploader.drop_directive()
        self.directives.offer(None)

    def _add_mark(self, step: SupportsIndex, **fields: str | int) -> None:
        if self.rank == 0:
            self._add_message({"mark": {"step": operator.index(step), **fields}})

    def _add_message(self, request: Mapping[str, Any]) -> None:
        if self._writer and not self._ignored_because:
            self._queue.extend((_writer.MESSAGE, None, message_frame(request)))

    def advice(self) -> list[Notice]:
        """The events and advice that have come since the last call. Never waits."""
        notices = []
        with contextlib.suppress(IndexError):
            while True:
                notices.append(self._notices.popleft())
        return notices

    def directive(self, step: SupportsIndex) -> Notice | None:
        """One of `armed_moves` to apply now. Each is given once; answer it with `mark_move`.

        Every rank must call this at the same steps, and all get a directive at the same one. It
        never waits for the server.
        """
        return self.directives.take(operator.index(step))

    def _note_opened(self, opened: Mapping[str, Any]) -> None:
        if opened["name"] != self.name and self.rank == 0:
            self.warnings.once("renamed", f'on the server this run is "{opened["name"]}"')
        if opened["superseded"]:
            self.warnings.once("superseded", "the run has a newer attempt, so this is not analysed")
        self.id, self.name = opened["run_id"], opened["name"]

    def flush(self, timeout: float = _ANSWER_SECONDS) -> bool:
        """Writes out what has been logged. Returns whether the server has it too."""
        if self._writer is None or self not in _open_runs:
            return self._delivered
        deadline = time.monotonic() + timeout
        written = self._writer.flush(timeout)
        uploader = self._uploader
        return written and bool(uploader and uploader.wait_for(self._writer.records, deadline))

    def diagnose(
        self,
        *,
        siblings: Iterable[Run] = (),
        pilots: Mapping[str, Run] | None = None,
        **options: Any,
    ) -> Report:
        """The server's report or, with no server, one from the journal. Raises Error for neither.

        The options are those of `optatlas.diagnose`.
        """
        if self.journal is None:
            raise Error("this process does not report the run; diagnose it on rank 0")
        siblings, pilots = list(siblings), pilots or {}

        def naming(source: Callable[[Run], Any]) -> dict[str, Any]:
            by_move = {move: source(pilot) for move, pilot in pilots.items()}
            return dict(options, sibling=[source(run) for run in siblings], pilot=by_move)

        runs = [self, *siblings, *pilots.values()]
        on_server = [run.flush() for run in runs]
        on_disk = all(run.journal and run.journal.exists() for run in runs)
        if all(on_server) or not on_disk:
            try:
                request = naming(lambda run: run.id) | {"run": self.id}
                return ask(None, request, self._environment, _ANSWER_SECONDS)
            except Error:
                if not on_disk:
                    raise
        return ask(self.journal, naming(lambda run: run.journal), self._environment)

    def finish(self, status: Status = "finished", timeout: float = _EXIT_SECONDS) -> bool:
        """Ends the run, and returns whether the server has all of it.

        What it lacks stays in the journal, and the next run on this machine delivers that.
        """
        if status not in get_args(Status):
            raise ValueError(f"the status must be one of {', '.join(get_args(Status))}")
        _finish([self], status, timeout)
        return self._delivered

    def _ignore_points(self, because: str) -> None:
        self._ignored_because = because
        self._capacity = self._fast_capacity = 0

    def _close(self, status: Status) -> None:
        self._ignore_points("after the run has finished")
        if self._writer:
            self._writer.close(f"RUN_{status.upper()}")

    def _await_delivery(self, deadline: float) -> None:
        if self._writer and not self._writer.wait(max(deadline - time.monotonic(), 0)):
            self.warnings.once("unwritten", f"the last records did not reach {self.journal}")
        if self.dropped:
            self.warnings.once("dropped", f"{self.dropped} points were dropped in all")
        self._delivered = bool(self._uploader and self._uploader.finish(deadline))

    def _leave_to_parent(self) -> None:
        if self._file:
            self._file.release()  # Or the trainer would seem alive as long as its workers.
        if self._uploader:
            self._uploader.leave_to_parent()
        self._become_copy()

    def _become_copy(self) -> None:
        self._prepare(self.name, _launch.Place(self.rank, self.world_size))
        self._ignore_points("in a child process; it can start a run of its own")

    def __getstate__(self) -> dict[str, Any]:
        # Not the environment, which may hold secrets: this may go into a checkpoint.
        return {key: vars(self)[key] for key in ("id", "name", "rank", "world_size", "all_ranks")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._become_copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.finish(status_after(error))

    def __repr__(self) -> str:
        return f"<Run {self.name!r} {self.id}>"


start = Run


def status_after(error: BaseException | None) -> Status:
    """How a run ended if `error` ended it."""
    name = type(error).__name__
    if name == "TrialPruned":  # Optuna's.
        return "pruned"
    if name in ("KeyboardInterrupt", "SIGTERMException"):  # The second is Lightning's.
        return "preempted"
    if isinstance(error, SystemExit):
        if error.code == 128 + signal.SIGTERM:
            return "preempted"
        return "failed" if error.code else "finished"
    return "finished" if error is None else "failed"


def _environment(server: str | None, group: str | None) -> dict[str, str]:
    """For the program, so that it does not depend on what the trainer changes later."""
    variable = os.environ.get
    state = variable("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return {
        **os.environ,
        "OPTATLAS_DIR": os.path.abspath(variable("OPTATLAS_DIR") or f"{state}/optatlas"),
        "OPTATLAS_SERVER": server or variable("OPTATLAS_SERVER") or _DEFAULT_SERVER,
        "OPTATLAS_GROUP": group or "",
    }


def _finish(runs: Iterable[Run], status: Status, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    closing = _open_runs.intersection(runs)
    _open_runs.difference_update(closing)
    for run in closing:
        run._close(status)
    for run in closing:
        run._await_delivery(deadline)


@atexit.register
def _finish_open_runs() -> None:
    # At a prompt, the last error need not be what ends the process.
    uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    _finish(list(_open_runs), status_after(sys.exc_info()[1] or uncaught), _EXIT_SECONDS)


def _leave_runs_to_parent() -> None:
    while _open_runs:
        _open_runs.pop()._leave_to_parent()


os.register_at_fork(after_in_child=_leave_runs_to_parent)
