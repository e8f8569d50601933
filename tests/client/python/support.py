"""Real servers, trainers in processes of their own, and ways to read what they logged."""

import csv
import io
import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from optatlas.messages import Notice, decode

ROOT = Path(__file__).parents[3]
PATIENCE = 120


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return result


def attempt(*arguments):
    return subprocess.run(["optatlas", *map(str, arguments)], capture_output=True, text=True)


def cli(*arguments):
    done = attempt(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Server:
    """At OPTATLAS_SERVER, with its data in OPTATLAS_DIR."""

    def start(self, *flags, wait=True):
        addresses = ["--listen", os.environ["OPTATLAS_SERVER"], "--http", "127.0.0.1:0"]
        eager = ["--refresh-seconds", "1", "--diagnosis-cpu", "1"]
        self.process = subprocess.Popen(["optatlas-server", *addresses, *eager, *flags])
        if wait:
            eventually(lambda: attempt("runs").returncode == 0)

    def kill(self):
        self.process.kill()
        self.process.wait()


def exported(*source):
    rows = csv.DictReader(io.StringIO(cli("export", *source)))
    return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]


def points(run):
    """What a run that has no server logged."""
    run.flush()
    return exported(run.journal)


def column(rows, name):
    return [row[name] for row in rows if name in row]


def runs():
    return {run["name"]: run for run in json.loads(cli("runs", "--json"))["runs"]}


def status(name):
    return runs().get(name, {}).get("activity", {}).get("status")


def audit(name):
    records = json.loads(cli("audit", "list", "--run", name, "--json"))["records"]
    return [record["notice"] for record in records]


def journals():
    return list(Path(os.environ["OPTATLAS_DIR"]).glob("journals/*/*.journal"))


def marks(run):
    """The marks in a run's journal."""
    run.flush()
    data, offset, found = run.journal.read_bytes(), 12, []
    while offset < len(data):
        end = offset + 8 + int.from_bytes(data[offset : offset + 4], "little")
        if data[offset + 8 : end].startswith(b'M{"mark"'):
            found.append(json.loads(data[offset + 9 : end])["mark"])
        offset = end
    return found


def directive(move, **fields):
    raw = {"id": "7", "kind": "NOTICE_DIRECTIVE", "recommendation": {"move": move, **fields}}
    return decode(Notice, raw)


def start_trainer(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", "import os, time, optatlas\n" + textwrap.dedent(code)],
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_trainer(code, exit_code=0, **environment):
    """Returns what it printed, and what it printed as errors."""
    trainer = start_trainer(code, **environment)
    output, errors = trainer.communicate(timeout=PATIENCE)
    assert trainer.returncode == exit_code, errors
    return output, errors
