"""Reports and notices as typed objects. The .proto files say what each field means.

Enumerations are their names, such as "CEILING_NOISE". A field that was absent is None or empty.
Every object's `raw` is the JSON that it came from, which also has the fields not named here.
"""

from __future__ import annotations

import functools
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._notebook import report_html


@dataclass(frozen=True)
class Message:
    raw: Mapping[str, Any] = field(repr=False, compare=False)


@dataclass(frozen=True)
class Estimate(Message):
    """A value with its 90% interval."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Ceiling(Message):
    label: str
    reason: str
    contraction: Estimate | None
    exponent: Estimate | None
    floor: Estimate | None
    agreement: float | None


@dataclass(frozen=True)
class Progress(Message):
    phase: str
    loss: float | None
    text: str
    removable_noise: Estimate | None


@dataclass(frozen=True)
class ForecastPoint(Message):
    step: int
    loss: float
    low: float
    high: float
    lr: float | None


@dataclass(frozen=True)
class Forecast(Message):
    points: list[ForecastPoint]
    assumptions: list[str]
    horizon: int | None


@dataclass(frozen=True)
class RankedMove(Message):
    move: str
    gain: Estimate | None
    cost: float | None
    roi: Estimate | None
    eligible: bool
    basis: str
    chance_of_gain: float | None
    action: str
    reason: str


@dataclass(frozen=True)
class Recommendation(Message):
    move: str
    text: str
    reason: str
    lr: float | None
    batch_size: float | None
    cooldown_end_step: int | None

    @property
    def only_sets_lr(self) -> bool:
        """Whether all that the move takes is a new learning rate, or a cooldown of it."""
        known = self.move in ("lr_up", "lr_down", "lr_set", "lr_cooldown", "undo")
        return (
            known and self.batch_size is None and (self.lr, self.cooldown_end_step) != (None,) * 2
        )


@dataclass(frozen=True)
class Event(Message):
    id: int
    kind: str
    onset_step: int
    detected_step: int
    severity: str
    outcome: str
    text: str
    last_safe_step: int | None
    rank: int | None


@dataclass(frozen=True)
class Change(Message):
    step: int
    kind: str
    text: str


@dataclass(frozen=True)
class Rollback(Message):
    step: int | None
    checkpoint: str
    steps_lost: int
    lr: float | None
    budget_spent: bool
    text: str


@dataclass(frozen=True)
class TraceFacts(Message):
    points: int
    first_step: int
    last_step: int
    last_loss: float
    last_lr: float | None
    columns: list[str]


@dataclass(frozen=True, repr=False)
class Report(Message):
    summary: str
    ceiling: Ceiling
    progress: Progress
    forecast: Forecast
    moves: list[RankedMove]
    recommendation: Recommendation
    events: list[Event]
    changes: list[Change]
    rollback: Rollback | None
    trace: TraceFacts

    def __str__(self) -> str:
        return self.summary

    def __repr__(self) -> str:
        return f"<Report: {self.summary}>"

    def _repr_html_(self) -> str:
        return report_html(self)


@dataclass(frozen=True)
class Notice(Message):
    """News from the server: an event, advice, or a directive."""

    id: int
    kind: str
    step: int | None
    text: str
    label: str | None
    recommendation: Recommendation
    rollback: Rollback | None
    event: Event | None
    withdraws_directive: bool

    def __str__(self) -> str:
        return self.text


M = TypeVar("M", bound=Message)


def decode(kind: type[M], raw: Mapping[str, Any]) -> M:
    """From protobuf's JSON, in which 64-bit integers, NaN and infinity are strings."""
    fields = _fields(typing.cast(Any, kind))
    return kind(raw, **{name: _convert(hint, raw.get(name)) for name, hint in fields})


@functools.cache
def _fields(kind: type) -> list[tuple[str, Any]]:
    return [item for item in typing.get_type_hints(kind).items() if item[0] != "raw"]


def _convert(hint: Any, value: Any) -> Any:
    inner = typing.get_args(hint)
    if typing.get_origin(hint) is list:
        return [_convert(inner[0], item) for item in value or ()]
    if inner:
        return None if value is None else _convert(inner[0], value)
    if issubclass(hint, Message):
        return decode(hint, value or {})
    return hint() if value is None else hint(value)
