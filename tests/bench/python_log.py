"""What it costs to log five floats a step: optatlas beside tensorboardX and Trackio.

The costs are CPU time. Each is the difference between a long run and a short one, so that
starting up does not count, and the median of three such pairs. "All processes" has the trainer's
other threads, its children and, for optatlas, the server.
"""

import csv
import os
import random
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time

SHORT_RUN = 1000
LONG_RUN = {
    "optatlas": 500_000,
    "tensorboardX": 20_000,
    "trackio": 20_000,
    "an empty call": 500_000,
}
BURST = 600_000
PAIRS = 3
KILLS = 20


DIAGNOSE = """
import optatlas, random, sys, time
losses = [2 + 8 * step**-0.3 + random.gauss(0, 0.05) for step in range(1, int(sys.argv[1]) + 1)]
start = time.perf_counter()
optatlas.diagnose(losses)
print(time.perf_counter() - start)
"""


def timed(loop, steps, first=0):
    start = time.thread_time()
    loop(range(first, steps))
    return time.thread_time() - start


def with_optatlas(steps):
    import optatlas

    def loop(steps):
        for step in steps:
            x = 1 / (step + 1)
            run.log(step=step, loss=x, lr=0.1, grad_norm=x, update_norm=x, param_norm=x)

    run = optatlas.start("bench")
    seconds = 0
    # A loop that does nothing else outruns the journal, so each burst must fit the queue.
    for first in range(0, steps, BURST):
        seconds += timed(loop, min(first + BURST, steps), first)
        assert run.flush(timeout=120)
    assert run.finish(timeout=120) and run.dropped == 0
    return seconds


def with_nothing(steps):
    def log(**values):
        pass

    def loop(steps):
        for step in steps:
            x = 1 / (step + 1)
            log(step=step, loss=x, lr=0.1, grad_norm=x, update_norm=x, param_norm=x)

    return timed(loop, steps)


def with_tensorboardx(steps):
    import tensorboardX

    def loop(steps):
        for step in steps:
            x = 1 / (step + 1)
            for tag in ("loss", "lr", "grad_norm", "update_norm", "param_norm"):
                writer.add_scalar(tag, x, step)

    with tensorboardX.SummaryWriter(os.environ["TENSORBOARD_DIR"]) as writer:
        return timed(loop, steps)


def with_trackio(steps):
    import trackio

    def loop(steps):
        for step in steps:
            x = 1 / (step + 1)
            values = {"loss": x, "lr": 0.1, "grad_norm": x, "update_norm": x, "param_norm": x}
            trackio.log(values, step=step)

    trackio.init(project="bench", embed=False, auto_log_cpu=False, auto_log_gpu=False)
    seconds = timed(loop, steps)
    trackio.finish()
    return seconds


TRAINERS = {
    "optatlas": with_optatlas,
    "tensorboardX": with_tensorboardx,
    "trackio": with_trackio,
    "an empty call": with_nothing,
}


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(tool, steps):
    """Seconds on the training thread, and in all processes."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
        probe.close()
        environment = os.environ | {
            "OPTATLAS_DIR": folder,
            "OPTATLAS_SERVER": address,
            "TENSORBOARD_DIR": folder,
            "TRACKIO_DIR": folder,
            "HF_HOME": folder,
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "GRADIO_ANALYTICS_ENABLED": "False",
        }
        before = children_seconds()
        server = None
        if tool == "optatlas":
            listen = ["optatlas-server", "--listen", address, "--http", "127.0.0.1:0"]
            server = subprocess.Popen(listen, env=environment, stderr=subprocess.PIPE)
            server.stderr.readline()  # It is serving.
        try:
            trainer = [sys.executable, __file__, tool, str(steps)]
            output = subprocess.check_output(trainer, env=environment, text=True)
        finally:
            if server:
                server.terminate()
                server.communicate()
        return float(output.split()[-1]), children_seconds() - before


def seconds_lost_to_sigkill():
    """The age, at the kill, of the last point in a busy trainer's journal."""
    code = """
import optatlas
run = optatlas.start("bench", offline=True)
print(run.journal, flush=True)
for step in range(10**9):
    run.log(step=step, loss=float(sum(range(20_000))))
"""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"OPTATLAS_DIR": folder}
        trainer = subprocess.Popen(
            [sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE
        )
        journal = trainer.stdout.readline().strip()
        time.sleep(random.uniform(0.3, 0.6))
        killed = time.time()
        trainer.kill()
        trainer.communicate()
        rows = subprocess.check_output(["optatlas", "export", journal], text=True).splitlines()
        return killed - float(list(csv.DictReader(rows))[-1]["wall_time"])


def python(folder, scale):
    for tool, steps in LONG_RUN.items():
        extra = steps * scale
        pairs = [(measure(tool, SHORT_RUN + extra), measure(tool, SHORT_RUN)) for _ in range(PAIRS)]
        thread, everything = (
            1e6 * statistics.median(long[i] - short[i] for long, short in pairs) / extra
            for i in (0, 1)
        )
        yield f"{tool}: {thread:.2f} µs a step on the training thread, {everything:.2f} in all"
    lost = max(seconds_lost_to_sigkill() for _ in range(KILLS))
    yield f"SIGKILL lost at most {lost:.2f} s of points in {KILLS} tries"
    for length in (1000 * scale, 1_000_000 * scale):
        took = subprocess.check_output([sys.executable, "-c", DIAGNOSE, str(length)], cwd=folder)
        yield f"optatlas.diagnose() of {length:,} losses: {1e3 * float(took):.0f} ms"


if __name__ == "__main__":
    print(TRAINERS[sys.argv[1]](int(sys.argv[2])))
