"""The names that a trainer may use for columns and settings. proto/ defines what they mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat, TypedDict


class Columns(TypedDict, total=False):
    """In the order of Column in trace.proto. Each is a number or a tensor with one element."""

    loss: SupportsFloat | None
    lr: SupportsFloat | None
    batch_size: SupportsFloat | None
    grad_norm: SupportsFloat | None
    grad_variance: SupportsFloat | None
    update_norm: SupportsFloat | None
    param_norm: SupportsFloat | None
    eval_loss: SupportsFloat | None
    objective: SupportsFloat | None
    wall_time: SupportsFloat | None
    examples: SupportsFloat | None
    steps_averaged: SupportsFloat | None
    skipped: SupportsFloat | None
    rank_batch_size: SupportsFloat | None
    micro_grad_square: SupportsFloat | None
    micro_batches: SupportsFloat | None
    grad_change_norm: SupportsFloat | None
    param_change_norm: SupportsFloat | None
    secant_product: SupportsFloat | None
    solution_distance: SupportsFloat | None
    solution_product: SupportsFloat | None
    sharpness: SupportsFloat | None


class Settings(TypedDict, total=False):
    """RunSettings in settings.proto. A nested message is a dictionary of its fields."""

    optimizer: str
    momentum: float
    parameters: int
    f_star: float
    smoothness: float
    weight_decay: float
    clip_norm: float
    planned_steps: int
    schedule: Mapping[str, Any]
    steps_averaged: int
    scale_invariant: bool
    group: str
    model: str
    data: str
    pilot: Mapping[str, Any]
    maximize_objective: bool
    costs: Mapping[str, Any]
    constraints: Mapping[str, Any]
    armed_moves: Sequence[str]
    rollback_budget: int
    artifacts: Sequence[str]


COLUMN_BITS = {name: 1 << index for index, name in enumerate(Columns.__annotations__)}


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Raises TypeError for an unknown name. The server checks the values."""
    checked = {name: value for name, value in settings.items() if value is not None}
    for name, value in checked.items():
        if name not in Settings.__annotations__:
            known = ", ".join(Settings.__annotations__)
            raise TypeError(f"there is no setting {name!r}; the settings are {known}")
        if name in ("armed_moves", "artifacts"):
            checked[name] = [value] if isinstance(value, str) else [str(item) for item in value]
        elif name == "optimizer":
            checked[name] = str(value).lower()
    return checked
