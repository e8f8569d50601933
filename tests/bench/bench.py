"""Measures optatlas through each interface, beside its peers. Run it with ./dev bench [NAME...]."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import peers
from harness import BIN, COLUMNS, cpu_seconds, figures, make_values, memory_mib, serve


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def ingest(folder: Path) -> Iterator[str]:
    """100 runs, five values a step, as fast as they are acknowledged."""
    runs = 100
    for batch, steps, peer_steps in ((1, 3000, 300), (16, 32_000, 4800), (256, 51_200, 51_200)):
        values = make_values(runs, steps)
        home = folder / f"ours-{batch}"
        with serve(home) as server:
            cpu = server.load(values, "--runs", runs, "--steps", steps, "--batch", batch)["cpu"]
        ours = runs * steps / cpu
        theirs, their_size = peers.victoria_metrics(
            folder / f"peer-{batch}", values[:, :peer_steps], batch
        )
        yield (
            f"{batch} a message: {ours:,.0f} steps a CPU-second; "
            f"VictoriaMetrics {theirs:,.0f} ({ours / theirs:.1f}x)"
        )
    size = (home / "data" / "optatlas.db").stat().st_size / (runs * steps)
    yield f"disk: {size:.1f} bytes a step; VictoriaMetrics {their_size:.1f}"


def library(_: Path) -> Iterator[str]:
    peer = peers.page_hinkley_ns(make_values(1, 500_000)[0, :, 0].tolist())
    for points in (1000, 100_000, 10_000_000):
        command = [BIN / "optatlas-bench", "library", "--points", str(points)]
        got = figures(subprocess.check_output(command, text=True))
        yield f"{points:,} points: a report takes {got['report_ms']:.2f} ms"
    yield (
        f"drift: {got['drift_ns']:.0f} ns a point; "
        f"Page-Hinkley {peer:.0f} ({peer / got['drift_ns']:.1f}x)"
    )
    yield f"drift and windows: {got['add_ns']:.0f} ns a point"
    yield f"Log(): {got['log_ns']:.0f} ns"


def csv(folder: Path) -> Iterator[str]:
    for rows in (1000, 100_000, 1_000_000):
        path = folder / f"{rows}.csv"
        table = np.column_stack([np.arange(rows), make_values(1, rows)[0]])
        np.savetxt(path, table, "%.9g", ",", header=",".join(("step", *COLUMNS)), comments="")
        command = [BIN / "optatlas", "diagnose", path]
        ours = seconds(lambda command=command: subprocess.check_output(command))
        theirs = statistics.median(peers.pandas_read_seconds(path) for _ in range(5))
        yield (
            f"{rows:,} rows: diagnosed in {1e3 * ours:.0f} ms; "
            f"pandas reads them in {1e3 * theirs:.0f} ({theirs / ours:.2f}x)"
        )


def streams(folder: Path) -> Iterator[str]:
    """Ten steps a second on each stream, for 30 seconds."""
    for runs, ranks, batch in ((500, 1, 1), (5000, 1, 10), (5000, 1, 1), (1, 1024, 1)):
        with serve(folder / f"{runs}-{ranks}-{batch}") as server:
            flags = (
                "--runs",
                runs,
                "--ranks",
                ranks,
                "--batch",
                batch,
                "--steps",
                300,
                "--rate",
                10,
            )
            got = server.load(make_values(runs * ranks, 300), *flags, "--probe")
            yield (
                f"{runs:,} runs of {ranks:,} ranks, {batch} a message: {got['seconds']:.0f} s, "
                f"{got['cpu'] / got['seconds']:.2f} cores, "
                f"{memory_mib(server.pid, 'VmHWM'):,.0f} MiB; p99 of "
                f"{got['probes']:.0f}: event {got['event_p99_ms']:.0f} ms, "
                f"query {got['query_p99_ms']:.0f} ms"
            )


def large(folder: Path) -> Iterator[str]:
    """Ten runs of ten million points, and a thousand short ones."""
    with serve(folder) as server:
        server.load(
            make_values(1, 10_000_000),
            "--prefix",
            "long",
            "--runs",
            10,
            "--steps",
            1e7,
            "--batch",
            4096,
        )
        server.load(make_values(1000, 2000), "--runs", 1000, "--steps", 2000, "--batch", 500)
        # Until background diagnosis has caught up and the server is idle.
        before = -1.0
        while (used := cpu_seconds(server.pid)) - before > 0.04:
            before = used
            time.sleep(2)
    start = time.perf_counter()
    with serve(folder) as server:
        server.optatlas("diagnose", "--run", "long-0")
        yield (
            "from a start with 102 million points to the first report: "
            f"{time.perf_counter() - start:.2f} s"
        )
        names = [word for run in range(1000) for word in ("--run", f"run-{run}")]
        for what, work in {
            "a portfolio of 1,000 runs": lambda: server.optatlas("portfolio", *names),
            "a scrape": lambda: server.get("/metrics"),
            "the list of runs as a page": lambda: server.get("/"),
            "the page of a 10-million-point run": lambda: server.get("/run?name=long-1"),
        }.items():
            yield f"{what}: {1e3 * seconds(work):.0f} ms"


def soak(folder: Path) -> Iterator[str]:
    """For 20 minutes, 30 new runs every 10 seconds, each deleted a minute after it ends."""
    with serve(folder, "--retention-days", str(1 / 1440)) as server:
        for wave in range(1, 121):
            flags = ("--prefix", wave, "--runs", 30, "--steps", 2000, "--batch", 50, "--rate", 200)
            server.load(make_values(30, 2000, seed=wave), *flags)
            server.optatlas("diagnose", "--run", f"{wave}-0")
            series = sum(not line.startswith(b"#") for line in server.get("/metrics").splitlines())
            if wave % 12 == 0:
                files = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
                log_mib = (folder / "data" / "optatlas.db-wal").stat().st_size / 2**20
                yield (
                    f"{30 * wave} runs: {memory_mib(server.pid):.0f} MiB, {files} files, "
                    f"WAL {log_mib:.0f} MiB, {series} series"
                )
        yield server.optatlas("audit", "verify").strip()


def main() -> None:
    usual = (ingest, library, csv, streams, large)
    benchmarks = {benchmark.__name__: benchmark for benchmark in (*usual, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(benchmarks)}; by default all but soak"
    )
    names = parser.parse_args().names
    if unknown := set(names) - set(benchmarks):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    for benchmark in [benchmarks[name] for name in names] or usual:
        # Beside the build, since a temporary folder may be in memory, where a sync is free.
        with tempfile.TemporaryDirectory(dir=BIN.parent) as folder:
            for line in benchmark(Path(folder)):
                print(f"{benchmark.__name__}: {line}", flush=True)


if __name__ == "__main__":
    main()
