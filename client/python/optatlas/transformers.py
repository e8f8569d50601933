"""Hugging Face: `trainer.add_callback(OptatlasCallback(trainer, "my-run"))`."""

from __future__ import annotations

import functools
import glob
import os
from collections.abc import Callable
from typing import Any

from transformers import TrainerCallback

from ._callback import RunCallback
from ._run import Run, Status
from .torch import Tracker

__all__ = ["OptatlasCallback"]


class OptatlasCallback(RunCallback, TrainerCallback):
    """Logs every step's own loss, and the gradient norm before clipping.

    The Trainer tells callbacks only means over many steps, with NaN left out. So this one is given
    the trainer itself, and listens to its `training_step`.
    """

    def __init__(
        self, trainer: Any, run: Run | str | None = None, *, variance: bool = False, **options: Any
    ) -> None:
        if not hasattr(trainer, "training_step"):
            raise TypeError("write trainer.add_callback(OptatlasCallback(trainer, name))")
        super().__init__(trainer.args.run_name if run is None else run, **options)
        self._trainer = trainer
        self._variance = variance
        self._undo: list[Callable[[], None]] = []
        self._losses: list[Any] = []
        self._grad_norm: Any = None
        self._batch_size = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        trainer = self._trainer
        resumed = state.stateful_callbacks.get("optatlas") if state.global_step else None
        run = self._begin(resumed, all_ranks=True)
        state.stateful_callbacks["optatlas"] = self._state()
        self._batch_size = trainer.get_total_train_batch_size(args)
        self._losses = []
        if state.max_steps > 0:
            run.set_defaults(planned_steps=state.max_steps)
        if args.max_grad_norm:
            run.set_defaults(clip_norm=args.max_grad_norm)
        self._adopt_checkpoints(glob.glob(f"{glob.escape(args.output_dir)}/checkpoint-*"))

        self._listen(trainer, "training_step", lambda loss: self._losses.append(loss))
        self._listen(trainer.accelerator, "clip_grad_norm_", self._note_grad_norm)
        optimizer = trainer.optimizer
        while hasattr(optimizer, "optimizer"):  # Accelerate's and DeepSpeed's wrappers.
            optimizer = optimizer.optimizer
        whole = not (trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled)
        scaler = getattr(trainer.accelerator, "scaler", None)
        tracker = Tracker(
            optimizer, run, variance=self._variance, scaler=scaler, sharded=None if whole else True
        )
        self._undo.append(tracker.remove)

    def _listen(self, owner: Any, method: str, take: Callable[[Any], None]) -> None:
        original = getattr(owner, method)

        @functools.wraps(original)
        def listening(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            take(result)
            return result

        setattr(owner, method, listening)
        self._undo.append(lambda: setattr(owner, method, original))

    def _note_grad_norm(self, norm: Any) -> None:
        # Every rank is here, so gathering cannot hang.
        self._grad_norm = norm.full_tensor() if hasattr(norm, "full_tensor") else norm

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        losses, self._losses = self._losses, []
        grad_norm, self._grad_norm = self._grad_norm, None
        self.run.log(
            step=state.global_step,
            loss=sum(losses) if losses else None,  # Each is its micro-batch's share of the mean.
            grad_norm=grad_norm,
            batch_size=self._batch_size,
        )
        if self._told_to_stop(state.global_step):
            control.should_training_stop = True

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._training and self.run.rank == 0:
            metrics = kwargs.get("metrics") or {}
            best_by = (args.metric_for_best_model or "loss").removeprefix("eval_")
            objective = None if best_by == "loss" else metrics.get(f"eval_{best_by}")
            if objective is not None:
                self.run.set_defaults(maximize_objective=bool(args.greater_is_better))
            self.run.log(state.global_step, eval_loss=metrics.get("eval_loss"), objective=objective)

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._training:
            folder = os.path.join(args.output_dir, f"checkpoint-{state.global_step}")
            self._note_checkpoints(state.global_step, [folder])

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._note_checkpoints(state.global_step, [])
        self._end()

    def _end(self, status: Status = "finished") -> None:
        while self._undo:
            self._undo.pop()()
        super()._end(status)
