"""Each callback must log the losses that the model really had."""

import math
import os

import keras
import lightning
import numpy as np
import optuna
import pytest
import torch
import transformers

import optatlas
import optatlas.keras
import optatlas.lightning
import optatlas.optuna
import optatlas.transformers
from support import column, directive, exported, marks, points, runs, status
from test_torch import flat, mse, problem


def means(values, groups):
    rest = iter(values)
    return [sum(next(rest) for _ in range(group)) / group for group in groups]


class Regression(torch.nn.Module):
    def __init__(self, nan_at=None):
        super().__init__()
        self.network, inputs, targets = problem(40)
        self.data = [{"x": x, "labels": y} for x, y in zip(inputs, targets, strict=True)]
        self.losses, self.nan_at = [], nan_at

    def forward(self, x, labels):
        loss = mse(self.network, x, labels) + (math.nan if len(self.losses) == self.nan_at else 0)
        if self.training:
            self.losses.append(loss.item())
        return {"loss": loss}


def hugging_face(model, data, **arguments):
    defaults = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 4}
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True}
    arguments = transformers.TrainingArguments("out", **defaults | quiet | arguments)
    return transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data)


def test_hugging_face_losses_norms_and_checkpoints():
    model = Regression(nan_at=5)
    trainer = hugging_face(
        model,
        model.data,
        num_train_epochs=2,
        logging_steps=3,
        save_steps=2,
        save_total_limit=2,
        eval_strategy="epoch",
    )
    callback = optatlas.transformers.OptatlasCallback(trainer, "run", offline=True)
    trainer.add_callback(callback)
    trainer.train()
    rows = points(callback.run)
    assert column(rows, "loss") == pytest.approx(means(model.losses, [4, 4, 2] * 2), nan_ok=True)
    assert math.isnan(rows[1]["loss"]) and len(column(rows, "eval_loss")) == 2
    told = trainer.state.log_history[0]
    assert told["grad_norm"] > 1  # So it was clipped.
    assert (rows[2]["grad_norm"], rows[2]["lr"]) == (told["grad_norm"], told["learning_rate"])
    assert rows[2]["batch_size"] == 16
    names = [(*mark, os.path.basename([*mark.values()][1]))[1:] for mark in marks(callback.run)]
    assert names == [
        ("checkpoint_saved", "checkpoint-2"),
        ("checkpoint_saved", "checkpoint-4"),
        ("checkpoint_withdrawn", "checkpoint-2"),
        ("checkpoint_saved", "checkpoint-6"),
    ]


def test_hugging_face_language_model_resumes_its_run(server):
    tokens = torch.randint(16, (32, 8), generator=torch.Generator().manual_seed(0))
    data = [{"input_ids": row, "labels": row} for row in tokens]
    config = transformers.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
    for name, checkpoint in [("run", None), ("run", "out/checkpoint-3"), ("b", "out/checkpoint-3")]:
        model = transformers.GPT2LMHeadModel(config)
        trainer = hugging_face(model, data, max_steps=6, save_steps=3, logging_steps=1)
        trainer.add_callback(optatlas.transformers.OptatlasCallback(trainer, name, variance=True))
        trainer.train(checkpoint)
        told = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        rows = exported("--run", name)
        assert column(rows, "loss") == pytest.approx(told[3 * (name == "b") :], rel=1e-5)
        assert all(row["micro_grad_square"] > row["grad_norm"] ** 2 for row in rows)
    assert sorted(runs()) == ["b", "run"] and status("run") == "RUN_FINISHED"
    assert runs()["run"]["settings"]["planned_steps"] == "6"


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model, self.norms = Regression(), []

    def training_step(self, batch):
        return self.model(**batch)["loss"]

    def validation_step(self, batch):
        self.log("val_loss", self.model(**batch)["loss"], batch_size=4)

    def on_before_optimizer_step(self, optimizer):
        self.norms.append(flat(p.grad for p in self.parameters()).norm().item())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)


def fit(callback, epochs, checkpoint=None):
    module = Module()
    loader = torch.utils.data.DataLoader(module.model.data, batch_size=4)
    lightning.Trainer(
        callbacks=[callback],
        max_epochs=epochs,
        accumulate_grad_batches=4,
        gradient_clip_val=0.1,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(module, loader, loader, ckpt_path=checkpoint)
    return module


def test_lightning_losses_norms_and_checkpoints():
    callback = optatlas.lightning.OptatlasCallback("run", offline=True, variance=True)
    module = fit(callback, epochs=2)
    rows = points(callback.run)
    assert column(rows, "step") == [1, 2, 3, 4, 5, 6]
    assert column(rows, "loss") == pytest.approx(means(module.model.losses, [4, 4, 2] * 2))
    assert column(rows, "grad_norm") == pytest.approx(module.norms) and min(module.norms) > 0.1
    assert column(rows, "micro_batches") == [4] * 4
    assert set(column(rows, "batch_size")) == {16} and len(column(rows, "eval_loss")) == 2
    first, withdrawn, second = marks(callback.run)
    assert withdrawn["checkpoint_withdrawn"] == first["checkpoint_saved"]
    assert (first["step"], second["step"]) == (3, 6) and os.path.exists(second["checkpoint_saved"])


def test_lightning_resumes_its_run(server):
    fit(optatlas.lightning.OptatlasCallback("run"), epochs=1)
    fit(optatlas.lightning.OptatlasCallback("run"), 2, "checkpoints/epoch=0-step=3.ckpt")
    assert list(runs()) == ["run"]
    assert column(exported("--run", "run"), "step") == [1, 2, 3, 4, 5, 6]


def keras_fit(callback, accumulation=None, lr=0.0):
    """With no learning, each batch's loss can be worked out beforehand."""
    inputs = np.random.default_rng(0).normal(size=(42, 3)).astype("float32")
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(lr, gradient_accumulation_steps=accumulation), "mse")
    errors = (model.predict(inputs, verbose=0)[:, 0] - inputs[:, 0]) ** 2
    data = (inputs, inputs[:, 0])
    model.fit(*data, 8, 2, 0, [callback], validation_data=data, shuffle=False)
    return errors


@pytest.mark.parametrize("accumulation", [None, 2])
def test_keras_losses_are_not_running_means(accumulation):
    callback = optatlas.keras.OptatlasCallback("run", offline=True)
    errors = keras_fit(callback, accumulation)
    size = 8 * (accumulation or 1)
    expected = [errors[first : first + size].mean() for first in range(0, 42, size)] * 2
    rows = points(callback.run)
    assert column(rows, "loss") == pytest.approx(expected, rel=1e-3)
    assert column(rows, "step") == list(range(1, len(expected) + 1))
    assert set(column(rows, "batch_size")) == {size}
    assert column(rows, "eval_loss") == pytest.approx([errors.mean()] * 2)
    assert callback.run.diagnose().trace.raw["settings"]["planned_steps"] == str(len(expected))


def test_keras_applies_an_armed_rate():
    with optatlas.start(offline=True, armed_moves=["lr_down"]) as run:
        run.directives.offer(directive("lr_down", lr=0.03))
        keras_fit(optatlas.keras.OptatlasCallback(run), lr=0.1)
    assert column(points(run), "lr") == pytest.approx([0.1] + [0.03] * 11)


@pytest.mark.parametrize("framework", ["transformers", "lightning", "keras"])
def test_an_armed_stop_ends_training(framework):
    with optatlas.start(offline=True, armed_moves=["stop"]) as run:
        run.directives.offer(directive("stop"))
        if framework == "transformers":
            trainer = hugging_face(Regression(), Regression().data)
            trainer.add_callback(optatlas.transformers.OptatlasCallback(trainer, run))
            trainer.train()
        elif framework == "lightning":
            fit(optatlas.lightning.OptatlasCallback(run), epochs=2)
        else:
            keras_fit(optatlas.keras.OptatlasCallback(run))
    assert len(column(points(run), "loss")) == 1
    assert marks(run)[0] == {"step": 1, "move_applied": "stop", "directive_id": 7}


def sweep(direction):
    sign = 1 if direction == "minimize" else -1
    noise = np.random.default_rng(0)

    def objective(trial):
        floor = [0.5, 0.6, 2.0, 0.3, 1.5, math.nan][trial.number]
        for epoch in range(20):
            value = sign * (floor + 1 / (epoch + 1) + noise.normal(0, 0.005))
            trial.report(value, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return sign * floor

    study = optuna.create_study(direction=direction, pruner=optatlas.optuna.OptatlasPruner())
    study.optimize(objective, n_trials=6)
    return study


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_the_pruner_stops_losers_and_keeps_the_winner(direction):
    study = sweep(direction)
    assert study.best_trial.number == 3
    for trial in (study.trials[number] for number in (2, 4, 5)):
        assert trial.state == optuna.trial.TrialState.PRUNED and trial.last_step < 15


def test_a_pruner_with_no_program_lets_trials_run(monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    assert all(trial.last_step == 19 for trial in sweep("minimize").trials[:5])
    assert caplog.text.count("cannot be compared") == 1
