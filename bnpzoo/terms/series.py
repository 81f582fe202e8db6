"""eta += sum_(j <= terms) coef_j e_j(x), with coef_j ~ N(0, scale^2)."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array, changed
from ..bases import Features, Fourier
from ..bases.base import Basis
from ..bases.block import Block
from ..hyperpriors import Geometric, Hyper, LogNormal, Spec, check_terms, chosen, terms_hyper
from ..priors.process import Scales
from .base import Context, Term

MAX_TERMS = 2000
MAX_CHOSEN = 200


@dataclass(frozen=True, eq=False)
class Leading(Block):
    """The first `count` functions of a basis."""

    basis: Basis
    count: int
    reach = 0.0

    def features(self, t: Array, deriv: int) -> Array:
        return self.basis.matrix(t, self.count, deriv).T


@dataclass(frozen=True, eq=False)
class Tabulated(Block):
    """The user's own features at sorted points, for when their function is gone."""

    t: Array
    values: Array

    def features(self, t: Array, deriv: int) -> Array:
        rows = np.searchsorted(self.t, t - 1e-9).clip(max=len(self.t) - 1)
        if (np.abs(self.t[rows] - t) > 1e-9).any():
            raise ValueError("a loaded fit knows its own features only at the data and on the grid")
        return self.values[rows]


@dataclass(frozen=True, eq=False, repr=False)
class Series(Term):
    """A sum of `terms` functions of `basis`, on the range of x."""

    x: Any
    basis: Any
    _: KW_ONLY
    terms: int | Geometric | None = None
    scale: Spec = None
    role = "series"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.basis, Basis):
            raise TypeError(
                f"basis must be one of bnpzoo.bases, such as BSplines(), not {self.basis!r}"
            )
        vars(self).update(terms=check_terms(self.terms))
        least = self.basis.least_terms
        if isinstance(self.terms, int) and not least <= self.terms <= MAX_TERMS:
            raise ValueError(
                f"terms must be from {least} to {MAX_TERMS:,}, not {self.terms:,}; "
                "GPRegression has no limit"
            )

    @property
    def own_features(self) -> bool:
        return isinstance(self.basis, Features)

    @property
    def learns_terms(self) -> bool:
        return not (self.own_features or isinstance(self.terms, int))

    @property
    def rotates(self) -> bool:
        return True

    def features(self, t: Array, deriv: int) -> Array:
        if not self.own_features or self.basis.function is None:
            return super().features(t, deriv)
        x = self.along[0].axis.decode(self.origin + self.span * t)
        values = np.array(self.basis.function(x), dtype=float)
        if values.ndim != 2 or len(values) != len(t) or not np.isfinite(values).all():
            raise ValueError(
                f"features must be finite, with one row for each x, not of shape {values.shape}"
            )
        return values

    def check_derivative(self, deriv: int) -> None:
        if self.own_features:
            raise ValueError("own features give no derivatives; bases.BSplines() does")

    @cached_property
    def choices(self) -> list[int]:
        """Every size up to about 20, then steps of a tenth, to the most that the data can carry."""
        least, (distinct, counts) = self.basis.least_terms, self.along[0].tally
        most = max(least + 1, min(len(distinct) / 3, 6 * counts.sum() ** (1 / 3), MAX_CHOSEN))
        sizes = np.geomspace(least, most, int(np.log(most / least) / 0.08) + 2).round().astype(int)
        odd = isinstance(self.basis, Fourier)  # a sine with each cosine
        return np.unique(sizes | odd).tolist()

    def plan(self, size: int, context: Context) -> Block:
        if not self.own_features:
            return Leading(
                self.basis, self.terms if isinstance(self.terms, int) else self.choices[-1]
            )
        t = np.union1d(self.time(self.x_values), np.linspace(0, 1, 200))
        table = Tabulated(t, self.features(t, 0))
        if self.terms not in (None, table.values.shape[1]) or table.values.shape[1] > MAX_TERMS:
            raise ValueError(
                f"Features uses all of its columns, at most {MAX_TERMS:,}, so it takes no terms"
            )
        return table

    def truncated(self, count: int) -> "Series":
        return changed(self, block=changed(self.block, count=count))

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        unit = 1.0
        if self.own_features:
            unit = float(np.sqrt(self.block.values.var(axis=0).sum())) or 1.0
        size, low = data.size / unit, 1e-3 * data.noise / np.sqrt(data.n) / unit
        prior = chosen(self.scale, LogNormal(np.log(size), 1.5))
        scale = Hyper("scale", prior, low, 1e7 * size, amplitude=True, typical=size)
        return (
            (terms_hyper(self.terms, self.choices, 20.0), scale) if self.learns_terms else (scale,)
        )

    def describe(self) -> str:
        return f"{self.basis}" + (f", {self.terms} terms" if isinstance(self.terms, int) else "")
