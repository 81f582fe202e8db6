"""What a basis must do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._common import Array


@dataclass(frozen=True)
class Basis:
    periodic: ClassVar[bool] = False

    @property
    def least_terms(self) -> int:
        return 1

    def matrix(self, t: Array, count: int, deriv: int = 0) -> Array:
        """The first `count` functions at t, one in each row."""
        raise NotImplementedError


@dataclass(frozen=True)
class Orthonormal(Basis):
    """An orthonormal basis e_1, e_2, ... of L2[0, 1], with fast transforms."""

    @property
    def zero_ends(self) -> tuple[bool, bool]:
        """Whether every function vanishes at 0, and at 1."""
        return False, False

    def resolution(self, observed: int, gridded: bool) -> int:
        """How many functions to draw curves with, when `observed` have data."""
        return max(observed, 1024)

    def leading(self, t: Array, count: int, resolution: int, deriv: int) -> Array:
        """At most `count` of the functions that `synthesise` uses for `resolution` coefficients."""
        return self.matrix(t, min(count, resolution), deriv)

    def synthesise(self, coef: Array, t: Array, deriv: int = 0, squared: bool = False) -> Array:
        """sum_i coef[:, i] e_i(t), or the same sum of e_i(t)^2."""
        raise NotImplementedError

    def analyse(self, y: Array, first: float, cells: float) -> Array:
        """The coefficients that values at first + j / cells, j = 0, 1, ..., determine."""
        raise NotImplementedError

    def project(self, f: Callable[[Array], Array], resolution: int) -> Array:
        """At least `resolution` coefficients of a function, by the midpoint rule."""
        cells = max(4 * resolution, 2**14)
        return self.analyse(f((np.arange(cells) + 0.5) / cells), 0.5 / cells, cells)
