"""The scalars that the geometry probes read, so that no vector has to be logged."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

from ._schema import Columns


class Probes:
    """Keeps one copy of the parameters and one of the gradient, on their own device.

    probes = optatlas.Probes()
    run.log(step=step, loss=loss, lr=lr, **probes(x, gradient))  # Before the update.

    A vector is a NumPy, PyTorch or JAX array, a sequence of numbers, or a sequence of arrays.
    """

    def __init__(self, solution: Any = None) -> None:
        """A known minimiser adds solution_distance and solution_product."""
        self._solution = None if solution is None else _Vector.of(solution)
        self._last: tuple[_Vector, _Vector] | None = None

    def __call__(self, parameters: Any, gradient: Any = None) -> Columns:
        """The columns for one step. The loss and the gradient must be those at `parameters`.

        Without `gradient` it is each parameter's `grad`. Changes are measured from the call before.
        Raises ValueError, changing nothing, if the sizes differ.
        """
        if gradient is None:
            given = [parameters] if hasattr(parameters, "grad") else parameters
            parameters = [p for p in given if p.requires_grad]
            gradient = [p.detach() * 0 if p.grad is None else p.grad for p in parameters]
        x, g = _Vector.of(parameters), _Vector.of(gradient)
        x.require_like(g, "the gradient has")
        columns: Columns = {"param_norm": x.norm(), "grad_norm": g.norm()}
        if self._last is not None:
            x.require_like(self._last[0], "the call before had")
            dx, dg = x - self._last[0], g - self._last[1]
            columns["param_change_norm"] = dx.norm()
            columns["grad_change_norm"] = dg.norm()
            columns["secant_product"] = dx.dot(dg)
        if self._solution is not None:
            x.require_like(self._solution, "the solution has")
            offset = x - self._solution
            columns["solution_distance"] = offset.norm()
            columns["solution_product"] = offset.dot(g)
        self._last = x, g
        return columns


class _Vector:
    """Parts that are each a float or a flat array."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self._parts = list(parts)

    @classmethod
    def of(cls, vector: Any) -> _Vector:
        return cls(_copied_parts(vector))

    def _sizes(self) -> list[int]:
        return [math.prod(getattr(part, "shape", ())) for part in self._parts]

    def require_like(self, other: _Vector, what: str) -> None:
        own, others = self._sizes(), other._sizes()
        if sum(own) != sum(others):
            raise ValueError(f"there are {sum(own)} parameters, but {what} {sum(others)}")
        if own != others:
            raise ValueError(f"the parameters have {len(own)} parts, but {what} other parts")

    def __sub__(self, other: _Vector) -> _Vector:
        return _Vector(a - b for a, b in zip(self._parts, other._parts, strict=True))

    def dot(self, other: _Vector) -> Any:
        products = (a * b for a, b in zip(self._parts, other._parts, strict=True))
        return sum(product if type(product) is float else product.sum() for product in products)

    def norm(self) -> Any:
        return self.dot(self) ** 0.5


def _copied_parts(vector: Any) -> Iterator[Any]:
    if isinstance(vector, numbers.Real):
        yield float(vector)
    elif hasattr(vector, "detach"):  # Sums in half precision would swamp a small change.
        flat = vector.detach().flatten()
        yield flat.float() if flat.element_size() < 4 else flat.clone()
    elif hasattr(vector, "astype"):
        yield vector.astype(float).flatten()
    else:
        for part in vector.values() if isinstance(vector, dict) else vector:
            yield from _copied_parts(part)
