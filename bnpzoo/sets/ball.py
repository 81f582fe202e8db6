"""Balls in L2."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from ..data.inputs import positive
from .base import SLACK, Set, field_of

Weight = Callable[[Array], Array]


@dataclass(frozen=True, eq=False, repr=False)
class Ball(Set):
    """All f with ||f - center|| <= radius. On coefficients, the norm weights f_i^2 by weight(i)."""

    radius: float
    weight: Weight = np.ones_like
    gain: Array | None = None  # multiplies f first; its last value serves for the tail
    name: str = "credible ball"

    def norms(self, draws: Array, index: Array | None) -> Array:
        weights = self.field.cells if index is None else self.weight(index)
        center = np.pad(self.center, (0, draws.shape[1] - len(self.center)))
        if self.gain is not None:
            draws = draws * np.pad(self.gain, (0, draws.shape[1] - len(self.gain)), mode="edge")
        return np.sqrt((draws - center) ** 2 @ weights)

    def distance(self, f: Any) -> float:
        """||f - center||, for the same f as `contains` takes."""
        return float(self.norms(*self._as_draw(f))[0])

    def holds(self, draws: Array, index: Array | None) -> Array:
        return self.norms(draws, index) <= self.radius * SLACK

    def _summary(self) -> str:
        return f"{self.name} of radius {self.radius:.4g}"


def credible_ball(
    post: Any,
    level: float = 0.95,
    blowup: float = 1.0,
    *,
    var_name: str | None = None,
    x: Any = None,
    at: Any = None,
    deriv: int = 0,
) -> Ball:
    """The L2 ball about the posterior mean that holds `level` of the posterior, times `blowup`.

    For a sequence model it is a ball of coefficients, the unobserved tail included. For a curve
    the norm is the integral over its grid. For draws from another model, `var_name` picks the
    variable. If its coordinate holds no points, `x` gives them, or is "coefficients".
    """
    blowup = positive("blowup", blowup)
    series = at is None and not deriv
    field = field_of(post, level, series=series, var_name=var_name, x=x, at=at, deriv=deriv)
    field.limit("a ball")
    weights = field.cells if field.index is None else np.ones(len(field.index))
    radius = field.law.radius(field.padded(field.mean), weights, level)
    return Ball(field, level, field.mean, blowup * radius)
