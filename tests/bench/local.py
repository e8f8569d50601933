"""Benchmarks that need no server: the C++ library, and the command line on files."""

from __future__ import annotations

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from harness import BIN, COLUMNS, make_values, measure, seconds, write_csv
from tensorboardX import SummaryWriter


def library(_: Path, scale: int) -> Iterator[str]:
    for points in (1000, 100_000):
        report = measure("library", points=points * scale)["report_ms"]
        yield f"{points * scale:,} points: a report takes {report:.2f} ms"
    # In turns, so that a busy spell of the machine slows both.
    losses = make_values(1, 1_000_000)[0, :, 0].tolist()
    points = 10_000_000 * scale
    rounds = [
        {"peer": peers.page_hinkley_ns(losses), **measure("library", points=points)}
        for _ in range(5)
    ]
    got = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    yield f"{points:,} points: a report takes {got['report_ms']:.2f} ms"
    for what, name in (("the loss", "loss_drift_ns"), ("five values", "drift_ns")):
        yield (
            f"drift in {what}: {got[name]:.1f} ns a point; Page-Hinkley {got['peer']:.0f} "
            f"({got['peer'] / got[name]:.1f}x); one bare sum {got['bare_sum_ns']:.1f}"
        )
    yield f"drift and windows: {got['add_ns']:.0f} ns a point"
    yield f"Log(): {got['log_ns']:.0f} ns; a clock, a lock and a copy {got['bare_log_ns']:.0f}"


def write_logs(folder: Path, scale: int) -> Iterator[tuple[str, Path, str]]:
    """Each log's description, its path, and the peer that reads it."""
    for rows in (1000 * scale, 100_000 * scale, 1_000_000 * scale):
        yield f"CSV of {rows:,} rows", write_csv(folder / "log.csv", rows), "pandas.read_csv"
    table = pd.DataFrame(make_values(1, rows)[0].astype(np.float64), columns=COLUMNS)
    table = table.reset_index(names="step")
    table.to_csv(folder / "log.csv", index=False)
    yield "the same with 17 digits", folder / "log.csv", "pandas.read_csv"
    table.to_json(folder / "log.jsonl", orient="records", lines=True)
    yield "the same as JSON lines", folder / "log.jsonl", "pandas.read_json"
    line = "step %d | loss %.4f | lr %.3e | grad_norm %.4f | update_norm %.4f | param_norm %.2f"
    np.savetxt(folder / "log.txt", table, line)
    yield "the same as a console log", folder / "log.txt", "re"
    steps = 20_000 * scale
    with SummaryWriter(str(folder / "events")) as writer:
        for step, row in enumerate(make_values(1, steps)[0].tolist()):
            for name, value in zip(COLUMNS, row, strict=True):
                writer.add_scalar(name, value, step)
    yield f"event file of {steps:,} steps", next((folder / "events").iterdir()), "tensorboard"


def files(folder: Path, scale: int) -> Iterator[str]:
    for what, path, peer in write_logs(folder, scale):
        command = [BIN / "optatlas", "diagnose", path]
        rounds = [
            (seconds(subprocess.check_output, command, repeats=1), *peers.read_seconds(peer, path))
            for _ in range(7 if peer == "pandas.read_csv" else 3)
        ]
        ours, theirs, their_cpu = (1e3 * statistics.median(x) for x in zip(*rounds, strict=True))
        usage = subprocess.run(
            ["time", "-f", "%U %S %M", *command], capture_output=True, check=True
        )
        user, system, kib = map(float, usage.stderr.split())
        floor = 1e3 * seconds(subprocess.check_output, ["wc", "-l", path])
        yield (
            f"{what}: diagnosed in {ours:.0f} ms (CPU {1e3 * (user + system):.0f}, "
            f"{kib / 1024:.0f} MiB); {peer} reads it in {theirs:.0f} (CPU {their_cpu:.0f}; "
            f"{theirs / ours:.2f}x); wc -l {floor:.0f}"
        )
    paths = [write_csv(folder / f"{run}.csv", 2000, seed=run) for run in range(1000 * scale)]
    took = seconds(subprocess.check_output, [BIN / "optatlas", "portfolio", *paths], repeats=3)
    yield f"portfolio of {len(paths):,} files of 2,000 rows: {1e3 * took:.0f} ms"
