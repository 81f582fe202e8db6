"""Finite bases that stand in for a prior: f(t) = sum_j coef_j feature_j(t), coef_j ~ N(0, l_j).

A block is a plain record of numbers, which a saved fit keeps. t is x rescaled to [0, 1].
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array, declared


@dataclass(frozen=True, eq=False)
class Block:
    def __getstate__(self) -> dict[str, Any]:
        return declared(self)

    def features(self, t: Array, deriv: int) -> Array:
        """A column for each feature."""
        raise NotImplementedError

    def sparse(self, t: Array) -> tuple[Array, Array] | None:
        """For a block with a matrix `local`, and t in [0, 1]: index and values such that row i of
        the features is the sum over k of values[i, k] local[index[i, k]].
        """
        return None


@dataclass(frozen=True, eq=False)
class Selection(Block):
    """Some of the features of a block that has `sparse`, `omega` and `cell`."""

    block: Any
    kept: Array
    reach = np.inf

    def features(self, t: Array, deriv: int) -> Array:
        return self.block.features(t, deriv)[:, self.kept]

    def sparse(self, t: Array) -> tuple[Array, Array]:
        return self.block.sparse(t)

    @cached_property
    def local(self) -> Array:
        return self.block.local[:, self.kept]

    @cached_property
    def omega(self) -> Array:
        return self.block.omega[self.kept]

    @cached_property
    def cell(self) -> Array:
        return self.block.cell[self.kept]


def monomials(t: Array, powers: Array, deriv: int = 0) -> Array:
    """A derivative of t^k, with a column for each power k."""
    out = np.empty((len(powers), len(t)))
    for row, k in zip(out, powers.tolist()):
        row[:] = math.perm(k, deriv) * t ** max(k - deriv, 0)
    return out.T


def polynomial(t: Array, degree: int, deriv: int = 0) -> Array:
    """The monomials up to `degree`, on the line or the plane."""
    if t.ndim == 1:
        return monomials(t, np.arange(degree + 1), deriv)
    powers = [(a, total - a) for total in range(degree + 1) for a in range(total + 1)]
    return np.array([t[:, 0] ** a * t[:, 1] ** b for a, b in powers]).reshape(-1, len(t)).T
