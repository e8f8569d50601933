"""Benchmarks of the server: through gRPC, the command line, /metrics and the pages."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

import peers
from harness import (
    make_values,
    measure,
    memory_mib,
    noise_bytes,
    seconds,
    serve,
    serve_idly,
    write_csv,
)

# Under the server's limit, with room for the probes.
MOST_STREAMS = 19_000


def ingest(folder: Path, scale: int) -> Iterator[str]:
    """100 runs, five values a step, as fast as they are acknowledged."""
    runs = 100
    for batch, length, peer_steps in ((1, 3000, 300), (16, 32_000, 4800), (256, 51_200, 51_200)):
        steps = length * scale
        values = make_values(runs, steps)
        home = folder / f"ours-{batch}"
        with serve(home) as server:
            ours = runs * steps / server.load(values, runs=runs, steps=steps, batch=batch)["cpu"]
            memory = memory_mib(server.pid, "VmHWM")
        with serve_idly(folder / f"idle-{batch}") as server:
            grpc = runs * steps / server.load(values, runs=runs, steps=steps, batch=batch)["cpu"]
        sqlite = measure("sqlite", folder / f"{batch}.db", batch=batch)["steps_per_second"]
        limit = 1 / (1 / grpc + 1 / sqlite)
        theirs, their_size = peers.victoria_metrics(
            folder / f"peer-{batch}", values[:, :peer_steps], batch
        )
        yield (
            f"{batch} a message: {ours:,.0f} steps a CPU-second in {memory:.0f} MiB; "
            f"VictoriaMetrics {theirs:,.0f} ({ours / theirs:.1f}x); gRPC alone {grpc:,.0f}, "
            f"SQLite alone {sqlite:,.0f}, both {limit:,.0f} ({ours / limit:.2f}x)"
        )
    size = (home / "data" / "optatlas.db").stat().st_size / (runs * steps)
    yield (
        f"disk: {size:.1f} bytes a step; VictoriaMetrics {their_size:.1f}; "
        f"the entropy of the noise {noise_bytes(values[0]):.1f}"
    )


def streams(folder: Path, scale: int) -> Iterator[str]:
    """Ten steps a second on each stream, for 30 seconds. A batch of 0 keeps the server's pace."""
    loads = [(500, 1, 0), (5000, 1, 0), (1, 1024 * scale, 0)]
    if scale == 1:
        loads.append((5000, 1, 1))
    for few_runs, ranks, batch in loads:
        runs = min(few_runs * scale, MOST_STREAMS) if ranks == 1 else 1
        values = make_values(runs * ranks, 300)
        load = {"runs": runs, "ranks": ranks, "steps": 300, "rate": 10}
        with serve(folder / f"{few_runs}-{batch}") as server:
            got = server.load(values, "--probe", batch=batch, **load)
            memory = memory_mib(server.pid, "VmHWM")
        with serve_idly(folder / "idle") as server:
            idle = server.load(values, batch=got["batch"], **load)
        yield (
            f"{runs:,} runs of {ranks:,} ranks, {got['batch']:.0f} a message: "
            f"{got['seconds']:.0f} s, {got['cpu'] / got['seconds']:.2f} cores, {memory:,.0f} MiB; "
            f"p99 of {got['probes']:.0f}: event {got['event_p99_ms']:.0f} ms, "
            f"query {got['query_p99_ms']:.0f} ms; "
            f"gRPC alone {idle['cpu'] / idle['seconds']:.2f} cores"
        )


def large(folder: Path, scale: int) -> Iterator[str]:
    """Ten runs of ten million points, and a thousand short ones."""
    points, runs, rows = 10_000_000 * scale, 1000 * scale, 1_000_000 * scale
    names = [f"--run=run-{run}" for run in range(runs)]
    start = time.perf_counter()
    with serve(folder) as server:
        server.optatlas("runs")
        empty = time.perf_counter() - start
        server.load(make_values(1, points), prefix="long", runs=10, steps=points, batch=4096)
        server.load(make_values(runs, 2000), runs=runs, steps=2000, batch=500)
        took = seconds(server.optatlas, "portfolio", *names, repeats=1)
        yield f"portfolio of {runs:,} runs that have only just arrived: {1e3 * took:.0f} ms"
        while b"\noptatlas_diagnosis_queue_runs 0\n" not in server.get("/metrics"):
            time.sleep(1)
    start = time.perf_counter()
    with serve(folder) as server:
        server.optatlas("diagnose", "--run", "long-0")
        yield (
            f"from a start with {10 * points + 2000 * runs:,} points to the first report: "
            f"{time.perf_counter() - start:.3f} s; with none, to the first answer: {empty:.3f} s"
        )
        for path in ("/healthz", "/metrics", "/", "/run?name=run-1", "/run?name=long-1"):
            yield f"GET {path}: {1e3 * seconds(server.get, path):.1f} ms"
        took = seconds(server.optatlas, "portfolio", *names)
        yield f"portfolio of {runs:,} runs: {1e3 * took:.0f} ms"
        for command in (
            "--version",
            "diagnose --run run-1",
            "diagnose --run long-1",
            "compare --run run-1 --run run-2",
            "compare --run long-1 --run long-2",
            "runs",
            "audit replay 1",
            "audit verify",
            "atlas classes",
            "export --run run-1",
        ):
            yield f"{command}: {1e3 * seconds(server.optatlas, *command.split()):.0f} ms"
        yield f"the server after these: {memory_mib(server.pid, 'VmHWM'):.0f} MiB"
        log = write_csv(folder / "sent.csv", rows)
        for command in (("send", log), ("export", "--run", "sent")):
            took = seconds(server.optatlas, *command, repeats=1)
            yield f"{command[0]} of {rows:,} rows: {took:.2f} s"


def soak(folder: Path, scale: int) -> Iterator[str]:
    """For 20 minutes, 30 new runs every 10 seconds, each deleted a minute after it ends."""
    with serve(folder, "--retention-days", str(1 / 1440)) as server:
        for wave in range(1, 120 * scale + 1):
            values = make_values(30, 2000, seed=wave)
            server.load(values, prefix=wave, runs=30, steps=2000, batch=50, rate=200)
            server.optatlas("diagnose", "--run", f"{wave}-0")
            series = sum(not line.startswith(b"#") for line in server.get("/metrics").splitlines())
            if wave % 12 == 0:
                files = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
                log_mib = (folder / "data" / "optatlas.db-wal").stat().st_size / 2**20
                yield (
                    f"{30 * wave} runs: {memory_mib(server.pid):.0f} MiB, {files} files, "
                    f"WAL {log_mib:.0f} MiB, {series} series"
                )
        yield server.optatlas("audit", "verify").decode().strip()
