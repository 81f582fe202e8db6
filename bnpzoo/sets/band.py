"""Bands about a curve or its derivatives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import plots
from .._common import Array
from ..gaussian.mixture import box_norm
from ..inputs import one_of, positive
from .base import SLACK, Set
from .field import Field, field_of

MAX_POINTS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Band(Set):
    """All curves between `lower` and `upper` at the points `x`."""

    lower: Array
    upper: Array
    kind: str  # what it promises, in words
    multiplier: float | None = None  # the half-width in posterior sds, where that is constant

    @property
    def x(self) -> Any:
        assert self.field.t is not None
        return self.field.axis.decode(self.field.t)

    def holds(self, draws: Array, index: Array | None) -> Array:
        slack = (SLACK - 1) * (self.upper - self.lower) + 2 * np.spacing(np.abs(self.center))
        return ((draws >= self.lower - slack) & (draws <= self.upper + slack)).all(axis=1)

    def to_frame(self) -> Any:
        """A pandas DataFrame with the columns x, mean, lower and upper."""
        import pandas as pd

        x = self.x
        points = {"x": x} if x.ndim == 1 else {"x1": x[:, 0], "x2": x[:, 1]}
        return pd.DataFrame(
            points | {"mean": self.center, "lower": self.lower, "upper": self.upper}
        )

    def _summary(self) -> str:
        return self.kind

    def plot(self, ax: Any = None, *, draws: int = 0, truth: Any = None, data: Any = None) -> Any:
        """Draw the band and its centre; if asked, also posterior draws, a true curve and data."""
        if self.x.ndim > 1:
            return plots.surface(ax, self.x, self.center, self.lower, self.upper, repr(self), data)
        paths = self.field.law.draws(draws, np.random.default_rng(0)) if draws else None
        band = (self.lower, self.upper, repr(self))
        return plots.curve(
            ax,
            self.x,
            self.center,
            self.field.labels,
            band=band,
            draws=paths,
            truth=truth,
            data=data,
        )


def largest_deviation(center: Array, sd: Array) -> Any:
    """The statistic max |f - center| / sd. A point with no spread cannot be exceeded."""
    return box_norm(center, np.where(sd > 1e-9 * sd.max(), sd, np.inf))


def simultaneous_multiplier(field: Field, level: float) -> float:
    if field.size > MAX_POINTS:
        raise ValueError(
            f"a simultaneous band takes at most {MAX_POINTS:,} points, not {field.size:,}; "
            "pass a coarser grid as at="
        )
    return field.law.quantile_of(largest_deviation(field.mean, field.law.sd), level)


def credible_band(
    post: Any,
    level: float = 0.95,
    at: Any = None,
    deriv: int = 0,
    kind: str = "simultaneous",
    blowup: float = 1.0,
    *,
    var_name: str | None = None,
    x: Any = None,
) -> Band:
    """A band that holds `level` of the posterior, widened about the mean by `blowup`.

    A "simultaneous" band is mean +- q sd, and holds whole curves at the points `at`. A "pointwise"
    one joins equal-tailed intervals. For draws from another model, `var_name` picks the variable,
    and `x` gives its points if its coordinates do not.
    """
    one_of("kind", kind, ("simultaneous", "pointwise"))
    blowup = positive("blowup", blowup)
    field = field_of(post, level, var_name=var_name, x=x, at=at, deriv=deriv)
    if field.t is None:
        raise ValueError('a band is about a curve; use var_name="f"')
    mean, multiplier = field.mean, None
    if kind == "pointwise":
        below, above = blowup * (field.law.quantile(np.array([1 - level, 1 + level]) / 2) - mean)
    else:
        multiplier = blowup * simultaneous_multiplier(field, level)
        below, above = -multiplier * field.law.sd, multiplier * field.law.sd
    name = f"{kind} credible band" + f", blown up {blowup:.3g} times" * (blowup != 1)
    return Band(field, level, mean, mean + below, mean + above, name, multiplier)
