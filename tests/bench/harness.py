"""Servers, load and clocks for the benchmarks. Everything stays on loopback."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

BIN = Path(__file__).resolve().parents[2] / "build" / "bin"
COLUMNS = ("loss", "lr", "grad_norm", "update_norm", "param_norm")


def make_values(runs: int, steps: int, seed: int = 0) -> np.ndarray:
    """Noisy descents under a cosine schedule, as float32 of shape (runs, steps, 5)."""
    random = np.random.default_rng(seed)
    step = np.arange(1, steps + 1)
    lr = 3e-4 * (0.55 + 0.45 * np.cos(np.pi * step / steps))
    noise = random.standard_normal((3, runs, steps), dtype=np.float32)
    loss = 2 + 8 * step**-0.3 + 0.05 * noise[0]
    columns = (loss, lr, np.exp(0.1 * noise[1]), 30 * lr * np.exp(0.1 * noise[2]), 90 + step**0.4)
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)


def noise_bytes(run: np.ndarray) -> float:
    """The entropy of a step of `make_values`: its three normal draws, as rounded to float32."""
    noisy = run[:, [0, 2, 3]]
    sigma = np.column_stack([np.full(len(run), 0.05), 0.1 * noisy[:, 1:]])
    return np.log2(sigma * np.sqrt(2 * np.pi * np.e) / np.spacing(noisy)).sum(axis=1).mean() / 8


def write_csv(path: Path, rows: int, seed: int = 0) -> Path:
    table = np.column_stack([np.arange(rows), make_values(1, rows, seed)[0]])
    np.savetxt(path, table, "%.9g", ",", header=",".join(("step", *COLUMNS)), comments="")
    return path


def seconds(work: Callable[..., object], *arguments: object, repeats: int = 5) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def figures(text: str) -> dict[str, float]:
    return {name: float(value) for name, value in map(str.split, text.splitlines())}


def bench_command(*arguments: object, **options: object) -> list[str]:
    flags = (f"--{name}={value}" for name, value in options.items())
    return [*map(str, (BIN / "optatlas-bench", *arguments)), *flags]


def measure(*arguments: object, **options: object) -> dict[str, float]:
    return figures(subprocess.check_output(bench_command(*arguments, **options), text=True))


def fetch(url: str, token: str = "") -> bytes:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()


@dataclass
class Server:
    home: Path
    pid: int
    address: str
    http: str

    @property
    def environment(self) -> dict[str, str]:
        return {"OPTATLAS_DIR": str(self.home), "OPTATLAS_SERVER": self.address}

    def get(self, path: str) -> bytes:
        return fetch(self.http + path, (self.home / "token").read_text().strip())

    def optatlas(self, *arguments: object) -> bytes:
        command = [BIN / "optatlas", *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment)

    def load(self, values: np.ndarray, *flags: str, **options: object) -> dict[str, float]:
        """The generator's figures, and the server's CPU time once the streams were open."""
        values.tofile(self.home / "values")
        command = bench_command("load", self.home / "values", *flags, **options)
        with subprocess.Popen(
            command, env=self.environment, stdout=subprocess.PIPE, text=True
        ) as run:
            assert run.stdout
            text = run.stdout.readline()
            start = cpu_seconds(self.pid)
            for line in run.stdout:
                text += line
                used = cpu_seconds(self.pid) - start
        if run.returncode != 0:
            raise RuntimeError("the load generator failed")
        return {**figures(text), "cpu": used}


def serve(home: Path, *flags: str) -> contextlib.AbstractContextManager[Server]:
    listen = ("--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
    return _serve(home, [str(BIN / "optatlas-server"), *listen, *flags])


def serve_idly(home: Path) -> contextlib.AbstractContextManager[Server]:
    """A gRPC server that takes streams and does nothing with them."""
    return _serve(home, bench_command("idle-server"))


@contextlib.contextmanager
def _serve(home: Path, command: list[str]) -> Iterator[Server]:
    addresses = home / "data" / "addresses"
    addresses.unlink(missing_ok=True)
    home.mkdir(exist_ok=True)
    with (
        (home / "log").open("a") as log,
        subprocess.Popen(command, env={"OPTATLAS_DIR": str(home)}, stderr=log) as process,
    ):
        try:
            while not addresses.exists():
                if process.poll() is not None:
                    raise RuntimeError((home / "log").read_text())
                time.sleep(0.002)
            yield Server(home, process.pid, *addresses.read_text().split())
        finally:
            process.terminate()
