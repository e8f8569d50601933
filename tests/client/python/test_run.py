import json
import math
import os
import pickle
import re
import threading

import numpy as np
import pytest

import optatlas
from optatlas import _schema, messages
from support import (
    ROOT,
    audit,
    cli,
    column,
    directive,
    eventually,
    exported,
    journals,
    marks,
    points,
    runs,
)


def proto_fields(message):
    text = "".join(path.read_text() for path in (ROOT / "proto/optatlas/v1").glob("*.proto"))
    body = re.search(rf"^(?:message|enum) {message} {{(.*?)^}}", text, re.S | re.M)[1]
    return {name: int(number) for name, number in re.findall(r"(\w+) = (\d+);", body)}


def test_names_are_those_of_the_api():
    columns = {name[7:].lower(): 1 << (n - 1) for name, n in proto_fields("Column").items() if n}
    assert columns == _schema.COLUMN_BITS
    assert set(_schema.Settings.__annotations__) <= set(proto_fields("RunSettings"))
    for kind in messages.Message.__subclasses__():
        assert set(kind.__annotations__) <= set(proto_fields(kind.__name__)), kind


def test_every_column_reaches_the_server_and_the_journal_is_removed(server):
    logged = {name: index + 0.5 for index, name in enumerate(reversed(_schema.COLUMN_BITS))}
    with optatlas.start("all", optimizer="SGD", parameters=np.int64(7), group="g") as run:
        run.log(step=3, **logged)
    assert exported("--run", "all") == [{"step": 3, **logged}]
    assert runs()["all"]["activity"]["status"] == "RUN_FINISHED"
    settings = runs()["all"]["settings"]
    assert (settings["optimizer"], settings["parameters"], settings["group"]) == ("sgd", "7", "g")
    assert os.listdir(run.journal.parent) == []


def test_values_of_any_numeric_type():
    with optatlas.start(offline=True) as run:
        array = np.array([1.5])
        run.log(np.int64(0), loss=array, lr=np.float32(0.5), skipped=True, grad_norm=None)
        array[0] = 9
        run.log(1.0, loss=math.inf)
        run.log(2, loss=math.nan)
    first, second, third = points(run)
    assert first.pop("wall_time") > 0
    assert first == {"step": 0, "loss": 1.5, "lr": 0.5, "skipped": 1}
    assert second["loss"] == math.inf and math.isnan(third["loss"])


def test_bad_values_are_left_out_with_one_warning_each(caplog):
    with optatlas.start(offline=True) as run:
        for step in range(3):
            run.log(step, loss=1.0, accuracy=0.5)
            run.log(step, lr="fast", grad_norm=np.ones(2))
            run.log(step, examples=10**400)
            run.log(None, loss=2.0)
            run.log(2**70, loss=2.0)
    assert column(points(run), "loss") == [1, 1, 1]
    for word in ("accuracy is", "lr at", "grad_norm at", "examples at", "its step"):
        assert caplog.text.count(word) == 1


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"name": ""}, ValueError),
        ({"name": "a\nb"}, ValueError),
        ({"id": "x" * 201}, ValueError),
        ({"rank": 2, "world_size": 2}, ValueError),
        ({"f_star": math.nan}, ValueError),
        ({"optimiser": "sgd"}, TypeError),
    ],
)
def test_wrong_arguments_raise_before_anything_is_written(arguments, error):
    with pytest.raises(error):
        optatlas.start(**arguments)
    assert journals() == []


def test_a_rejected_setting_is_told_and_costs_no_points(server, caplog):
    with optatlas.start("run", momentum=1.5) as run:
        run.log(0, loss=1.0)
    assert "momentum must be" in caplog.text
    assert len(exported("--run", "run")) == 1


def test_runs_and_threads_share_a_process(server, caplog):
    def train(run, level):
        for step in range(2000):
            run.log(step, loss=level)

    with optatlas.start("twin") as first:
        assert first.flush()
        with optatlas.start("twin") as second:
            threads = [threading.Thread(target=train, args=a) for a in [(first, 1), (second, 2)]]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    assert second.name == "twin-2" and '"twin-2"' in caplog.text
    assert column(exported("--run", "twin"), "loss") == [1] * 2000
    assert column(exported("--run", "twin-2"), "loss") == [2] * 2000


@pytest.mark.parametrize("how", ["id", "resume"])
def test_a_resume_supersedes_the_steps_that_it_repeats(server, how):
    with optatlas.start("run") as run:
        for step in range(10):
            run.log(step, loss=1.0)
    with optatlas.start("run", **{"id": run.id} if how == "id" else {"resume": True}) as again:
        for step in range(5, 12):
            again.log(step, loss=2.0)
    assert again.id == run.id
    assert column(exported("--run", "run"), "loss") == [1] * 5 + [2] * 7


def test_a_copy_of_a_run_records_nothing_and_holds_no_token(monkeypatch, caplog):
    monkeypatch.setenv("OPTATLAS_TOKEN", "hush")
    with optatlas.start(offline=True) as run:
        run.log(0, loss=1.0)
        assert b"hush" not in pickle.dumps(run)
        with pickle.loads(pickle.dumps(run)) as copy:
            copy.log(1, loss=2.0)
    assert copy.id == run.id and "child process" in caplog.text
    assert len(points(run)) == 1


def test_only_armed_moves_are_given_and_each_once():
    with optatlas.start(offline=True, armed_moves=["lr_down"]) as run:
        run.directives.offer(directive("lr_up"))
        assert run.directive(1) is None
        run.directives.offer(directive("lr_down"))
        run.mark_move(2, run.directive(2))
        assert run.directive(3) is None
        run.directives.offer(directive("lr_down"))
        run.mark_move(4, "batch_double")  # The directive did not know of this.
        assert run.directive(5) is None
    assert marks(run) == [
        {"step": 2, "move_applied": "lr_down", "directive_id": 7},
        {"step": 4, "move_applied": "batch_double"},
    ]


def train_until_broken(run):
    noise = np.random.default_rng(0).normal(0, 0.01, 400)
    for step in range(400):
        run.log(step, loss=1 + 0.99**step + noise[step] if step < 300 else math.nan, lr=0.1)
        if step in (100, 200):
            run.mark_checkpoint(step, f"{step}.pt")
    run.withdraw_checkpoint(200, "200.pt")


def test_a_rollback_is_directed_once_though_the_uploader_and_the_server_restart(server):
    with optatlas.start("run", armed_moves=["rollback"]) as run:
        train_until_broken(run)
        told = eventually(lambda: run.directive(400))
        assert (told.rollback.checkpoint, told.rollback.step) == ("100.pt", 100)
        assert any(n.event and n.event.kind == "EVENT_NON_FINITE" for n in run.advice())

        server.kill()
        run._uploader._process.kill()
        server.start()
        run.mark_move(100, told)
        applied = eventually(lambda: [n for n in run.advice() if n.kind != "NOTICE_EVENT_UPDATED"])
        assert all(notice.id > told.id for notice in applied)
        assert run.directive(401) is None
    answers = [n["mark"]["directive_id"] for n in audit("run") if "mark" in n]
    assert answers == [str(told.id)]


def test_a_report_is_the_same_from_the_server_the_journal_and_arrays(server):
    table = {"step": np.arange(300), "loss": 0.95 ** np.arange(300), "lr": [0.1] * 300}
    reports = [optatlas.diagnose(table, f_star=0)]
    for offline in (False, True):
        with optatlas.start("run", offline=offline) as run:
            for step, loss in enumerate(table["loss"]):
                run.log(step, loss=loss, lr=0.1)
            reports.append(run.diagnose(f_star=0))
        assert run.diagnose(f_star=0).ceiling == reports[-1].ceiling
    assert reports[0].ceiling == reports[1].ceiling == reports[2].ceiling
    assert reports[0].ceiling.label == "CEILING_CURVATURE"
    assert reports[0].ceiling.contraction.value == pytest.approx(0.95, abs=1e-3)
    assert (reports[1].trace.points, reports[1].trace.last_step) == (300, 299)
    assert optatlas.diagnose(run="run", f_star=0).ceiling == reports[0].ceiling
    assert sum(n["kind"] == "NOTICE_RECOMMENDATION_SERVED" for n in audit("run")) == 3


def test_diagnose_passes_options_and_displays():
    losses = 1 + 0.99 ** np.arange(500) + np.random.default_rng(0).normal(0, 0.02, 500)
    report = optatlas.diagnose(
        {"loss": losses, "lr": [0.1] + [None] * 499},
        moves=["lr_down", "<mine>"],
        define="<mine>",
        cost={"lr_down": 3},
        schedule={"step": [600, 700], "lr": [0.1, 0.05]},
    )
    assert {move.move: move.cost for move in report.moves}["lr_down"] == 3
    assert [point.step for point in report.forecast.points] == [600, 700]
    assert str(report) == report.summary == report.raw["summary"]
    assert "<table>" in report._repr_html_() and "&lt;mine&gt;" in report._repr_html_()


def test_diagnose_reads_files_and_names_faults(tmp_path):
    path = tmp_path / "-log.csv"
    path.write_text("step,loss\n" + "".join(f"{k},{1 / k}\n" for k in range(1, 200)))
    assert optatlas.diagnose(path.name).raw == json.loads(cli("diagnose", path, "--json"))
    assert math.isnan(optatlas.diagnose([1.0, 0.5, math.nan]).trace.last_loss)
    with pytest.raises(optatlas.Error, match=r"missing\.csv"):
        optatlas.diagnose("missing.csv")
    with pytest.raises(optatlas.Error, match="no server answers"):
        optatlas.diagnose(run="any")
    with pytest.raises(ValueError, match="differ in length"):
        optatlas.diagnose({"loss": [1, 2], "lr": [1]})


def test_a_directive_that_the_trainer_has_overtaken_is_never_given(server):
    with optatlas.start("run", armed_moves=["rollback"]) as run:
        train_until_broken(run)
        eventually(lambda: any(n.kind == "NOTICE_DIRECTIVE" for n in run.advice()))
        for step in range(100, 400):  # It goes back by itself.
            run.log(step, loss=1 + 0.99**step, lr=0.1)
        assert run.flush()
        assert run.directive(400) is None
