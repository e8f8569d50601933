"""The same work as the benchmarks give optatlas, done by its peers."""

from __future__ import annotations

import http.client
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from harness import COLUMNS, cpu_seconds, fetch


def victoria_metrics(folder: Path, values: np.ndarray, batch: int) -> tuple[float, float]:
    """Steps for each CPU-second of its JSON import, and bytes on disk for each step."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [
        "victoria-metrics",
        f"-storageDataPath={folder}",
        f"-httpListenAddr=127.0.0.1:{port}",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(2)
            start = cpu_seconds(process.pid)
            _import(http.client.HTTPConnection("127.0.0.1", port), values, batch)
            fetch(f"{url}/internal/force_flush")
            cpu = cpu_seconds(process.pid) - start
            fetch(f"{url}/internal/force_merge")
            time.sleep(3)
        finally:
            process.terminate()
    steps = values.shape[0] * values.shape[1]
    size = sum(file.stat().st_size for file in (folder / "data").rglob("*") if file.is_file())
    return steps / cpu, size / steps


def _import(connection: http.client.HTTPConnection, values: np.ndarray, batch: int) -> None:
    runs, steps, _ = values.shape
    epoch_ms = int(time.time() - steps) * 1000
    for first in range(0, steps, batch):
        times = [epoch_ms + 1000 * step for step in range(first, min(first + batch, steps))]
        for run in range(runs):
            # Nine digits are what a float32 needs to come back the same.
            lines = (
                f'{{"metric":{{"__name__":"{name}","run":"{run}"}},"timestamps":{times},'
                f'"values":[{",".join(f"{value:.9g}" for value in column)}]}}\n'
                for name, column in zip(
                    COLUMNS, values[run, first : first + batch].T.tolist(), strict=True
                )
            )
            connection.request("POST", "/api/v1/import", "".join(lines).encode())
            response = connection.getresponse()
            if response.read() or response.status != http.client.NO_CONTENT:
                raise RuntimeError(f"VictoriaMetrics answered {response.status}")


def page_hinkley_ns(losses: list[float]) -> float:
    from river.drift import PageHinkley

    update = PageHinkley().update
    start = time.process_time()
    for loss in losses:
        update(loss)
    return 1e9 * (time.process_time() - start) / len(losses)


# What each peer imports, and how it reads the file at `path`.
READERS = {
    "pandas.read_csv": ("import pandas", "pandas.read_csv(path)"),
    "pandas.read_json": ("import pandas", "pandas.read_json(path, lines=True)"),
    "re": (
        "import re",
        r"[float(x) for x in re.findall(r'[a-z] (\d\S*)', open(path).read())]",
    ),
    "tensorboard": (
        "from tensorboard.backend.event_processing.event_accumulator import EventAccumulator",
        "EventAccumulator(path, {'scalars': 0}).Reload()",
    ),
}


def read_seconds(peer: str, path: Path) -> list[float]:
    """Wall and CPU time in a new process, without starting Python or importing."""
    setup, read = READERS[peer]
    code = f"""
import sys, time
{setup}
path, wall, cpu = sys.argv[1], time.perf_counter(), time.process_time()
{read}
print(time.perf_counter() - wall, time.process_time() - cpu)
"""
    return list(map(float, subprocess.check_output([sys.executable, "-c", code, path]).split()))
