"""Whatever happens to the server, the disk or the process, the trainer goes on."""

import os
import signal
import subprocess
import sys
import time

import pytest

import optatlas
from optatlas import _uploader
from support import (
    ROOT,
    Server,
    attempt,
    column,
    eventually,
    exported,
    journals,
    points,
    run_trainer,
    runs,
    start_trainer,
    status,
)

TRAIN = """
run = optatlas.start("run")
for step in range(100):
    run.log(step=step, loss=1 / (step + 1))
"""


def test_with_no_server_the_journal_is_kept_and_the_next_run_delivers_it():
    output, errors = run_trainer(TRAIN + "print(run.diagnose().trace.points)")
    assert output == "100\n"
    assert errors.count("\n") == 1 and "no server answers" in errors and "doctor" in errors
    assert len(exported(*journals())) == 100

    server = Server()
    server.start()
    try:
        with optatlas.start("next"):
            eventually(lambda: status("run") == "RUN_FINISHED")
        assert len(exported("--run", "run")) == 100 and journals() == []
    finally:
        server.kill()


def test_a_hung_server_blocks_nothing_and_is_told_of_once(server, caplog, monkeypatch):
    monkeypatch.setattr(_uploader, "_SILENCE_WORTH_A_WARNING_SECONDS", 0.3)
    run = optatlas.start("run")
    assert run.flush()
    server.process.send_signal(signal.SIGSTOP)
    for step in range(50_000):
        run.log(step, loss=1.0)
    assert run.advice() == [] and not run.flush(timeout=0.1)
    eventually(lambda: "not answering" in caplog.text)
    assert not run.finish(timeout=1)
    assert len(caplog.records) == 1
    assert len(points(run)) == 50_000


def test_a_killed_trainer_loses_nothing_that_had_time_to_be_written(server):
    trainer = start_trainer(TRAIN + "print(flush=True); input()")
    trainer.stdout.readline()
    eventually(lambda: attempt("export", *journals()).stdout.count("\n") == 101)
    trainer.kill()
    trainer.communicate()
    eventually(lambda: status("run") == "RUN_FAILED" and journals() == [])
    assert len(exported("--run", "run")) == 100


def test_a_forked_child_neither_logs_nor_ends_the_run_nor_keeps_it_alive(server):
    trainer = start_trainer(
        TRAIN
        + """
if os.fork() == 0:
    run.log(step=500, loss=9.0)
    with optatlas.start("child") as own:
        own.log(step=0, loss=1.0)
    raise SystemExit
os.wait()
run.log(step=100, loss=0.0)
assert run.flush()
if os.fork() == 0:
    input()
print(flush=True)
os._exit(0)
"""
    )
    trainer.stdout.readline()
    eventually(lambda: status("run") == "RUN_FAILED")  # While the second child lives.
    _, errors = trainer.communicate("\n")
    assert errors.count("child process") == 1
    assert column(exported("--run", "run"), "step") == list(range(101))
    assert status("child") == "RUN_FINISHED"


@pytest.mark.parametrize(
    ("ending", "exit_code", "expected"),
    [
        ("", 0, "RUN_FINISHED"),
        ("1 / 0", 1, "RUN_FAILED"),
        ("with run: raise SystemExit(0)", 0, "RUN_FINISHED"),
        ("with run: raise SystemExit(143)", 143, "RUN_PREEMPTED"),
        ("run._uploader._process.kill(); run.finish('preempted')", 0, "RUN_PREEMPTED"),
    ],
)
def test_how_a_run_ended(server, ending, exit_code, expected):
    run_trainer(TRAIN + ending, exit_code)
    assert status("run") == expected
    assert len(exported("--run", "run")) == 100


def test_a_run_in_a_multiprocessing_child_is_finished(server):
    run_trainer("""
        import multiprocessing
        child = multiprocessing.get_context("fork").Process(
            target=lambda: optatlas.start("run").log(step=0, loss=1.0))
        child.start()
        child.join()
    """)
    assert status("run") == "RUN_FINISHED" and len(exported("--run", "run")) == 1


def test_a_disk_that_fills_and_is_freed_loses_nothing(server):
    _, errors = run_trainer("""
        import resource
        run = optatlas.start("run")
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, most))
        for step in range(1000):
            run.log(step=step, loss=1.0)
        assert not run.flush(timeout=0.5)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    """)
    assert errors.count("cannot write") == 1
    assert column(exported("--run", "run"), "step") == list(range(1000))


def test_a_home_that_cannot_be_made_raises_nothing(tmp_path, caplog):
    (tmp_path / "home").write_text("a file is in the way")
    with optatlas.start("run") as run:
        run.log(0, loss=1.0)
    assert "cannot write" in caplog.text and "did not reach" in caplog.text


def test_dropped_points_are_counted_and_reported(server, caplog):
    with optatlas.start("run", max_queued_points=10) as run:
        for step in range(5000):
            run.log(step, loss=1.0)
    assert run.dropped > 0 and f"{run.dropped} points were dropped" in caplog.text
    assert int(runs()["run"]["activity"]["dropped"]) == run.dropped
    assert len(exported("--run", "run")) == 5000 - run.dropped


def test_a_backlog_is_written_in_order():
    with optatlas.start(offline=True) as run:
        for step in range(30_000):
            run.log(step, loss=1.0)
            if step % 7000 == 0:
                time.sleep(0.01)
                run.mark_checkpoint(step, "path")
    assert column(points(run), "step") == list(range(30_000))


def test_without_a_compiler_the_python_part_installs_and_says_it_cannot_upload(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", "site", str(ROOT)]
    no_compiler = {"CC": "/bin/false", "CXX": "/bin/false", "SKBUILD_BUILD_DIR": f"{tmp_path}/b"}
    subprocess.run(install, env=os.environ | no_compiler, check=True)
    bare = {"PYTHONPATH": "site", "PATH": str(tmp_path / "site/bin")}
    _, errors = run_trainer(TRAIN, **bare)
    assert errors.count("\n") == 1 and "cannot upload" in errors
    assert len(exported(*journals())) == 100
    launcher = subprocess.run(["optatlas"], env=bare, capture_output=True, text=True)
    assert launcher.returncode == 1 and "no optatlas program" in launcher.stderr
