"""Keras: `model.fit(..., callbacks=[OptatlasCallback("my-run")])`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import keras

from ._callback import RunCallback
from ._run import Run
from .messages import Recommendation

__all__ = ["OptatlasCallback"]


class OptatlasCallback(RunCallback, keras.callbacks.Callback):
    """Logs every step's own loss.

    Keras reports the mean since the epoch began. That is a total over a count of examples, and the
    growth of the two gives the loss of a step.
    """

    def __init__(self, run: Run | str | None = None, **options: Any) -> None:
        keras.callbacks.Callback.__init__(self)
        super().__init__(run, **options)
        self._step = 0
        self._total = self._count = 0.0
        self._lr = 0.0
        self._batch_size = 0.0
        self._scheduled = False
        self._planned = False

    def on_train_begin(self, logs: object = None) -> None:
        model, optimizer = self.model, self._optimizer()
        self._step = int(optimizer.iterations)
        # Fitting again goes on from where the last fit ended.
        run = self._begin(self._state() if self._step > 0 else None, all_ranks=False)
        config = optimizer.get_config()
        self._scheduled = isinstance(config["learning_rate"], Mapping)
        known: dict[str, Any] = {
            "optimizer": type(optimizer).__name__,
            "momentum": config.get("beta_1", config.get("momentum")),
            "weight_decay": config.get("weight_decay"),
            "clip_norm": config.get("global_clipnorm"),
            "parameters": model.count_params() or None if model.built else None,
        }
        run.set_defaults(**known)
        run.directives.claim(self._can_apply)
        self._planned = False
        self._batch_size = 0.0

    def _optimizer(self) -> Any:
        optimizer = self.model.optimizer
        return getattr(optimizer, "inner_optimizer", optimizer)  # Under loss scaling.

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._total = self._count = 0.0
        self._step = int(self._optimizer().iterations)  # A backup may have been restored.
        if not self._planned and self.params.get("steps"):
            batches = (self.params["epochs"] - epoch) * self.params["steps"]
            group = self._optimizer().gradient_accumulation_steps or 1
            self.run.set_defaults(planned_steps=max(self._step + batches // group, 1))
        self._planned = True

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        self._lr = float(self._optimizer().learning_rate)

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        step = int(self._optimizer().iterations)
        steps = step - self._step
        if steps <= 0:
            return
        mean = next((metric for metric in self.model.metrics if metric.name == "loss"), None)
        if mean is None or not hasattr(mean, "count") or not float(mean.count) > self._count:
            self.run.warnings.once("loss", 'the model keeps no mean named "loss"')
            return
        total, count = float(mean.total), float(mean.count)
        examples = count - self._count
        # An epoch's short last batch is no change of plan.
        self._batch_size = max(self._batch_size, round(examples / steps))
        self.run.log(
            step=step,
            loss=(total - self._total) / examples,
            lr=self._lr,
            # A model's own train_step may count batches, and not examples.
            batch_size=self._batch_size if self._batch_size > 1 else None,
            steps_averaged=steps if steps > 1 else None,
        )
        self._step, self._total, self._count = step, total, count
        if directive := self.run.directives.take(step, self._can_apply):
            self._optimizer().learning_rate = directive.recommendation.lr
            self.run.mark_move(step, directive)
        if self._told_to_stop(step):
            self.model.stop_training = True

    def _can_apply(self, move: Recommendation) -> bool:
        return move.only_sets_lr and move.cooldown_end_step is None and not self._scheduled

    def on_epoch_end(self, epoch: int, logs: Mapping[str, Any] | None = None) -> None:
        self.run.log(step=self._step, eval_loss=(logs or {}).get("val_loss"))

    def on_train_end(self, logs: object = None) -> None:
        self.run.directives.release(self._can_apply)
        self._end()
