"""A torchrun job for test_distributed.py, which it waits for through files in its folder."""

import json
import os
from pathlib import Path

import torch

import optatlas
import optatlas.torch
from support import directive, eventually
from test_torch import flat, mse, per_example_variance, problem

torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
model, inputs, targets = problem()
parallel = torch.nn.parallel.DistributedDataParallel(model)
torch.manual_seed(rank)


def train(run, optimizer, steps, examples):
    for step in steps:
        batch = torch.randint(len(inputs), (examples,))
        optimizer.zero_grad()
        (loss := mse(parallel, inputs[batch], targets[batch])).backward()
        optimizer.step()
        run.log(step, loss=loss, rank_batch_size=examples)
        if told := run.directive(step):
            result["directives"].append([step, told.id])
            run.mark_move(step, told)
        result["losses"].append(loss.item())


def meet(name):
    Path(f"{name}-{rank}").touch()
    eventually(Path(name).exists)


result = {"losses": [], "directives": [], "direct": per_example_variance(model, inputs, targets)}

with optatlas.start("merged", all_ranks=True) as run:
    optimizer = optatlas.torch.track(torch.optim.SGD(model.parameters(), lr=0.01), run)
    examples = 4 if rank == 0 else 12
    train(run, optimizer, range(100), examples)
    assert run.flush()
    train(run, optimizer, range(100, 150), examples)
    meet("killed")
    # Only while the server is away, so that these are the only directives.
    run.update(armed_moves=["lr_down", "batch_double"])
    for first, move in [(150, directive("lr_down", lr=0.003)), (200, directive("batch_double"))]:
        if rank == 0:
            run.directives.offer(move)
        train(run, optimizer, range(first, first + 50), examples)
    meet("restarted")
    run.update(armed_moves=[])
    train(run, optimizer, range(250, 300), examples)
    eventually(run.flush)
result["weights"] = flat(model.parameters()).tolist()
Path(f"result-{rank}.json").write_text(json.dumps(result))

# Only rank 0 reports this one.
model.load_state_dict(problem()[0].state_dict())
torch.manual_seed(rank)
with optatlas.start("variance", all_ranks=False) as run:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    train(run, optatlas.torch.track(optimizer, run, variance=True), range(600), 8)

# Without this variable the ranks have no name for their job, as on several nodes.
del os.environ["TORCHELASTIC_ERROR_FILE"]
with optatlas.start("agreed", all_ranks=True) as run:
    run.log(0, loss=float(rank))
torch.distributed.destroy_process_group()
