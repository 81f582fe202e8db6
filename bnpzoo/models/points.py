"""Models of noisy values at points: cleaning the rows, and pooling tied x."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._common import Array
from ..hyperpriors import Hyper, Hyperprior, check_spec, noise_hyper
from ..inputs import Axis, frozen, numbers, same_length
from ..priors.process import Scales
from ..structures.base import monomials
from .base import Model


class Pooled(NamedTuple):
    """Sorted, distinct x, with all that the rows at each say about the curve and the noise."""

    x: Array
    y: Array
    weight: Array
    spare_ss: float
    spare_dof: int


def pool(x: Array, y: Array, weight: Array) -> Pooled:
    order = np.argsort(x)
    x, y, weight = x[order], y[order], weight[order]
    # Times are rescaled to [0, 1], where two x that differ in their last digit may coincide.
    new = np.r_[True, np.diff((x - x[0]) / (x[-1] - x[0])) > 0]
    if new.all():
        return Pooled(x, y, weight, 0.0, 0)
    cell = new.cumsum() - 1
    total = np.bincount(cell, weight)
    mean = np.bincount(cell, weight * y) / total
    return Pooled(x[new], mean, total, float(weight @ (y - mean[cell]) ** 2), len(x) - len(total))


def label(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


@dataclass(frozen=True, eq=False, repr=False)
class PointModel(Model):
    """Row i has noise sd `sigma / sqrt(weights[i])`. Rows with a missing value are dropped."""

    x: Any
    y: Any
    sigma: Any = field(default=None, kw_only=True)
    weights: Any = field(default=None, kw_only=True)
    time_unit: str | None = field(default=None, kw_only=True)
    dropped: int = field(default=0, init=False)

    def _clean(self) -> Array:
        """Check and freeze the columns. Returns which rows are kept."""
        axis = Axis.of(self.x, self.time_unit)
        columns = {
            "x": axis.encode("x", self.x, missing=True),
            "y": numbers("y", self.y, missing=True),
        }
        if np.ndim(self.sigma):
            if self.weights is not None:
                raise ValueError("give a sigma for each point, or weights, not both")
            columns["sigma"] = numbers("sigma", self.sigma, missing=True)
        else:
            self._set(sigma=check_spec("sigma", self.sigma))
        if self.weights is not None:
            columns["weights"] = numbers("weights", self.weights, missing=True)
        same_length(**columns)
        if (columns.get("sigma", np.ones(1)) <= 0).any():
            raise ValueError(
                f"sigma must be positive, but its least value is {np.nanmin(columns['sigma']):g}"
            )
        if (columns.get("weights", np.ones(1)) < 0).any():
            raise ValueError(
                f"weights must not be negative, but one is {np.nanmin(columns['weights']):g}"
            )
        rows = np.logical_and.reduce([~np.isnan(values) for values in columns.values()])
        if "weights" in columns:
            rows &= columns["weights"] != 0
        self._set(axis=axis, labels=(label(self.x, "x"), label(self.y, "y")))
        self._set(x=axis.kept(self.x, columns.pop("x"), rows), dropped=int((~rows).sum()))
        self._set(**{name: frozen(values[rows]) for name, values in columns.items()})
        return rows

    def _require(self, flat: int) -> None:
        """Refuse data that cannot tell a curve from `flat` polynomial terms, or from noise."""
        learned = self.noise.free
        least = max(flat + 1, 2) + learned
        if len(self.y) < least:
            after = f" after dropping {self.dropped} with missing values" if self.dropped else ""
            raise ValueError(
                f"too few points: x and y have {len(self.y)}{after}, and {least} are needed"
            )
        if np.ptp(self.points) == 0:
            raise ValueError("all x are equal, so there is no curve to fit")
        x, y, weight, spare_ss, _ = self.pooled
        if len(x) < flat:
            raise ValueError(f"x has only {len(x)} distinct values, and this prior needs {flat}")
        if learned:
            some = slice(None, None, len(x) // 5000 + 1)
            for rows in (some, slice(None)):  # a glance settles nearly all data
                X = monomials((x[rows] - x[0]) / np.ptp(x), np.arange(flat))
                residual = y[rows] - X @ np.linalg.lstsq(X, y[rows])[0]
                rounding = 4 * np.finfo(float).eps * np.abs(self.y).max() + 1e-13 * np.ptp(self.y)
                if (weight[rows] @ residual**2 + spare_ss) > weight[rows].sum() * rounding**2:
                    break
            else:
                shape = "constant" if np.ptp(self.y) == 0 else "exactly a polynomial in x"
                raise ValueError(f"y is {shape}, so its noise cannot be learned; give sigma")
            if (
                self.pooled.spare_dof
                and spare_ss <= weight.sum() * rounding**2
                and len(x) <= self.pooled.spare_dof
            ):
                raise ValueError(
                    "tied x all have the same y: remove the repeated rows, or give sigma"
                )

    @cached_property
    def points(self) -> Array:
        return self.x if self.axis.unit is None else self.axis.encode("x", self.x)

    @cached_property
    def interval(self) -> tuple[float, float]:
        return float(self.points.min()), float(self.points.max())

    @property
    def scatter(self) -> tuple[Array, Array]:
        return self.points, self.y

    def observed(self) -> dict[str, Any]:
        return {"y": ("row", self.y)}

    @property
    def offset(self) -> float:
        """Taken off y before fitting, so that a large level costs no digits."""
        return float(self.y.mean())

    @cached_property
    def noise(self) -> Hyper:
        """sigma. Where each point has its own, this is that of a point of average precision."""
        spec = float(np.mean(self.sigma**-2.0) ** -0.5) if np.ndim(self.sigma) else self.sigma
        weight = 1.0 if self.weights is None or not len(self.y) else self.weights.mean()
        return noise_hyper(spec, self._size(spec) * np.sqrt(weight))

    def _size(self, sigma: float | Hyperprior | None) -> float:
        spread = float(self.y.std()) if len(self.y) else 0.0
        return spread or (sigma if isinstance(sigma, float) else 1.0)

    @cached_property
    def row_weights(self) -> Array:
        if np.ndim(self.sigma):
            return (self.noise.value / self.sigma) ** 2
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @cached_property
    def pooled(self) -> Pooled:
        return pool(self.points, self.y - self.offset, self.row_weights)

    @cached_property
    def scales(self) -> Scales:
        size, x = self._size(self.noise.value), self.pooled.x
        noise = size if self.noise.free else self.noise.value / np.sqrt(self.row_weights.mean())
        span = float(x[-1] - x[0])
        spacing = max(float(np.median(np.diff(x))), 1e-3 * span / len(x))
        return Scales(span, spacing, len(self.y), size, noise)

    def describe(self) -> list[str]:
        dropped = f" ({self.dropped:,} rows dropped: missing values or zero weight)" * bool(
            self.dropped
        )
        unit = [f"time unit: {self.axis.unit}"] if self.axis.unit else []
        return [f"{len(self.y):,} points{dropped}", *unit]
