"""Hands out each directive at most once, and to all ranks at the same step."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection

from ._launch import Broadcast, Place, torch_broadcast, torch_distributed
from ._warnings import Warnings
from .messages import Notice, Recommendation, decode

# Ranks wait for rank 0 at each exchange, so there is not one at every step.
_STEPS_BETWEEN_EXCHANGES = 10

Accepts = Callable[[Recommendation], bool]


class Directives:
    def __init__(self, place: Place, broadcast: Broadcast | None, warnings: Warnings) -> None:
        self.armed: Collection[str] = ()
        self._place = place
        self._broadcast = broadcast
        self._warnings = warnings
        self._lock = threading.Lock()
        self._waiting: Notice | None = None
        self._claims: list[Accepts] = []
        self._last_exchange: dict[Accepts | None, int] = {}

    def broadcast(self) -> Broadcast | None:
        """The way to reach the other ranks, if there is one."""
        return self._broadcast or (torch_broadcast if torch_distributed() else None)

    def offer(self, directive: Notice | None) -> None:
        """Replaces any directive that has not been taken."""
        with self._lock:
            self._waiting = directive

    def claim(self, accepts: Accepts) -> None:
        """Keeps such directives for `take` with the same `accepts`."""
        self._claims.append(accepts)

    def release(self, accepts: Accepts) -> None:
        self._claims.remove(accepts)

    def take(self, step: int, accepts: Accepts | None = None) -> Notice | None:
        """Every rank must make the same calls."""
        if not self.armed:
            return None
        if self._place.world_size == 1:
            return self._take_here(accepts)
        if abs(step - self._last_exchange.setdefault(accepts, step)) < _STEPS_BETWEEN_EXCHANGES:
            return None
        self._last_exchange[accepts] = step
        broadcast = self.broadcast()
        if broadcast is None:
            self._warnings.once(
                "broadcast",
                "armed moves are not applied, because they cannot reach the other ranks; "
                "initialise torch.distributed, or pass broadcast= to start",
            )
            return None
        own = self._take_here(accepts) if self._place.rank == 0 else None
        raw = broadcast(own and own.raw)
        return decode(Notice, raw) if raw else None

    def _take_here(self, accepts: Accepts | None) -> Notice | None:
        with self._lock:
            directive = self._waiting
            # The trainer's own settings have the last word, whatever the server believes.
            if directive is None or directive.recommendation.move not in self.armed:
                return None
            claimant = next((c for c in self._claims if c(directive.recommendation)), None)
            if claimant != accepts:
                return None
            self._waiting = None
            return directive
