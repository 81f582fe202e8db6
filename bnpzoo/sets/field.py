"""What a set is built from: a posterior over a curve's values or over its coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .._common import Array
from ..bases.base import Orthonormal
from ..data.axis import Axis
from ..data.inputs import numbers
from ..gaussian.mixture import Mixture, box_norm

LEAST_OUTSIDE = 5  # draws that must fall outside a set for its size to mean anything
MAX_POINTS = 20_000
Meaning = Literal["points", "coefficients", "unknown"]


class SamplingWarning(UserWarning):
    """The draws behind a result may not represent the posterior."""


@dataclass
class Sample:
    """A posterior known through draws, one in each row. It answers as a `Mixture` does."""

    values: Array

    @cached_property
    def mean(self) -> Array:
        return self.values[0] + (self.values - self.values[0]).mean(axis=0)

    @cached_property
    def sd(self) -> Array:
        return (self.values - self.mean).std(axis=0, ddof=1)

    def draws(self, size: int, rng: np.random.Generator) -> Array:
        return rng.permutation(self.values)[:size]

    def simulate(self, statistic: Callable[[Array], Array], size: int) -> Array:
        return statistic(self.values)

    def _enough(self, level: float) -> None:
        needed = int(np.ceil(LEAST_OUTSIDE / (1 - level) - 1e-6))
        if len(self.values) < needed:
            raise ValueError(
                f"{len(self.values)} draws are too few for level {level:g}: it needs {needed}"
            )

    def quantile_of(self, statistic: Callable[[Array], Array], level: float) -> float:
        self._enough(level)
        return float(np.quantile(statistic(self.values), level, method="inverted_cdf"))

    def quantile(self, p: Array) -> Array:
        self._enough(2 * max(p) - 1)
        return np.quantile(self.values, p, axis=0)

    def scaled(self, gain: Array) -> "Sample":
        return Sample(self.values * gain)

    def box_radius(self, center: Array, widths: Array, level: float) -> float:
        return self.quantile_of(box_norm(center, widths), level)

    def radius(self, center: Array, weights: Array, level: float) -> float:
        return self.quantile_of(lambda f: (f - center) ** 2 @ weights, level) ** 0.5


@dataclass(frozen=True)
class Expansion:
    """f(x) = offset + sum_i coef_i e_i(t), where t is x with `interval` rescaled to [0, 1]."""

    basis: Orthonormal
    resolution: int
    interval: tuple[float, float]
    offset: float

    def project(self, f: Callable[[Array], Array], offset: float | None = None) -> Array:
        (start, stop), level = self.interval, self.offset if offset is None else offset
        return self.basis.project(lambda t: f(start + (stop - start) * t) - level, self.resolution)

    def curves(self, coef: Array, x: Array) -> Array:
        start, stop = self.interval
        padded = np.pad(coef, ((0, 0), (0, max(0, self.resolution - coef.shape[1]))))
        return self.offset + self.basis.synthesise(padded, (x - start) / (stop - start))


@dataclass
class Field:
    """`law` over the points `t` of a curve; or, with `index`, over coefficients.

    Of the coefficients, the first `size` have data, and the rest pool the unobserved tail.
    Unless `meaning` is "points", `t` only numbers the entries of somebody's draws.
    """

    law: Mixture | Sample
    t: Array | None = None
    index: Array | None = None
    size: int = 0
    axis: Axis = Axis()
    labels: tuple[str, str] = ("x", "f")
    warnings: tuple[str, ...] = ()
    count: int = 0  # of observations
    floor: float = -np.inf  # no draw lies below this, so no band need
    link: str = "identity"  # empty for a derivative or a component, which has no response scale
    expansion: Expansion | None = None
    obs: Array | None = None
    kappa: Array | None = None
    precision: float | None = None
    hyper: dict[str, float] | None = None  # the maximiser, or the posterior median
    meaning: Meaning = "points"

    def __post_init__(self) -> None:
        self.size = self.size or len(np.asarray(self.index if self.t is None else self.t))

    @property
    def mean(self) -> Array:
        return self.law.mean[: self.size]

    def limit(self, what: str) -> None:
        """Refuse to draw whole curves at more points than any set needs."""
        if self.t is not None and self.size > MAX_POINTS:
            raise ValueError(
                f"{what} takes at most {MAX_POINTS:,} points, not {self.size:,}; "
                "pass a coarser grid as at="
            )

    def require_points(self, what: str) -> None:
        """Refuse to take the entries' numbers for places."""
        if self.meaning == "coefficients":
            raise ValueError(f"{what} needs points or a basis, but these are bare coefficients")
        if self.meaning == "unknown":
            raise ValueError(
                f"{what} depends on what the entries along {self.labels[0]} are, and the draws do "
                'not say; build the set with x= the points of the curve, or x="coefficients"'
            )

    def padded(self, values: Array) -> Array:
        """Values for the observed coordinates, with zeros for the tail."""
        return values if self.index is None else np.pad(values, (0, len(self.index) - self.size))

    @cached_property
    def cells(self) -> Array:
        """The trapezoid rule's weights, so that sums over an uneven grid are integrals."""
        assert self.t is not None
        if self.meaning == "coefficients":
            return np.ones(self.size)
        self.require_points("a norm or an integral")
        if self.t.ndim > 1:  # an even grid over a rectangle
            edge = (self.t == self.t.min(axis=0)) | (self.t == self.t.max(axis=0))
            share = 0.5 ** edge.sum(axis=1)
            return share / share.sum() * np.ptp(self.t, axis=0).prod()
        if np.ptp(self.t) == 0:
            raise ValueError("an integral over x needs at least two distinct points")
        order = np.argsort(self.t)
        gaps = np.diff(self.t[order])
        return ((np.r_[gaps, 0] + np.r_[0, gaps]) / 2)[np.argsort(order)]

    def evaluate(self, f: Any, name: str = "f") -> Array:
        """A callable or an array as values here. Coefficients may run on into the tail."""
        if not callable(f):
            values = numbers(name, f)
        elif self.t is not None:
            self.require_points(f"a function as {name}")
            values = self.call(f, self.t, name)
        elif self.expansion:
            values = self.expansion.project(lambda t: self.call(f, t, name))
        else:
            raise ValueError(
                f"these draws name no basis, so give {name} as an array of coefficients"
            )
        if len(values) < self.size or (len(values) > self.size and self.t is not None):
            raise ValueError(f"{name} has {len(values)} values, but the set has {self.size}")
        return values

    def call(self, f: Callable[[Any], Any], t: Array, name: str) -> Array:
        return numbers(name, np.broadcast_to(f(self.axis.decode(t)), len(t)))
