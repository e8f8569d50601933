"""The journal file, as docs/formats.md lays it out."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import json
import operator
import os
import re
import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._schema import COLUMN_BITS

_HEADER = b"OPTATLAS" + struct.pack("<I", 1)
# Even with every column, this many points fit in a frame's 256 KiB.
_POINTS_IN_FRAME = 1024

Packer = Callable[[int, Mapping[str, Any]], bytes]


def journal_folder(home: Path, server: str) -> Path:
    """Where uploaders look for the journals that are meant for `server`."""
    address = server.removeprefix("tls://").lower()
    return home / "journals" / re.sub(r"[^a-z0-9.-]", "_", address)


@functools.lru_cache(maxsize=256)
def packer(names: tuple[str, ...]) -> Packer:
    """Packs points that have just these columns. KeyError for an unknown one."""
    ordered = sorted(names, key=COLUMN_BITS.__getitem__)
    columns = sum(COLUMN_BITS[name] for name in ordered)
    pack = struct.Struct(f"<qI{len(ordered)}d").pack
    pick = operator.itemgetter(*ordered)
    if len(ordered) == 1:
        return lambda step, values: pack(step, columns, pick(values))
    return lambda step, values: pack(step, columns, *pick(values))


def _frame(payload: bytes) -> bytes:
    return struct.pack("<II", len(payload), zlib.crc32(payload)) + payload


def point_frames(points: Sequence[bytes]) -> bytes:
    return b"".join(
        _frame(b"P" + b"".join(points[first : first + _POINTS_IN_FRAME]))
        for first in range(0, len(points), _POINTS_IN_FRAME)
    )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def message_frame(request: Mapping[str, Any]) -> bytes:
    """`request` is a StreamRequest. Raises TypeError or ValueError if JSON cannot hold it."""
    return _frame(b"M" + json.dumps(request, default=_plain, allow_nan=False).encode())


def first_bytes(opening: Mapping[str, Any]) -> bytes:
    return _HEADER + message_frame({"open": opening})


class Journal:
    """Holds the file's lock, which tells uploaders that the trainer is alive."""

    def __init__(self, path: Path, opening: Mapping[str, Any]) -> None:
        self.path = path
        self._first_bytes = first_bytes(opening)
        self._descriptor: int | None = None
        self._size = 0

    @property
    def created(self) -> bool:
        return self._size > 0

    def append(self, frames: bytes | bytearray) -> None:
        """Creates the file if need be. After an OSError, pass frames that begin the same way."""
        if self._descriptor is None:
            self._descriptor = self._create()
            self._size = len(self._first_bytes)
        _write(self._descriptor, frames, self._size)
        self._size += len(frames)

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(descriptor)

    def _create(self) -> int:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # It gets its real name only once it is locked, so that no uploader takes it for dead.
        draft = f"{self.path}.tmp"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            with contextlib.suppress(OSError):  # Where there are no locks, no uploader gets one.
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _write(descriptor, self._first_bytes, 0)
            os.rename(draft, self.path)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor


def _write(descriptor: int, data: bytes | bytearray, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)
