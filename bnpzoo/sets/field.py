"""What a set is built from: a posterior over a curve's values or over its coefficients."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import _arviz, records
from .._common import Array
from ..bases.base import Orthonormal
from ..data.axis import Axis
from ..data.inputs import check_level, numbers
from ..gaussian.mixture import Mixture, box_norm

LEAST_OUTSIDE = 5  # draws that must fall outside a set for its size to mean anything
MAX_POINTS = 20_000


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

    def padded(self, values: Array) -> Array:
        """Values for the observed coordinates, with zeros for the tail."""
        return values if self.index is None else np.pad(values, (0, len(self.index) - self.size))

    @cached_property
    def cells(self) -> Array:
        """The trapezoid rule's weights, so that sums over an uneven grid are integrals."""
        assert self.t is not None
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


def describe(
    axis: Axis, labels: tuple[str, str], expansion: Expansion | None, count: int, link: str
) -> str:
    """What `from_draws` needs beyond the arrays, as an attribute that survives NetCDF."""
    return json.dumps(records.encode((axis, labels, expansion, count, link), []))


def view_of(fit: Any, caller: str) -> Any:
    """A Fit's whole curve, or the view that was given."""
    if not hasattr(fit, "field"):
        raise TypeError(f"{caller} takes a Fit or one of its curves, not {type(fit).__name__}")
    return fit.curve() if hasattr(fit, "curve") else fit


def field_of(
    post: Any,
    level: float,
    *,
    series: bool = False,
    var_name: str | None = None,
    x: Any = None,
    at: Any = None,
    deriv: int = 0,
) -> Field:
    """The field of a Fit, a view of one, or an ArviZ object. `series` prefers coefficients."""
    check_level(level)
    if hasattr(post, "field"):
        if x is not None or var_name not in (None, "f", "coef"):
            raise ValueError('for a Fit, var_name is "f" or "coef", and points are given as at=')
        field = post.field(at, deriv, series if var_name is None else var_name == "coef")
    elif deriv:
        raise ValueError("deriv= needs a Fit; draws hold only the curve's values")
    else:
        field = from_draws(post, series, var_name, x, at)
    for complaint in field.warnings:
        warnings.warn(f"this set may be wrong: {complaint}", SamplingWarning, stacklevel=3)
    return field


def _values(variable: Any) -> Array:
    """As (chain, draw, ...), whatever order the dimensions came in."""
    if "draw" not in variable.dims:
        raise ValueError(f"{variable.name} has dimensions {variable.dims}, and none is 'draw'")
    if "chain" not in variable.dims:
        variable = variable.expand_dims("chain")
    values = np.asarray(variable.transpose("chain", "draw", ...), dtype=float)
    if not np.isfinite(values).all():
        raise ValueError(f"the draws of {variable.name} hold NaN or infinite values")
    return values


def _choose(posterior: Any, series: bool, var_name: str | None) -> str:
    vectors = [name for name, v in posterior.data_vars.items() if set(v.dims) - {"chain", "draw"}]
    preferred = ("coef", "f") if series and "tail" in vectors else ("f", "coef")
    name = var_name or next((n for n in preferred if n in vectors), None)
    name = name or (vectors[0] if len(vectors) == 1 else None)
    if name not in vectors:
        problem = f"has no vector {name!r}" if name else "has no 'f' or 'coef'"
        raise ValueError(f"the posterior {problem}; pass var_name= as one of {vectors}")
    return str(name)


def from_draws(
    idata: Any,
    series: bool,
    var_name: str | None,
    x: Any = None,
    at: Any = None,
    diagnose: bool = True,
) -> Field:
    groups = _arviz.groups(idata)
    if "posterior" not in groups:
        raise ValueError(f"these draws have no posterior group, only {list(groups)}")
    posterior, stats = groups["posterior"], groups.get("sample_stats", {})
    name = _choose(posterior, series, var_name)
    dims = [dim for dim in posterior[name].dims if dim not in ("chain", "draw")]
    if len(dims) > 1:
        raise ValueError(f"{name} has dimensions {dims} besides chain and draw; select one curve")
    values = _values(posterior[name])
    scalars = {
        n: _values(v) for n, v in posterior.data_vars.items() if set(v.dims) == {"chain", "draw"}
    }
    divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0
    saved = json.loads(posterior.attrs.get("bnpzoo", '[null, null, null, 0, "identity"]'))
    axis, labels, expansion, count, link = records.decode(saved, [], (Axis, Expansion, Orthonormal))
    common = {
        "count": count,
        "floor": posterior[name].attrs.get("floor", -np.inf),
        "link": link,
        "warnings": _arviz.mixing([values, *scalars.values()], divergences).complaints()
        if diagnose
        else (),
        "labels": labels or (str(dims[0]), name),
    }
    values = values.reshape(-1, values.shape[2])
    points = posterior[dims[0]].values if x is None else x
    if x is None and "x1" in posterior[name].coords:
        t = np.column_stack([posterior["x1"], posterior["x2"]])
        return Field(Sample(values), t, **common)
    if x is None and series and _counts(points, str(dims[0])):
        return _series(
            groups, name, values, scalars, axis=axis or Axis(), expansion=expansion, **common
        )
    if x is None and points.dtype.kind in "OU":
        points = np.arange(len(points))
    axis = axis if axis and x is None else Axis.of(points)
    t = (Axis(axis.unit, axis.origin) if x is None else axis).encode("x", points)
    if len(t) != values.shape[1]:
        raise ValueError(f"x has {len(t)} points, but each draw of {name} has {values.shape[1]}")
    if at is not None:
        wanted, order = axis.encode("at", at), np.argsort(t)
        slack = 1e-9 * np.ptp(t)
        nearest = order[np.searchsorted(t[order], wanted - slack).clip(max=len(t) - 1)]
        if (np.abs(t[nearest] - wanted) > slack).any():
            raise ValueError("at= has points off the draws' grid; that needs a Fit")
        t, values = t[nearest], values[:, nearest]
    return Field(Sample(values), t, axis=axis, **common)


def _counts(points: Array, dim: str) -> bool:
    """Whether a dimension numbers coefficients, as opposed to placing points."""
    if points.dtype.kind in "OU":
        return True
    return dim != "x" and points.dtype.kind in "iu" and bool((np.diff(points) == 1).all())


def _series(
    groups: dict, name: str, values: Array, scalars: dict[str, Array], **known: Any
) -> Field:
    posterior, size = groups["posterior"], values.shape[1]
    index = np.arange(1.0, size + 1)
    if name == "coef" and "tail" in posterior:
        values = np.hstack([values, _values(posterior["tail"]).reshape(len(values), -1)])
        index = np.r_[index, posterior["tail_index"].values]
    data = groups.get("constant_data", {})
    if name == "coef" and "kappa" in data:
        hyper = {str(key): float(v) for key, v in data.data_vars.items() if not v.ndim}
        hyper |= {key: float(np.median(draws)) for key, draws in scalars.items()}
        known |= {"obs": data["obs"].values, "kappa": data["kappa"].values}
        known |= {"precision": hyper["precision"], "hyper": hyper}
    return Field(Sample(values), index=index, size=size, **known)
