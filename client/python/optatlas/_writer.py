"""The queue between the training thread and the journal, and the thread that empties it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from ._journal import Journal, message_frame, packer, point_frames
from ._schema import COLUMN_BITS
from ._tensors import Pending
from ._warnings import Warnings

_PERIOD_SECONDS = 0.1
# What is kept for a disk that has failed. Beyond it the queue fills.
_MAX_UNWRITTEN_BYTES = 64 << 20
# Written at a time, so that a backlog does not hold up its oldest points.
_ENTRIES_IN_PASS = 8192

# An entry takes three places in the queue, because a tuple for each would wake the garbage
# collector on the training thread. They are (step, time, values), or (kind, None, content).
ENTRY_SIZE = 3
MESSAGE = "message"  # The content is a frame.
WAITING = "waiting"  # The content is (step, time, values), with Pending among the values.
FLUSH = "flush"  # The content is an Event, set once all before it is written.
CLOSE = "close"  # The content is the status.


class Writer:
    """Any thread may extend `queue` by an entry. Entries reach the journal in order."""

    def __init__(self, journal: Journal, warnings: Warnings, on_pass: Callable[[], None]) -> None:
        """Calls `on_pass` now, and then after each attempt to write."""
        self.queue: list[Any] = []
        self.records = 0  # In the journal, as the server counts them.
        self.dropped = 0
        self._journal = journal
        self._warnings = warnings
        self._on_pass = on_pass
        self._unwritten = bytearray()
        self._unwritten_records = 0
        self._flushes: list[threading.Event] = []
        self._closed = False
        self._wanted = threading.Event()
        self._write()
        self._thread = threading.Thread(target=self._loop, name="optatlas-writer", daemon=True)
        self._thread.start()

    def flush(self, timeout: float) -> bool:
        """Whether all that was queued reached the journal in time."""
        if not self._thread.is_alive():
            return not self._unwritten
        written = threading.Event()
        self.queue.extend((FLUSH, None, written))
        self._wanted.set()
        return written.wait(timeout)

    def close(self, status: str) -> None:
        self.queue.extend((CLOSE, None, status))
        self._wanted.set()

    def wait(self, timeout: float) -> bool:
        """After `close`: whether everything reached the journal in time."""
        self._thread.join(timeout)
        return not self._thread.is_alive() and not self._unwritten

    def _loop(self) -> None:
        while not self._closed:
            more = self._pack()
            self._write()
            if not more and not self._closed:
                self._wanted.wait(_PERIOD_SECONDS)
                self._wanted.clear()
        self._journal.release()

    def _write(self) -> None:
        try:
            self._journal.append(self._unwritten)
        except OSError as error:
            cause = error.strerror or error
            self._warnings.once("disk", f"cannot write {self._journal.path}: {cause}; still trying")
        else:
            self._unwritten.clear()
            self.records += self._unwritten_records
            self._unwritten_records = 0
            while self._flushes:
                self._flushes.pop().set()
        self._on_pass()

    def _pack(self) -> bool:
        """Moves entries from the queue into frames. Returns whether more are ready."""
        if len(self._unwritten) > _MAX_UNWRITTEN_BYTES:
            return False
        entries = iter(self.queue[: ENTRY_SIZE * _ENTRIES_IN_PASS])
        points: list[bytes] = []
        taken = 0
        for step, time, values in zip(entries, entries, entries, strict=True):
            if step is WAITING:
                if not _arrived(values[2]):
                    break
                step, time, values = values
            taken += 1
            if time is None:
                self._add_points(points)
                self._take(step, values)
                if self._closed:
                    break
                continue
            values.setdefault("wall_time", time)
            try:
                points.append(packer(tuple(values))(step, values))
            except Exception:
                points += self._pack_what_is_sound(step, values)
        self._add_points(points)
        del self.queue[: ENTRY_SIZE * taken]
        return taken == _ENTRIES_IN_PASS

    def _add_points(self, points: list[bytes]) -> None:
        self._unwritten += point_frames(points)
        self._unwritten_records += len(points)
        points.clear()

    def _take(self, kind: str, content: Any) -> None:
        if kind is FLUSH:
            self._flushes.append(content)
        elif kind is CLOSE:
            self._closed = True
            self._unwritten += message_frame(
                {"close": {"status": content, "dropped": self.dropped}}
            )
        else:
            self._unwritten += content
            self._unwritten_records += 1

    def _pack_what_is_sound(self, step: int, values: dict[str, Any]) -> list[bytes]:
        if not -(2**63) <= step < 2**63:
            self._warnings.once("step", f"a point is left out, because its step is {step}")
            return []
        sound = {}
        for name, value in values.items():
            if name not in COLUMN_BITS:
                known = ", ".join(COLUMN_BITS)
                self._warnings.once(name, f"{name} is left out; the columns are {known}")
                continue
            try:
                sound[name] = float(value)
            except Exception as error:
                self._warnings.once(name, f"{name} at step {step} is left out: {error}")
        return [packer(tuple(sound))(step, sound)] if len(sound) > 1 else []


def _arrived(values: dict[str, Any]) -> bool:
    for name, value in values.items():
        try:
            if type(value) is Pending and not value.ready():
                return False
        except Exception:  # The device has failed, so the copy holds nothing.
            values[name] = None
    return True
