"""B-splines, and features of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._common import Array
from ..data.inputs import whole
from .base import Basis


@dataclass(frozen=True)
class BSplines(Basis):
    """B-splines on even knots."""

    degree: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", whole("degree", self.degree, 0, 5))

    @property
    def least_terms(self) -> int:
        return self.degree + 1

    def matrix(self, t: Array, count: int, deriv: int = 0) -> Array:
        from scipy.interpolate import BSpline

        k = self.degree
        if deriv > max(k - 1, 0):
            raise ValueError(
                f"derivative {deriv} needs bases.BSplines(degree={deriv + 1}) or higher"
            )
        knots = np.pad(np.linspace(0, 1, count - k + 1), k, mode="edge")
        return BSpline(knots, np.eye(count), k)(t, deriv).T


@dataclass(frozen=True, eq=False)
class Features(Basis):
    """`function(x)` gives a row of features for each x, such as a network's last layer.

    A saved fit keeps their values at the data and on the grid, not the function.
    """

    function: Callable[[Array], Array] | None

    def __repr__(self) -> str:
        return "Features"
