"""Asks `optatlas diagnose` for a report."""

from __future__ import annotations

import csv
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, SupportsFloat

from ._program import run_program
from .messages import Report, decode

Numbers = Iterable[SupportsFloat | None]
Trace = str | os.PathLike[str] | Mapping[str, Numbers] | Numbers


def diagnose(
    trace: Trace | None = None,
    /,
    *,
    run: str | None = None,
    siblings: Iterable[Trace] = (),
    pilots: Mapping[str, Trace] | None = None,
    schedule: Trace | None = None,
    **options: Any,
) -> Report:
    """Says what limits a run, and what to do. Raises Error if that cannot be done.

    A trace is the path of a log file or journal, a sequence of losses, or a mapping or data frame
    of columns, in which None means "not logged". With `run` instead, the server reports on the run
    of that name, and siblings and pilots are names too.

    Each option is a flag of `optatlas diagnose`: f_star=0, horizon=500, moves=["lr_up", "lr_down"],
    cost={"switch_adam": 2}, finished=True, html="report.html".
    """
    if (trace is None) == (run is None):
        raise TypeError("give either a trace or run=NAME")
    return ask(trace, dict(options, run=run, sibling=siblings, pilot=pilots, schedule=schedule))


def ask(
    trace: Trace | None,
    options: Mapping[str, Any],
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Report:
    with tempfile.TemporaryDirectory(prefix="optatlas-") as folder:
        paths = (Path(folder, f"trace-{number}.csv") for number in itertools.count(1))

        def as_file(trace: Trace) -> str:
            if isinstance(trace, str | os.PathLike):
                return os.fspath(trace)
            return write_table(trace, next(paths))

        flags = {
            **options,
            "sibling": [as_file(sibling) for sibling in options.get("sibling", ())],
            "pilot": {move: as_file(pilot) for move, pilot in (options.get("pilot") or {}).items()},
        }
        if flags.get("schedule") is not None:
            flags["schedule"] = as_file(flags["schedule"])
        source = [] if trace is None else ["--", as_file(trace)]
        text = run_program(["diagnose", "--json", *as_flags(flags), *source], environment, timeout)
    return decode(Report, json.loads(text))


def as_flags(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif isinstance(value, Mapping):
            yield from (f"{flag}={key}={item}" for key, item in value.items())
        elif isinstance(value, list | tuple | set):
            items = [",".join(value)] if name == "moves" else value
            yield from (f"{flag}={item}" for item in items if item)
        elif value is not None and value is not False:
            yield f"{flag}={value}"


def write_table(trace: Any, path: Path) -> str:
    table = trace if isinstance(trace, Mapping) or hasattr(trace, "columns") else {"loss": trace}
    columns = {name: [_cell(value) for value in values] for name, values in table.items()}
    if len({len(cells) for cells in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(cells)}" for name, cells in columns.items())
        raise ValueError(f"the columns differ in length: {lengths}")
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return str(path)


def _cell(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value
