"""Brings logged values to the host without making the training thread wait for a device."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


class Pending:
    """A value that is still on its way from a device. Only the writing thread reads it."""

    __slots__ = ("_value", "ready")

    def __init__(self, value: Any, ready: Callable[[], bool] = lambda: True) -> None:
        self._value = value
        self.ready = ready

    def __float__(self) -> float:
        return float(self._value)


def capture(value: Any) -> float | Pending:
    """What `value` is now, whatever is done to it later. Keeps no autograd graph."""
    torch: Any = sys.modules.get("torch")
    tensor: Any = getattr(torch, "Tensor", ())
    if isinstance(value, tensor):
        return _capture_tensor(torch, value.detach())
    if hasattr(value, "is_ready"):  # JAX, whose arrays never change.
        return Pending(value, value.is_ready)
    return float(value.item() if hasattr(value, "item") else value)


def _capture_tensor(torch: Any, tensor: Any) -> float | Pending:
    if tensor.numel() != 1:
        raise ValueError(f"it has {tensor.numel()} elements")
    if hasattr(tensor, "placements"):
        # Gathering it would hang unless every rank logged.
        if not all(placement.is_replicate() for placement in tensor.placements):
            raise ValueError("it is spread over ranks; log its full_tensor()")
        tensor = tensor.to_local()
    kind = tensor.device.type
    if kind == "cpu":
        return float(tensor)
    if kind not in ("cuda", "xpu"):
        return Pending(tensor.clone())
    backend = getattr(torch, kind)
    copy = tensor.to("cpu", non_blocking=True)
    copied = backend.Event()
    copied.record(backend.current_stream(tensor.device))
    return Pending(copy, copied.query)
