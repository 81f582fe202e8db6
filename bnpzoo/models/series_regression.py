"""Regression on a finite series: y_i ~ N(level + sum_(j <= terms) coef_j e_j(x_i), sigma^2).

The coefficients are N(0, scale^2) and the level is flat. See solvers/rotated.py.
"""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..bases import BSplines, Features, Fourier
from ..bases.base import Basis
from ..data.inputs import frozen
from ..hyperpriors import (
    Geometric,
    Hyper,
    LogNormal,
    Spec,
    check_spec,
    check_terms,
    chosen,
    terms_hyper,
)
from ..solvers.blocks import Block
from ..solvers.design import Design
from ..solvers.rotated import Rotated
from .points import PointModel

MAX_TERMS = 2000
MAX_CHOSEN = 200


@dataclass(frozen=True, eq=False, repr=False)
class SeriesRegression(PointModel):
    """Noisy values y of a curve that is a sum of `terms` basis functions on the range of x."""

    basis: Any = BSplines()
    _: KW_ONLY
    terms: int | Geometric | None = None
    scale: Spec = None
    known: Any = field(default=None, init=False)  # sorted points, and own features' values there

    def __post_init__(self) -> None:
        if not isinstance(self.basis, Basis):
            raise TypeError(
                f"basis must be one of bnpzoo.bases, such as BSplines(), not {self.basis!r}"
            )
        if self.noise_model == "ar1":
            raise ValueError('noise_model="ar1" needs GPRegression with a Markov prior')
        self._set(terms=check_terms(self.terms), scale=check_spec("scale", self.scale))
        self._clean()
        self._require(0)
        if isinstance(self.basis, Features):
            at = np.union1d(self.points, self.grid)
            self._set(known=(frozen(at), frozen(self._own_features(at))))
            if self.terms not in (None, self.known[1].shape[1]):
                raise ValueError("Features uses all of its columns, so it takes no terms")
            self._set(terms=self.known[1].shape[1])
        if isinstance(self.terms, int) and not self.basis.least_terms <= self.terms <= MAX_TERMS:
            raise ValueError(
                f"terms must be from {self.basis.least_terms} to {MAX_TERMS:,}, not {self.terms:,}; "
                "GPRegression has no limit"
            )
        self._shape_noise()

    def _own_features(self, x: Array) -> Array:
        if self.basis.function is None:
            at, values = self.known
            slack = 1e-9 * np.ptp(at)
            rows = np.searchsorted(at, x - slack).clip(max=len(at) - 1)
            if (np.abs(at[rows] - x) > slack).any():
                raise ValueError(
                    "a loaded fit knows its own features only at the data and on the grid"
                )
            return values[rows]
        values = np.array(self.basis.function(self.axis.decode(x)), dtype=float)
        if values.ndim != 2 or len(values) != len(x) or not np.isfinite(values).all():
            raise ValueError(
                f"features must be finite, with one row for each x, not of shape {values.shape}"
            )
        return values

    def _design(self, count: int) -> Design:
        start, stop = self.interval

        def features(t: Array, deriv: int) -> Array:
            if not isinstance(self.basis, Features):
                return self.basis.matrix(t, count, deriv).T
            if deriv:
                raise ValueError("own features give no derivatives; bases.BSplines() does")
            return self._own_features(start + (stop - start) * t)

        reach = np.inf if isinstance(self.basis, Features) else 0.0
        return Design([Block(features, count, reach=reach)], 0, start, stop - start)

    @cached_property
    def choices(self) -> list[int]:
        """Every size up to about 20, then steps of a tenth, to the most that the data can carry."""
        if isinstance(self.terms, int):
            return [self.terms]
        least = self.basis.least_terms
        most = max(least + 1, min(len(self.pooled.x) / 3, 6 * len(self.y) ** (1 / 3), MAX_CHOSEN))
        sizes = np.geomspace(least, most, int(np.log(most / least) / 0.08) + 2).round().astype(int)
        odd = isinstance(self.basis, Fourier)  # a sine with each cosine
        return np.unique(sizes | odd).tolist()

    @property
    def entry(self) -> str:
        return (
            "SeriesRegression, fixed terms" if isinstance(self.terms, int) else "SeriesRegression"
        )

    @cached_property
    def structure(self) -> Rotated:
        scales, unit = self.scales, 1.0
        if self.known:
            unit = float(np.sqrt(self.known[1].var(axis=0).sum())) or 1.0
        size, low = scales.size / unit, 1e-3 * scales.noise / np.sqrt(scales.n) / unit
        prior = chosen(self.scale, LogNormal(np.log(size), 1.5))
        scale = Hyper("scale", prior, low, 1e7 * size, amplitude=True, typical=size)
        terms = [terms_hyper(self.terms, self.choices, 20.0)] * (len(self.choices) > 1)
        *smaller, largest = map(self._design, self.choices)
        return Rotated(
            largest, *self.pooled, self.offset, (*terms, scale, self.noise), smaller=smaller
        )

    def describe(self) -> list[str]:
        count = f", {self.terms} terms" * isinstance(self.terms, int)
        return [*super().describe(), f"basis: {self.basis}{count} + a flat constant"]
