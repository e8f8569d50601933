import copy
import gc
import threading
import types
import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import optatlas
import optatlas.torch
from support import column, directive, eventually, exported, marks, points


def problem(examples=256):
    torch.manual_seed(0)
    inputs = torch.randn(examples, 5)
    targets = inputs.sum(1, keepdim=True) + torch.randn(examples, 1)
    model = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    return model, inputs, targets


def mse(model, inputs, targets):
    return torch.nn.functional.mse_loss(model(inputs), targets)


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


@pytest.fixture
def run():
    with optatlas.start(offline=True) as run:
        yield run


class OnDevice(torch.Tensor):
    """Claims to be on an accelerator, and notes each thread that reads it."""

    kind = "mps"
    readers: list

    @property
    def device(self):
        return types.SimpleNamespace(type=self.kind)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = function.__name__
        copies_behind = name == "to" and kwargs.get("non_blocking")
        if name in ("item", "__float__", "__bool__", "tolist", "cpu", "to") and not copies_behind:
            cls.readers.append(threading.current_thread())
        if copies_behind:
            function, args, kwargs = torch.Tensor.clone, args[:1], None
        return super().__torch_function__(function, types, args, kwargs)


@pytest.mark.parametrize("kind", ["mps", "cuda"])
def test_a_device_tensor_is_read_only_by_another_thread(run, monkeypatch, kind):
    copied = threading.Event()
    event = types.SimpleNamespace(record=lambda stream: None, query=copied.is_set)
    monkeypatch.setattr(torch.cuda, "Event", lambda: event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: None)
    monkeypatch.setattr(OnDevice, "kind", kind)
    monkeypatch.setattr(OnDevice, "readers", [], raising=False)
    total = torch.tensor(2.0).as_subclass(OnDevice)
    run.log(0, loss=total)
    total.zero_()
    run.log(1, loss=3.0)
    if kind == "cuda":
        run.flush(timeout=0.3)
        assert OnDevice.readers == []
    copied.set()
    assert column(points(run), "loss") == [2, 3]
    assert OnDevice.readers and threading.current_thread() not in OnDevice.readers


def test_the_tracker_reads_nothing_on_the_training_thread(run):
    reads = []

    class NoteReads(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            reads.extend([function] * ("_local_scalar_dense" in str(function)))
            return function(*args, **(kwargs or {}))

    # A meta tensor has no values at all, so no other way of reading them would work either.
    model, inputs, targets = (part.to("meta") for part in problem())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    tracker = optatlas.torch.Tracker(optimizer, run, variance=True)
    logged = {}
    run.add_source(lambda step, values: logged.update(values))
    with NoteReads():
        for _ in range(2):
            (loss := mse(model, inputs, targets)).backward()
        optimizer.step()
        run.log(0, loss=loss)
    assert reads == [] and tracker.measures_norms
    for name in ("grad_norm", "update_norm", "param_norm", "micro_grad_square"):
        assert logged[name].is_meta


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_no_graph_is_kept(run, device):
    saved = torch.ones(3, device=device)
    loss = (torch.ones(3, device=device, requires_grad=True) * saved).sum()
    alive = weakref.ref(saved)
    run.log(0, loss=loss)
    del saved, loss
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("order", ["log last", "log first", "closure"])
def test_the_tracker_records_each_steps_norms(run, order):
    model, inputs, targets = problem()
    untracked = copy.deepcopy(model)
    plain = torch.optim.AdamW(untracked.parameters(), lr=0.01)
    optimizer = optatlas.torch.track(torch.optim.AdamW(model.parameters(), lr=0.01), run)

    def backward():
        optimizer.zero_grad()
        (loss := mse(model, inputs, targets)).backward()
        return loss

    expected = []
    for step in range(5):
        before = flat(model.parameters())
        loss = optimizer.step(backward) if order == "closure" else backward()
        if order == "log first":
            run.log(step, loss=loss)
        if order != "closure":
            optimizer.step()
        if order != "log first":
            run.log(step, loss=loss)
        norms = {
            "grad_norm": flat(p.grad for p in model.parameters()).norm(),
            "param_norm": before.norm(),
            "update_norm": (flat(model.parameters()) - before).norm(),
        }
        expected.append({name: norm.item() for name, norm in norms.items()} | {"lr": 0.01})
        plain.zero_grad()
        mse(untracked, inputs, targets).backward()
        plain.step()
    for row, wanted in zip(points(run), expected, strict=True):
        assert {name: row[name] for name in wanted} == pytest.approx(wanted, rel=1e-5)
    assert torch.equal(flat(model.parameters()), flat(untracked.parameters()))
    settings = run.diagnose().trace.raw["settings"]
    assert (settings["optimizer"], settings["momentum"]) == ("adamw", 0.9)
    assert (settings["parameters"], settings["weight_decay"]) == ("57", 0.01)


@pytest.mark.parametrize("fused", [False, True])
def test_loss_scaling_is_undone_and_skips_are_flagged(run, fused):
    model, inputs, targets = problem()
    scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0, fused=fused)
    optatlas.torch.track(optimizer, run, scaler=scaler, variance=True)
    for step in range(4):
        optimizer.zero_grad()
        for _ in range(2):
            loss = mse(model, inputs, targets)
            scaler.scale(loss * (torch.inf if step == 1 else 0.5)).backward()
        scaler.step(optimizer)
        scaler.update()
        run.log(step, loss=loss)
    norm = flat(torch.autograd.grad(mse(model, inputs, targets), model.parameters())).norm().item()
    rows = points(run)
    assert [row.get("skipped", 0) for row in rows] == [0, 1, 0, 0]
    for row in rows[0], rows[2], rows[3]:
        assert row["grad_norm"] == pytest.approx(norm, rel=1e-5)
        assert row["micro_grad_square"] == pytest.approx(norm**2, rel=1e-5)


def per_example_variance(model, inputs, targets):
    gradients = [
        flat(torch.autograd.grad(mse(model, x, y), model.parameters()))
        for x, y in zip(inputs, targets, strict=True)
    ]
    return torch.stack(gradients).var(0, correction=0).sum().item()


def test_the_variance_agrees_with_per_example_gradients(server):
    model, inputs, targets = problem()
    direct = per_example_variance(model, inputs, targets)
    with optatlas.start("run") as run:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
        optatlas.torch.track(optimizer, run, variance=True)
        for step in range(500):
            optimizer.zero_grad()
            for batch in torch.randint(len(inputs), (4, 8)):
                (loss := mse(model, inputs[batch], targets[batch]) / 4).backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()
            run.log(step, loss=loss, batch_size=32, grad_norm=norm)
        assert "grad_variance" in run.diagnose().trace.columns
    estimates = [
        32 * (row["micro_grad_square"] - row["grad_norm"] ** 2) / (row["micro_batches"] - 1)
        for row in exported("--run", "run")
    ]
    print(f"estimated {sum(estimates) / 500:.2f}, direct {direct:.2f}")
    assert sum(estimates) / 500 == pytest.approx(direct, rel=0.06)


def test_armed_moves_outlast_a_scheduler_and_a_checkpoint():
    x = torch.zeros(1, requires_grad=True)
    x.grad = torch.ones(1)
    with optatlas.start(offline=True, armed_moves=["lr_down", "lr_cooldown", "stop"]) as run:
        optimizer = optatlas.torch.track(torch.optim.SGD([x], lr=1.0), run)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1.0)
        moves = {
            1: directive("lr_up", lr=3.0),  # It is not armed.
            2: directive("lr_down", lr=0.5),
            4: directive("lr_cooldown", cooldown_end_step="8"),
            6: directive("stop"),
        }
        for step in range(10):
            if step in moves:
                run.directives.offer(moves[step])
            if step == 6:
                saved = optimizer.state_dict()
                optimizer.load_state_dict(copy.deepcopy(saved))
            assert (run.directive(step) is not None) == (step == 6)
            optimizer.step()
            scheduler.step()
            run.log(step, loss=1.0, lr=scheduler.get_last_lr()[0])
    rates = [1, 1, 1, 0.5, 0.5, 0.5, 0.375, 0.25, 0.125, 0]
    assert column(points(run), "lr") == rates and x.item() == -sum(rates)
    assert [(m["step"], m["move_applied"]) for m in marks(run)] == [
        (2, "lr_down"),
        (4, "lr_cooldown"),
    ]


def test_armed_advice_from_a_server_is_applied(server):
    model, inputs, targets = problem()
    armed = ["lr_down", "lr_set", "lr_cooldown"]
    with optatlas.start("run", armed_moves=armed, planned_steps=1500) as run:
        optimizer = optatlas.torch.track(torch.optim.SGD(model.parameters(), lr=0.15), run)
        for step in range(1500):
            batch = torch.randint(len(inputs), (8,))
            optimizer.zero_grad()
            (loss := mse(model, inputs[batch], targets[batch])).backward()
            optimizer.step()
            run.log(step, loss=loss, batch_size=8)
            if step == 1300 and not marks(run):
                eventually(lambda: any(n.kind == "NOTICE_DIRECTIVE" for n in run.advice()))
        assert marks(run)[0]["directive_id"] > 0
    assert column(exported("--run", "run"), "lr")[-1] < 0.1


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers_leave_the_run_alone(server, method):
    with optatlas.start("run") as run:
        dataset = torch.utils.data.TensorDataset(torch.arange(20.0))
        dataset.run = run
        loader = torch.utils.data.DataLoader(dataset, num_workers=1, multiprocessing_context=method)
        for step, (value,) in enumerate(loader):
            run.log(step, loss=value)
    assert column(exported("--run", "run"), "loss") == list(range(20))
