"""The case study of the Optimization Atlas paper, on Fashion-MNIST.

A small CNN is trained with SGD under two budgets. Halfway through each, two short pilots try a
doubled batch and Adam, and optatlas ranks the moves. Then every move is run to the end of the
budget, to see whether it was right. It needs PyTorch and the data set, but no server.

    apt-get install dataset-fashion-mnist
    python examples/fashion_mnist.py [FOLDER]
"""

import copy
import gzip
import sys
from pathlib import Path

import torch
from torch import nn

import optatlas
import optatlas.torch

BUDGETS = {"A": (64, 5000), "B": (32, 1000)}  # The batch size and the steps.
PILOT_SHARE = 0.2  # Of the examples that are left.
SGD_LR, ADAM_LR = 0.05, 1e-3
MOVES = ["no_action", "batch_double", "switch_adam"]


def load(folder):
    def read(name, header_bytes):
        data = gzip.decompress(Path(folder, f"train-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=header_bytes)

    images = read("images-idx3", 16).reshape(-1, 1, 28, 28) / 255
    return (images - images.mean()) / images.std(), read("labels-idx1", 8).long()


def small_cnn():
    return nn.Sequential(
        nn.Conv2d(1, 8, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 7 * 7, 10),
    )


def train(model, optimizer, run, data, steps, batch_size):
    images, labels = data
    for step in steps:
        batch = torch.randint(len(images), (batch_size,))
        loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(step=step, loss=loss, batch_size=batch_size)


@torch.no_grad()
def full_loss(model, data):
    images, labels = data
    logits = torch.cat([model(part) for part in images.split(1000)])
    return nn.functional.cross_entropy(logits, labels).item()


def study(name, batch_size, steps, data):
    torch.manual_seed(0)
    model, half = small_cnn(), steps // 2
    run = optatlas.start(f"fashion-{name}", planned_steps=steps)
    optimizer = optatlas.torch.track(torch.optim.SGD(model.parameters(), SGD_LR), run)
    train(model, optimizer, run, data, range(half), batch_size)
    print(f"\nBudget {name}: {steps:,} steps of batch {batch_size}. At step {half:,}:")
    print(run.diagnose().summary)

    branches = {"no_action": (model, optimizer, run, data, range(half, steps), batch_size)}
    for move in MOVES[1:]:
        twin, pilot = copy.deepcopy(model), optatlas.start(f"fashion-{name}-{move}")
        kind, lr = (
            (torch.optim.Adam, ADAM_LR) if move == "switch_adam" else (torch.optim.SGD, SGD_LR)
        )
        tried = optatlas.torch.track(kind(twin.parameters(), lr), pilot)
        factor = 2 if move == "batch_double" else 1
        ahead = range(half, half + (steps - half) // factor)  # Every move gets as many examples.
        length = int(PILOT_SHARE * len(ahead))
        train(twin, tried, pilot, data, ahead[:length], batch_size * factor)
        branches[move] = (twin, tried, pilot, data, ahead[length:], batch_size * factor)

    report = run.diagnose(moves=MOVES, pilots={move: branches[move][2] for move in MOVES[1:]})
    print(f"With the pilots: {report.recommendation.text}.")
    gains = {move.move: move.gain for move in report.moves}
    print(f"  {'move':14}{'predicted gain (90%)':28}{'final loss':>10}{'true gain':>11}")
    final = {}
    for move, branch in branches.items():
        train(*branch)
        branch[2].finish()
        final[move] = full_loss(branch[0], data)
        gain = gains.get(move) if move != "no_action" else None
        predicted = f"{gain.value:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})" if gain else ""
        print(
            f"  {move:14}{predicted:28}{final[move]:10.3f}{final['no_action'] - final[move]:+11.3f}"
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    fashion = load(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    for name, budget in BUDGETS.items():
        study(name, *budget, fashion)
