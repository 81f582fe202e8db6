"""Bands about a curve or its derivatives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from .._common import Array
from ..data.inputs import one_of, positive
from ..gaussian.mixture import box_norm
from ..likelihoods.base import INVERSE_LINKS
from . import plots
from .base import Set, field_of
from .field import Field, Sample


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
        # Where a basis pins the curve, the band has no width and only rounding is left.
        slack = 1e-9 * (self.upper - self.lower).max() + 2 * np.spacing(np.abs(self.center))
        return ((draws >= self.lower - slack) & (draws <= self.upper + slack)).all(axis=1)

    def excludes(self, value: float = 0.0) -> list[tuple[Any, Any]]:
        """The ranges of x, as (first, last) points, where the band lies wholly to one side of `value`."""
        order = np.argsort(self.x)
        x, side = (
            self.x[order],
            (self.lower[order] > value).astype(int) - (self.upper[order] < value),
        )
        starts = np.flatnonzero(np.diff(side, prepend=2, append=2))
        return [(x[a], x[b - 1]) for a, b in zip(starts, starts[1:]) if side[a]]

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

    def plot(
        self,
        ax: Any = None,
        *,
        draws: int = 0,
        truth: Any = None,
        data: Any = None,
        among: Any = None,
    ) -> Any:
        """Draw the band and its centre; if asked, also posterior draws, a true curve and data."""
        if self.x.ndim > 1:
            if draws:
                raise ValueError("a surface's plot cannot show draws")
            edges = self.center, self.lower, self.upper
            return plots.surface(ax, self.x, *edges, repr(self), data, truth)
        if callable(truth) or data is not None:
            self.field.require_points("drawing data or a function")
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
            among=among,
        )


def largest_deviation(center: Array, sd: Array) -> Any:
    """The statistic max |f - center| / sd. A point with no spread cannot be exceeded."""
    return box_norm(center, np.where(sd > 1e-6 * sd.max(), sd, np.inf))


def band_multiplier(sizes: Array, level: float) -> float:
    """The quantile of the largest deviation; above 95%, grown at least as fast as a normal one."""
    own, usual = np.quantile(sizes, [level, 0.95])
    grown = usual * special.ndtri((1 + level) / 2) / special.ndtri(0.975)
    return float(max(own, grown) if level > 0.95 else own)


def simultaneous_multiplier(field: Field, level: float) -> float:
    field.limit("a simultaneous band")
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
    scale: str = "link",
) -> Band:
    """A band that holds `level` of the posterior, widened about the mean by `blowup`.

    A "simultaneous" band is mean +- q sd, and holds whole curves at the points `at`. A "pointwise"
    one joins equal-tailed intervals, and "sqrt_log_n" is Sniekers' band: those intervals blown up
    by sqrt(log n). For counts, `scale="response"` maps the band through the inverse link.
    For draws from another model, `var_name` picks the variable, and `x` gives its points if
    its coordinates do not.
    """
    one_of("kind", kind, ("simultaneous", "pointwise", "sqrt_log_n"))
    one_of("scale", scale, ("link", "response"))
    blowup = positive("blowup", blowup)
    field = field_of(post, level, var_name=var_name, x=x, at=at, deriv=deriv)
    if field.t is None:
        raise ValueError('a band is about a curve; use var_name="f"')
    multiplier = None
    if kind == "sqrt_log_n":
        if field.count < 3:
            raise ValueError("these draws do not say what n is; pass blowup=sqrt(log n) instead")
        kind, blowup = "pointwise", blowup * float(np.sqrt(np.log(field.count)))
    if kind == "pointwise":
        ends = field.law.quantile(np.array([1 - level, 1 + level]) / 2)
        below, above = blowup * (ends - field.mean)
    else:
        multiplier = blowup * simultaneous_multiplier(field, level)
        below, above = -multiplier * field.law.sd, multiplier * field.law.sd
    name = f"{kind} credible band"
    if blowup != 1:
        name += f", blown up {blowup:.3g} times"
    mean = field.mean
    edges = mean, np.maximum(mean + below, field.floor), mean + above
    if scale == "link" or field.link == "identity":
        return Band(field, level, *edges, name, multiplier)
    if not field.link:
        raise ValueError(
            "a derivative or a component has no response scale, "
            "and nor have draws that cannot be recognised as the fit's own f"
        )
    inverse = INVERSE_LINKS[field.link]
    field = replace(field, law=Sample(inverse(field.law.draws(4000, np.random.default_rng(0)))))
    center, lower, upper = map(inverse, edges)
    return Band(field, level, center, lower, upper, f"{name}, response scale")
