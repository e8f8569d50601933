"""Tries an installed package, with nothing on PATH but what came with it. scripts/wheel runs it."""

import os
import socket
import subprocess
import tempfile
import time

import optatlas

with tempfile.TemporaryDirectory() as home, socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{probe.getsockname()[1]}"
    probe.close()
    os.environ.update(OPTATLAS_DIR=home, OPTATLAS_SERVER=address)
    server = subprocess.Popen(["optatlas-server", "--listen", address, "--http", "127.0.0.1:0"])
    try:
        for _ in range(100):
            if subprocess.run(["optatlas", "doctor"], capture_output=True).returncode == 0:
                break
            time.sleep(0.1)
        with optatlas.start("installed") as run:
            for step in range(300):
                run.log(step=step, loss=0.95**step, lr=0.1)
        assert not run.journal.exists(), "the run was not delivered"
        report = optatlas.diagnose(run="installed")
        assert report.trace.points == 300
        print(report.summary)
    finally:
        server.terminate()
        server.wait()
