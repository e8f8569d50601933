"""Writes fixtures/ with the real tools: python make_fixtures.py [TOOL...].

Each tool is imported only when it is asked for. The runs are tiny, and the tests name their values,
so update those after running this.
"""

import contextlib
import math
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent / "fixtures"
STEPS = range(0, 50, 10)


def keep(source, name):
    (FIXTURES / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, FIXTURES / name)


def keep_events(folder, name, number=1):
    """The tools put the host's name in the file's."""
    (file,) = Path(folder).glob("*tfevents*")
    keep(file, f"{name}/events.out.tfevents.{number}")


@contextlib.contextmanager
def console(name):
    with open("console", "w", newline="") as file:
        with contextlib.redirect_stdout(file), contextlib.redirect_stderr(file):
            yield
    keep("console", name)


def tensorboardx():
    import numpy as np
    from tensorboardX import SummaryWriter

    with SummaryWriter("parts") as writer:
        writer.add_text("notes", "loss 9")
        writer.add_histogram("loss_per_example", np.arange(4), 0, bins=2)
        for step in STEPS:
            writer.add_scalar("loss/box", 64 - step, step)
            writer.add_scalar("loss/cls", 0.5, step)
            writer.add_scalar("loss_scale", 1024, step)
            writer.add_scalar("LearningRate", 0.25, step)
    keep_events("parts", "tensorboardx_parts")
    with SummaryWriter("splits") as writer:
        for step in STEPS:
            writer.add_scalars("Loss", {"train": 64 - step, "val": 65 - step}, step)
    for split in ("Loss_train", "Loss_val"):
        keep_events(f"splits/Loss/{split[5:]}", f"tensorboardx_splits/{split}")
    for attempt, steps in ((1, STEPS[:3]), (2, STEPS[1:])):
        with SummaryWriter(f"attempt{attempt}") as writer:
            for step in steps:
                writer.add_scalar("loss", 63 + attempt - step, step)
        keep_events(f"attempt{attempt}", "tensorboardx_resumed", attempt)


def tensorboard():
    """Scalars as tensors, as TensorFlow 2 and JAX write them."""
    from tensorboard.summary import Writer

    writer = Writer("tensors")
    for step in STEPS:
        writer.add_scalar("loss", math.nan if step == 40 else 64.0 - step, step)
        if step % 40 == 0:
            writer.add_scalar("train/loss", 99.0, step + 1)
    writer.close()
    keep_events("tensors", "tensorboard_tensors")


def mlflow():
    import mlflow as tool

    tool.set_tracking_uri(Path("mlruns").resolve().as_uri())
    with tool.start_run():
        for step in STEPS:
            values = {"train/loss": 64 - step, "lr": 0.25, "accuracy": step / 100}
            tool.log_metrics(values, step=step, timestamp=1_700_000_000_000 + 1000 * step)
    (metrics,) = Path("mlruns").glob("*/*/metrics")
    for name in ("train/loss", "lr", "accuracy"):
        keep(metrics / name, f"mlflow/metrics/{name}")


def pandas():
    import pandas as pd

    table = pd.DataFrame({"Step": STEPS, "Train Loss": [64.5 - s for s in STEPS], "LR": 0.25})
    table.to_csv("a", sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n")
    table.to_csv("b", sep="\t", encoding="utf-16", index=False)
    table.to_json("c", orient="records", lines=True)
    table.to_json("d", orient="records")
    for file, name in zip("abcd", ("semicolons.csv", "utf16.tsv", "lines.json", "records.json")):
        keep(file, f"pandas/{name}")


def line_data():
    import torch

    torch.manual_seed(0)
    x = torch.randn(16, 2)
    return x, x.sum(1, keepdim=True)


def transformers():
    import torch
    from transformers import Trainer, TrainingArguments

    class Line(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": torch.nn.functional.mse_loss(super().forward(x), labels)}

    rows = [{"x": x, "labels": y} for x, y in zip(*line_data())]
    arguments = TrainingArguments(
        "out",
        max_steps=12,
        logging_steps=2,
        eval_strategy="steps",
        eval_steps=6,
        save_steps=6,
        per_device_train_batch_size=4,
        learning_rate=0.1,
        report_to=[],
        use_cpu=True,
    )
    with console("transformers.log"):
        Trainer(Line(2, 1), arguments, train_dataset=rows, eval_dataset=rows).train()
    for step in (6, 12):
        state = f"checkpoint-{step}/trainer_state.json"
        keep(f"out/{state}", f"transformers/{state}")


def lightning():
    import lightning as tool
    import torch
    from lightning.pytorch.callbacks import LearningRateMonitor, TQDMProgressBar
    from lightning.pytorch.loggers import CSVLogger

    class Line(tool.LightningModule):
        def __init__(self):
            super().__init__()
            self.line = torch.nn.Linear(2, 1)

        def loss(self, batch):
            return torch.nn.functional.mse_loss(self.line(batch[0]), batch[1])

        def training_step(self, batch):
            loss = self.loss(batch)
            self.log("train_loss", loss, on_step=True, on_epoch=True, prog_bar=True)
            return loss

        def validation_step(self, batch):
            self.log("val_loss", self.loss(batch), prog_bar=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.5)

    data = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*line_data()), batch_size=4)
    trainer = tool.Trainer(
        max_epochs=3,
        log_every_n_steps=1,
        logger=CSVLogger("."),
        enable_checkpointing=False,
        callbacks=[LearningRateMonitor("step", log_momentum=True), TQDMProgressBar()],
        enable_model_summary=False,
    )
    with console("lightning.log"):
        trainer.fit(Line(), data, data)
    keep("lightning_logs/version_0/metrics.csv", "lightning/version_0/metrics.csv")


def keras():
    import keras as tool

    tool.utils.set_random_seed(0)
    x, y = (values.numpy() for values in line_data())
    model = tool.Sequential([tool.Input((2,)), tool.layers.Dense(1)])
    model.compile(tool.optimizers.SGD(0.1), "mse")
    with console("keras.log"):
        model.fit(x, y, 4, 3, callbacks=[tool.callbacks.CSVLogger("csv")], validation_data=(x, y))
        model.evaluate(x, y, 8)
    keep("csv", "keras.csv")


if __name__ == "__main__":
    os.environ.update(
        KERAS_BACKEND="torch",
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_ALLOW_FILE_STORE="true",
        TQDM_MININTERVAL="0",
    )
    warnings.simplefilter("ignore")
    tools = (tensorboardx, tensorboard, mlflow, pandas, transformers, lightning, keras)
    for write in tools:
        if write.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                write()
