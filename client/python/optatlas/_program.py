"""Finds and runs the C++ programs."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_BUNDLED = Path(__file__).parent / "bin"


class Error(Exception):
    """A report could not be made. The message names the cause."""


def find_program(name: str = "optatlas") -> str:
    """The package's own copy, or else one on PATH."""
    for folder in [str(_BUNDLED), *os.get_exec_path()]:
        path = shutil.which(name, path=folder)
        if path and not _is_script(path):  # As is this package's own launcher.
            return os.path.abspath(path)
    raise Error(
        f"this installation has no {name} program; install the full wheel, or put it on PATH"
    )


def _is_script(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return True


def run_program(
    arguments: Sequence[str],
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> str:
    """What `optatlas ARGUMENTS` prints."""
    try:
        done = subprocess.run(
            [find_program(), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Error(f"optatlas {arguments[0]} did not finish in {timeout:g} s") from None
    except OSError as error:
        raise Error(f"cannot run optatlas: {error}") from None
    if done.returncode != 0:
        message = done.stderr.strip().removeprefix("optatlas: ")
        raise Error(message or f"optatlas {arguments[0]} ended with code {done.returncode}")
    return done.stdout


def _become(name: str) -> None:
    try:
        program = find_program(name)
    except Error as error:
        sys.exit(f"{name}: {error}")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(program, [name, *sys.argv[1:]])


def optatlas() -> None:
    _become("optatlas")


def optatlas_server() -> None:
    _become("optatlas-server")
