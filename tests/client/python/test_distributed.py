import collections
import json
import subprocess
import sys
from pathlib import Path

import pytest

import optatlas
from optatlas import _launch
from support import (
    PATIENCE,
    audit,
    column,
    directive,
    eventually,
    exported,
    free_port,
    journals,
    run_trainer,
    runs,
    status,
)

SHOW = "run = optatlas.start('run', offline=True); print(run.rank, run.world_size, run.id)"


@pytest.mark.parametrize(
    "variables",
    [
        {"RANK": "2", "WORLD_SIZE": "4", "SLURM_PROCID": "0", "SLURM_NTASKS": "1"},
        {"SLURM_PROCID": "2", "SLURM_STEP_NUM_TASKS": "4", "SLURM_NTASKS": "8"},
        {"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "4"},
        {"PMI_RANK": "2", "PMI_SIZE": "4"},
    ],
)
def test_the_rank_comes_from_the_launcher_and_only_rank_0_reports(variables):
    output, errors = run_trainer(SHOW + "; run.log(0, loss=1.0)", **variables)
    assert output.split()[:2] == ["2", "4"]
    assert errors == "" and journals() == []


@pytest.mark.parametrize(
    ("variables", "one_run"),
    [
        ({}, False),
        ({"SLURM_JOB_ID": "5"}, True),
        ({"SLURM_JOB_ID": "5", "SLURM_PTY_PORT": "1"}, False),
        ({"PMI_RANK": "0", "PMI_SIZE": "2", "PMI_KVSNAME": "kvs_1"}, True),
        ({"OPTATLAS_RUN_ID": "mine"}, True),
    ],
)
def test_which_processes_are_one_run(variables, one_run):
    assert (run_trainer(SHOW, **variables) == run_trainer(SHOW, **variables)) == one_run


def test_a_sweep_in_one_job_is_many_runs_but_resuming_is_not(monkeypatch):
    def run_id(arguments):
        monkeypatch.setattr(sys, "argv", ["train.py", *arguments.split()])
        monkeypatch.setattr(_launch, "_starts_by_name", collections.Counter())
        with optatlas.start("run", offline=True) as run:
            return run.id

    monkeypatch.setenv("SLURM_JOB_ID", "5")
    same = ["--lr 1", "--resume last.pt --lr 1", "--resume --lr 1 --local-rank=3 ckpt_path=a"]
    assert len(set(map(run_id, same))) == 1
    assert len(set(map(run_id, ["--lr 1", "--lr 2", "--lr 1 --lora-rank 4"]))) == 3


def test_ranks_that_cannot_agree_on_a_run_say_so():
    with pytest.raises(ValueError, match="same id"):
        optatlas.start("run", all_ranks=True, rank=0, world_size=2)


def test_a_move_that_cannot_reach_the_other_ranks_is_not_applied(caplog):
    with optatlas.start(offline=True, rank=0, world_size=2, armed_moves=["stop"]) as run:
        run.directives.offer(directive("stop"))
        assert not any(run.directive(step) for step in range(50))
    assert "cannot reach the other ranks" in caplog.text


def test_a_requeued_job_continues_its_run_and_another_job_does_not(server):
    code = """
        with optatlas.start("run") as run:
            requeues = int(os.environ.get("SLURM_RESTART_COUNT", 0))
            for step in range(5 * requeues, 5 * requeues + 10):
                run.log(step, loss=requeues)
            run.finish("finished" if requeues else "preempted")
    """
    run_trainer(code, SLURM_JOB_ID="5", OPTATLAS_OFFLINE="1")
    run_trainer(code, SLURM_JOB_ID="5", SLURM_RESTART_COUNT="1")
    assert column(exported("--run", "run"), "loss") == [0] * 5 + [1] * 10
    assert status("run") == "RUN_FINISHED"
    run_trainer(code, SLURM_JOB_ID="6")
    assert status("run-2") == "RUN_PREEMPTED"


def test_a_silent_rank_does_not_stall_the_run(server):
    server.kill()
    server.start("--rank-wait-seconds", "0.2")
    with optatlas.start("run", id="x", all_ranks=True, rank=0, world_size=2) as run:
        for step in range(10):
            run.log(step, loss=1.0)
        eventually(lambda: runs().get("run", {}).get("activity", {}).get("points") == "10")


def test_a_torchrun_job_loses_its_server_and_no_points(server):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    job = subprocess.Popen([*launcher, *meeting, Path(__file__).with_name("ddp_job.py")])
    try:
        for name, act in [("killed", server.kill), ("restarted", server.start)]:
            arrived = [Path(f"{name}-{rank}") for rank in range(2)]
            eventually(lambda a=arrived: job.poll() is not None or all(map(Path.exists, a)))
            act()
            Path(name).touch()
        assert job.wait(PATIENCE) == 0
    finally:
        job.terminate()
    first, second = (json.loads(Path(f"result-{rank}.json").read_text()) for rank in range(2))

    rows = exported("--run", "merged")
    assert column(rows, "step") == list(range(300))
    weighted = [(a + 3 * b) / 4 for a, b in zip(first["losses"], second["losses"], strict=True)]
    assert column(rows, "loss") == pytest.approx(weighted)
    assert set(column(rows, "batch_size")) == {16}
    assert sorted(runs()) == ["agreed", "merged", "variance"] and journals() == []
    assert column(exported("--run", "agreed"), "loss") == [0.5]

    # Had the ranks applied a move at different steps, their weights would differ.
    assert first["weights"] == second["weights"]
    assert first["directives"] == second["directives"] and len(first["directives"]) == 1
    applied = [notice["mark"] for notice in audit("merged") if "mark" in notice]
    assert [mark["move_applied"] for mark in applied] == ["lr_down", "batch_double"]
    step = int(applied[0]["step"])
    assert column(rows, "lr")[step : step + 2] == pytest.approx([0.01, 0.003])

    rows = exported("--run", "variance")
    estimate = sum(16 * (row["micro_grad_square"] - row["grad_norm"] ** 2) for row in rows) / 600
    print(f"estimated {estimate:.2f}, direct {first['direct']:.2f}")
    assert estimate == pytest.approx(first["direct"], rel=0.1)
