"""Lightning: `Trainer(callbacks=[OptatlasCallback("my-run")])`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import Callback

from ._callback import RunCallback
from ._run import Run, Status, status_after
from .torch import Tracker, gradient_norm

__all__ = ["OptatlasCallback"]


class OptatlasCallback(RunCallback, Callback):
    """Logs one point for each optimizer step, with the mean loss of its micro-batches."""

    def __init__(
        self,
        run: Run | str | None = None,
        *,
        variance: bool = False,
        eval_loss: str = "val_loss",
        **options: Any,
    ) -> None:
        """`eval_loss` names the metric that the module logs for the validation loss."""
        super().__init__(run, **options)
        self._variance = variance
        self._eval_loss = eval_loss
        self._saved: dict[str, Any] | None = None
        self._tracker: Tracker | None = None
        self._losses: list[Any] = []
        self._grad_norm: Any = None
        self._step = 0
        self._saved_at: int | None = None

    def state_dict(self) -> dict[str, Any]:
        return self._state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._saved = state_dict

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        saved, self._saved = self._saved, None
        if self._run is not None and trainer.global_step > 0:  # Fitting again goes on from there.
            saved = saved or self._state()
        run = self._begin(saved, all_ranks=True)
        self._step, self._losses = trainer.global_step, []
        self._adopt_checkpoints(_checkpoint_paths(trainer))
        # With no limit on the epochs or on an epoch's length, the estimate is no plan.
        if 0 < (planned := trainer.estimated_stepping_batches) < float("inf"):
            run.set_defaults(planned_steps=int(planned))
        if trainer.gradient_clip_val and trainer.gradient_clip_algorithm in (None, "norm"):
            run.set_defaults(clip_norm=trainer.gradient_clip_val)
        if trainer.optimizers:
            optimizer = trainer.optimizers[0]
            self._tracker = Tracker(
                getattr(optimizer, "optimizer", optimizer),
                run,
                variance=self._variance,
                scaler=getattr(trainer.precision_plugin, "scaler", None),
                sharded=True if hasattr(optimizer, "optimizer") else None,  # DeepSpeed's wrapper.
            )

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        # The tracker looks only after Lightning has clipped.
        if trainer.gradient_clip_val and self._tracker and self._tracker.measures_norms:
            self._grad_norm = gradient_norm(pl_module.parameters())

    def on_train_batch_start(
        self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int
    ) -> None:
        self._look_for_checkpoints(trainer)

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if loss is not None:
            self._losses.append(loss.detach())
        if trainer.global_step == self._step:
            return
        self._step = trainer.global_step
        losses, self._losses = self._losses, []
        grad_norm, self._grad_norm = self._grad_norm, None
        if not losses:
            self.run.warnings.once("loss", "a step has no loss; return it from training_step")
        # Lightning has divided each loss by the length of a full group, even in a short one.
        group = trainer.accumulate_grad_batches
        size = getattr(trainer.train_dataloader, "batch_size", None)
        if 0 < len(losses) < group and self._tracker:
            self._tracker.forget_variance()
        self.run.log(
            step=self._step,
            loss=sum(losses) * (group / len(losses)) if losses else None,
            grad_norm=grad_norm,
            batch_size=size and size * group * trainer.world_size,
        )
        if self._told_to_stop(self._step):
            trainer.should_stop = True

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if self._training and not trainer.sanity_checking and self.run.rank == 0:
            self.run.log(self._step, eval_loss=trainer.callback_metrics.get(self._eval_loss))

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._saved_at = trainer.global_step  # Its path is known only afterwards.

    def _look_for_checkpoints(self, trainer: Any) -> None:
        step, self._saved_at = self._saved_at, None
        if step is not None:
            self._note_checkpoints(step, _checkpoint_paths(trainer))

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._look_for_checkpoints(trainer)
        self._end()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._end(status_after(exception))

    def _end(self, status: Status = "finished") -> None:
        tracker, self._tracker = self._tracker, None
        if tracker:
            tracker.remove()
        super()._end(status)


def _checkpoint_paths(trainer: Any) -> list[str]:
    return [
        path
        for saver in trainer.checkpoint_callbacks
        for path in (
            *getattr(saver, "best_k_models", ()),
            getattr(saver, "best_model_path", ""),
            getattr(saver, "last_model_path", ""),
        )
    ]
