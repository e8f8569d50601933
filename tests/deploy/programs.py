"""Real programs on loopback, for the tests of this folder."""

import http.client
import json
import math
import os
import random
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
BIN = ROOT / "build/bin"
ANY_PORTS = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]

SCRIPT_NAME = "</script><script>window.hacked=1</script><img src=x onerror=window.hacked=1>"


def until(probe, seconds=60):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def listens(address):
    host, port = address.split(":")
    with socket.socket() as client:
        return client.connect_ex((host, int(port))) == 0


def rows(first, last, loss=None):
    """CSV of a noisy descent. `loss` overrides it at some steps."""
    lines = ["step,loss,lr\n"] if first == 0 else []
    for step in range(first, last):
        usual = 2 + 8 / math.sqrt(step + 10) + random.Random(step).gauss(0, 0.02)
        lines.append(f"{step},{(loss or {}).get(step, usual)!r},0.001\n")
    return "".join(lines)


def spike(step):
    """For `rows`: a jump to 9 that dies away."""
    return {step + k: 2.2 + 6.8 * 0.8**k if k else 9.0 for k in range(25)}


def append(path, text):
    with path.open("a") as file:
        file.write(text)


class Home:
    """An OPTATLAS_DIR, and the processes that use it. They end when it is closed."""

    def __init__(self, path):
        self.path = path
        self.path.mkdir(exist_ok=True)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("OPTATLAS_")}
        self.env |= {"OPTATLAS_DIR": str(path), "PATH": f"{BIN}:{os.environ['PATH']}"}
        self.log = path / "log"
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        if self.log.exists():
            print(self.log.read_text())

    def run(self, *command, check=True, **options):
        done = subprocess.run(
            command, env=self.env, capture_output=True, text=True, timeout=120, **options
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout if check else done

    def start(self, *command, **options):
        with self.log.open("a") as log:
            process = subprocess.Popen(
                command, env=self.env, **({"stdout": log, "stderr": log} | options)
            )
        self._processes.append(process)
        return process

    def serve(self, *flags, data="data", program="optatlas-server", **options):
        """Starts a server, and makes it the one that commands use."""
        addresses = self.path / data / "addresses"
        addresses.unlink(missing_ok=True)
        ports = [] if "--listen" in flags else ANY_PORTS
        process = self.start(program, "--data", self.path / data, *ports, *flags, **options)
        until(lambda: addresses.exists() or process.poll() is not None)
        self.env["OPTATLAS_SERVER"], self.url = addresses.read_text().split()
        self.token = self.run("optatlas-server", "token", "--read-only").strip()
        return process

    def send(self, name, text, *flags, group="", follow=False):
        """Returns the file, which a followed run goes on reading."""
        path = self.path / f"{len(list(self.path.glob('*.csv')))}.csv"
        path.write_text(text)
        command = ["optatlas", "send", path, "--run", name, "--group", group, *flags]
        if follow:
            self.start(*command, "--follow")
            until(lambda: self.runs("--group", group).get(name, {}).get("standing"))
        else:
            self.run(*command)
        return path

    def runs(self, *flags):
        listed = json.loads(self.run("optatlas", "runs", "--json", *flags))
        return {run["name"]: run for run in listed["runs"]}

    def get(self, path, method="GET", **headers):
        """Gives the status and the body. The token is sent unless it is replaced."""
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=30)
        connection.request(
            method, path, headers={"Authorization": f"Bearer {self.token}"} | headers
        )
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    def page(self, path):
        status, body = self.get(path, Accept="application/json")
        assert status == 200, body
        return json.loads(body)
