"""PyTorch: `optatlas.torch.track(optimizer, run)`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.optim import Optimizer

from ._launch import torch_distributed
from ._run import Run
from .messages import Notice, Recommendation

__all__ = ["Tracker", "set_lr", "track"]

# The update norm needs a copy of the parameters, for which a larger model may have no room.
_MAX_PARAMETERS_TO_COPY = 50_000_000
# Kept in each parameter group, and so in the optimizer's checkpoints.
_FACTOR = "optatlas_lr_factor"
_COOLDOWN = "optatlas_cooldown"  # (what is taken off the rate at each step, steps left)

AnyOptimizer = TypeVar("AnyOptimizer", bound=Optimizer)


def track(optimizer: AnyOptimizer, run: Run, **options: Any) -> AnyOptimizer:
    """Adds the learning rate and norms to each loss that `run` logs. Returns `optimizer`.

    The options are those of Tracker.
    """
    Tracker(optimizer, run, **options)
    return optimizer


class Tracker:
    """Measures an optimizer's steps on their device, and applies armed moves of the rate."""

    def __init__(
        self,
        optimizer: Optimizer,
        run: Run,
        *,
        variance: bool = False,
        scaler: Any = None,
        norms: bool = True,
        update_norm: bool | None = None,
        sharded: bool | None = None,
    ) -> None:
        """
        variance: measure the gradient variance from accumulation steps and DDP ranks. Every rank
            must ask for it, and batch_size must be logged.
        scaler: the GradScaler, if there is one.
        norms: False records only the rate and the settings.
        update_norm: by default, only for up to 50 million parameters.
        sharded: each rank holds only part of the parameters, and so cannot know a norm. FSDP is
            recognised without it.
        """
        self._optimizer = optimizer
        self._run = run
        self._scaler = scaler
        parameters = self._parameters()
        count = sum(parameter.numel() for parameter in parameters)
        # A DTensor is a shard too, but it knows the size of the whole.
        count_is_partial = sharded or any(map(_flattened, parameters))
        if sharded is None:
            sharded = count_is_partial or any(hasattr(p, "placements") for p in parameters)
        self.measures_norms = norms and not sharded and run.journal is not None
        self._copies = count <= _MAX_PARAMETERS_TO_COPY if update_norm is None else update_norm
        self._micro = _MicroGradients(parameters) if variance and not sharded else None
        if variance and sharded:
            run.warnings.once(
                "variance", "the gradient variance of a sharded model is not measured"
            )

        self._measured: dict[str, Any] = {}
        self._before: list[Tensor] = []
        self._own_rates: list[Any] = []
        self._updates = 0
        self._logged_step = 0
        self._updates_when_logged: int | None = None
        self._logs_first = False  # The trainer logs a step's loss before it takes the step.
        self._grad_norm_is_logged = False

        counted: Any = None if count_is_partial else count or None
        run.set_defaults(parameters=counted, **_settings(optimizer))
        run.add_source(self._add_to_point)
        run.directives.claim(self._can_apply)
        self._hooks = [
            optimizer.register_step_pre_hook(self._before_step),
            optimizer.register_step_post_hook(self._after_step),
            *(self._micro.hooks if self._micro else ()),
        ]

    def remove(self) -> None:
        """Leaves the optimizer and the run as if they had never been tracked."""
        for hook in self._hooks:
            hook.remove()
        self._run.remove_source(self._add_to_point)
        self._run.directives.release(self._can_apply)

    def forget_variance(self) -> None:
        """For a step whose batch was smaller than the logged batch_size."""
        self._measured.pop("micro_batches", None)

    def _parameters(self) -> list[Tensor]:
        groups = self._optimizer.param_groups
        return [p for group in groups for p in group["params"] if p.requires_grad]

    def _before_step(
        self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        groups = optimizer.param_groups
        self._restore_rates()  # In case the last step raised.
        if any(_FACTOR in group or _COOLDOWN in group for group in groups):
            self._own_rates = [group["lr"] for group in groups]
            for group in groups:
                group["lr"] = _rate(group)
        lr = groups[0].get("lr")  # A scheduler changes a tensor in place.
        self._measured = {"lr": lr.clone() if isinstance(lr, Tensor) else lr}
        self._guarded(self._measure_parameters)

        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if closure is None:
            self._guarded(self._measure_gradient)
            return None
        calls = 0

        def measured_closure() -> Any:
            nonlocal calls
            loss = closure()
            calls += 1
            if calls == 1:  # Later calls are a line search.
                self._guarded(self._measure_gradient)
            elif self._micro:
                self._micro.reset()
            return loss

        if len(args) > 1:
            return (args[0], measured_closure, *args[2:]), kwargs
        return args, kwargs | {"closure": measured_closure}

    def _after_step(self, optimizer: Optimizer, args: object, kwargs: object) -> None:
        self._restore_rates()
        for group in optimizer.param_groups:
            if _COOLDOWN in group:
                fall, steps_left = group[_COOLDOWN]
                group[_COOLDOWN] = (fall, max(steps_left - 1, 0))
        self._guarded(self._measure_update)
        self._updates += 1
        since_log = self._updates - (self._updates_when_logged or 0)
        step = max(self._logged_step + since_log - self._logs_first, 0)
        if self._logs_first and since_log == 1:
            self._run.record(step, self._take_measured())
        if directive := self._run.directives.take(self._updates, self._can_apply):
            self._apply(directive, step)

    def _restore_rates(self) -> None:
        # Schedulers go on with the rates that they set.
        for group, lr in zip(self._optimizer.param_groups, self._own_rates, strict=False):
            group["lr"] = lr
        self._own_rates = []

    def _guarded(self, measure: Callable[[], None]) -> None:
        try:
            with torch.no_grad():
                measure()
        except Exception as error:
            self.measures_norms = False
            self._before = []
            self._run.warnings.once("norms", f"norms are no longer measured: {error}")

    def _measure_parameters(self) -> None:
        if self.measures_norms:
            parameters = self._parameters()
            self._measured["param_norm"] = _norm(parameters)
            if self._copies:
                self._before = [parameter.clone() for parameter in parameters]

    def _measure_update(self) -> None:
        before, self._before = self._before, []
        if before:
            torch._foreach_sub_(before, self._parameters())
            self._measured["update_norm"] = _norm(before)

    def _measure_gradient(self) -> None:
        if self._micro:
            self._measured |= self._micro.take(self._scaler, self._run)
        # GradScaler sets these two on a fused optimizer, which unscales and skips by itself.
        scale = getattr(self._optimizer, "grad_scale", None)
        overflow = getattr(self._optimizer, "found_inf", None)
        if overflow is not None:
            self._measured["skipped"] = overflow > 0
        if self.measures_norms and not self._grad_norm_is_logged:
            norm = gradient_norm(self._parameters())
            self._measured["grad_norm"] = norm if norm is None or scale is None else norm / scale

    def _take_measured(self) -> dict[str, Any]:
        measured, self._measured = self._measured, {}
        return {name: value for name, value in measured.items() if value is not None}

    def _add_to_point(self, step: int, values: dict[str, Any]) -> None:
        self._grad_norm_is_logged |= "grad_norm" in values
        if "loss" not in values:
            return
        if self._updates_when_logged is None:
            # A scaler may have skipped the first step, so the count of updates does not tell.
            self._logs_first = self._updates == 0 and self._scaler is None
        idle = self._updates == (self._updates_when_logged or 0)
        if idle and self._scaler is not None and step != self._logged_step:
            values.setdefault("skipped", 1.0)
            if self._micro:
                self._micro.reset()
        self._logged_step, self._updates_when_logged = step, self._updates
        if self._logs_first:
            return
        measured = self._take_measured()
        if "lr" in measured:  # The trainer's own lacks any move that was applied.
            values["lr"] = measured["lr"]
        for name, value in measured.items():
            values.setdefault(name, value)

    def _can_apply(self, move: Recommendation) -> bool:
        return move.only_sets_lr

    def _apply(self, directive: Notice, step: int) -> None:
        move = directive.recommendation
        if move.cooldown_end_step is not None:
            steps = max(move.cooldown_end_step - self._agreed(step), 1)
            for group in self._optimizer.param_groups:
                group[_COOLDOWN] = (float(_rate(group)) / steps, steps)
        elif move.lr is not None:
            set_lr(self._optimizer, move.lr)
        self._run.mark_move(step, directive)

    def _agreed(self, step: int) -> int:
        """Rank 0's step. The others need not log, and then do not know it."""
        broadcast = self._run.directives.broadcast()
        return int(broadcast(step)) if broadcast and self._run.world_size > 1 else step


def set_lr(optimizer: Optimizer, lr: float) -> None:
    """Scales a tracked optimizer's schedule so that its rate is `lr` now, as after a rollback."""
    own = float(optimizer.param_groups[0]["lr"])
    for group in optimizer.param_groups:
        group.pop(_COOLDOWN, None)
        if own > 0:
            group[_FACTOR] = lr / own


def gradient_norm(parameters: Iterable[Tensor]) -> Tensor | None:
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    return _norm(gradients) if gradients else None


class _MicroGradients:
    """Adds up the squared norm of what each backward pass gives, before it is accumulated."""

    def __init__(self, parameters: Sequence[Any]) -> None:
        self._device = parameters[0].device
        self._passes = [0] * len(parameters)
        self._norms: list[Tensor] = []
        self.hooks = [
            parameter.register_hook(functools.partial(self._note, index))
            for index, parameter in enumerate(parameters)
        ]

    def _note(self, index: int, gradient: Tensor | None) -> None:
        if gradient is not None:
            self._passes[index] += 1
            self._norms.append(_norms([gradient.detach()])[0])

    def reset(self) -> None:
        self._passes = [0] * len(self._passes)
        self._norms = []

    def take(self, scaler: Any, run: Run) -> dict[str, Any]:
        """The batch gradient is the mean over ranks of h_1 + ... + h_k, the passes' gradients.

        So it is the mean of the k h_i of all ranks, and their mean squared norm on this rank is
        k (|h_1|^2 + ... + |h_k|^2), however the trainer scales its loss.
        """
        passes, norms = max(self._passes), self._norms
        self.reset()
        square = torch.zeros((), device=self._device)
        if norms:
            square = passes * _stack(norms).square().sum()
        if scaler is not None:
            square = square / scaler.scale(torch.ones((), device=square.device)).square()
        distributed = torch_distributed()
        if distributed and not run.all_ranks:  # Otherwise the server takes the mean.
            distributed.all_reduce(square)
            square = square / distributed.get_world_size()
        batches = passes * run.world_size
        if batches == 1:
            run.warnings.once("variance", "the gradient variance needs accumulation or more ranks")
        return {"micro_grad_square": square, "micro_batches": batches} if batches > 1 else {}


def _norms(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    dense = [tensor.coalesce().values() if tensor.is_sparse else tensor for tensor in tensors]
    # Half precision has three digits, and the variance is a small difference of two norms.
    narrow = [tensor for tensor in dense if tensor.element_size() < 4]
    wide = [tensor for tensor in dense if tensor.element_size() >= 4]
    return [
        *(torch._foreach_norm(narrow, 2, torch.float32) if narrow else ()),
        *(torch._foreach_norm(wide) if wide else ()),
    ]


def _stack(scalars: Sequence[Tensor]) -> Tensor:
    return torch.stack([scalar.to(scalars[0].device) for scalar in scalars])


def _norm(tensors: Sequence[Tensor]) -> Tensor:
    return _stack(_norms(tensors)).square().sum().sqrt()


def _flattened(parameter: Tensor) -> bool:
    return hasattr(parameter, "_fsdp_flattened") or hasattr(parameter, "_is_flat_param")


def _rate(group: dict[str, Any]) -> Any:
    if _COOLDOWN in group:
        fall, steps_left = group[_COOLDOWN]
        return fall * steps_left
    return group["lr"] * group.get(_FACTOR, 1.0)


def _settings(optimizer: Optimizer) -> dict[str, Any]:
    groups = optimizer.param_groups
    momentum = groups[0]["betas"][0] if "betas" in groups[0] else groups[0].get("momentum")
    decays = [float(group["weight_decay"]) for group in groups if "weight_decay" in group]
    return {
        "optimizer": type(optimizer).__name__,
        "momentum": None if momentum is None else float(momentum),
        "weight_decay": max(decays, default=None),
    }
