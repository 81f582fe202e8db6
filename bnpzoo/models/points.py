"""Models of noisy values at points: cleaning the rows, and pooling tied x."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._common import Array, Theta
from ..families import Family
from ..hyperpriors import Hyper, check_spec, noise_hyper
from ..inputs import Axis, frozen, numbers, one_of, plane_points, same_length, whole
from ..priors.process import Scales
from ..structures.base import Query
from ..structures.blocks import polynomial
from . import noise as noise_models
from .base import Model
from .expansion import best_theta

NOISE_MODELS = (None, "iid", "heteroscedastic", "ar1")
PLANE_GRID = 25


class Pooled(NamedTuple):
    """Sorted, distinct x, with all that the rows at each say about the curve and the noise."""

    x: Array
    y: Array
    weight: Array
    spare_ss: float
    spare_dof: int


def _merge(cell: Array, y: Array, weight: Array) -> tuple[Array, Array, Array, float, int]:
    total = np.bincount(cell, weight)
    used = total > 0
    mean = np.bincount(cell, weight * y) / np.where(used, total, 1)
    return (
        used,
        mean[used],
        total[used],
        float(weight @ (y - mean[cell]) ** 2),
        len(y) - int(used.sum()),
    )


def pool(x: Array, y: Array, weight: Array) -> Pooled:
    if x.ndim > 1:
        distinct, cell = np.unique(x, axis=0, return_inverse=True)
        return Pooled(distinct, *_merge(cell, y, weight)[1:])
    order = np.argsort(x)
    x, y, weight = x[order], y[order], weight[order]
    # Times are rescaled to [0, 1], where two x that differ in their last digit may coincide.
    new = np.r_[True, np.diff((x - x[0]) / (x[-1] - x[0])) > 0]
    if new.all():
        return Pooled(x, y, weight, 0.0, 0)
    return Pooled(x[new], *_merge(new.cumsum() - 1, y, weight)[1:])


def cell_of(x: Array, interval: tuple[float, float], cells: int) -> Array:
    """Equal cells, set about the middle at an irrational width, so that no grid falls on an edge."""
    per_unit = (cells - np.sqrt(0.5)) / (interval[1] - interval[0])
    return ((x - sum(interval) / 2) * per_unit + (cells // 2 + 0.5)).astype(np.intp)


def label(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def noise_columns(sigma: Any, weights: Any) -> dict[str, Array]:
    """Whichever of sigma and weights has a value for each row, checked."""
    if np.ndim(sigma) and weights is not None:
        raise ValueError("give a sigma for each point, or weights, not both")
    if np.ndim(sigma):
        values = numbers("sigma", sigma, missing=True)
        if (values <= 0).any():
            raise ValueError(
                f"sigma must be positive, but its least value is {np.nanmin(values):g}"
            )
        return {"sigma": values}
    if weights is None:
        return {}
    values = numbers("weights", weights, missing=True)
    if (values < 0).any():
        raise ValueError(f"weights must not be negative, but one is {np.nanmin(values):g}")
    return {"weights": np.where(values > 0, values, np.nan)}


@dataclass(frozen=True, eq=False, repr=False)
class RowModel(Model):
    """Row i has noise sd `sigma / sqrt(weights[i])`. Rows with a missing value are dropped."""

    sigma: Any = field(default=None, kw_only=True)
    weights: Any = field(default=None, kw_only=True)
    dropped: int = field(default=0, init=False)

    def _keep(self, columns: dict[str, Array]) -> Array:
        """Set these columns and the noise's, less their incomplete rows. Returns the rows kept."""
        if not np.ndim(self.sigma):
            self._set(sigma=check_spec("sigma", self.sigma))
        columns = columns | noise_columns(self.sigma, self.weights)
        same_length(**columns)
        gaps = [np.isnan(v) if v.ndim == 1 else np.isnan(v).any(axis=1) for v in columns.values()]
        rows = ~np.logical_or.reduce(gaps)
        self._set(dropped=len(rows) - int(np.count_nonzero(rows)))
        self._set(**{name: frozen(v[rows] if self.dropped else v) for name, v in columns.items()})
        return rows

    def _enough(self, least: int) -> None:
        count = len(self.outcome)
        if count < least:
            after = f" after dropping {self.dropped} with missing values" if self.dropped else ""
            raise ValueError(f"too few points: y has {count}{after}, and {least} are needed")

    @property
    def outcome(self) -> Array:
        return self.y  # type: ignore[attr-defined]

    def observed(self) -> dict[str, Any]:
        return {"y": ("row", self.outcome)}

    @cached_property
    def spread(self) -> float:
        return float(self.outcome.std()) if len(self.outcome) else 0.0

    @cached_property
    def noise(self) -> Hyper:
        """sigma. Where each point has its own, this is that of a point of average precision."""
        spec = float(np.mean(self.sigma**-2.0) ** -0.5) if np.ndim(self.sigma) else self.sigma
        weight = 1.0 if self.weights is None else self.weights.mean()
        return noise_hyper(
            spec, self.spread * np.sqrt(weight) or (spec if isinstance(spec, float) else 1.0)
        )

    @property
    def extra(self) -> Array:
        """Each row's precision, in units of 1 / sigma^2."""
        if np.ndim(self.sigma):
            return (self.noise.value / self.sigma) ** 2
        return np.ones(len(self.outcome)) if self.weights is None else self.weights

    @property
    def likelihood(self) -> Family:
        return Family()

    @property
    def row_query(self) -> Query:
        """The curve's values behind the rows."""
        raise NotImplementedError

    def row_means(self, f: Array) -> Array:
        return f

    def describe(self) -> list[str]:
        dropped = f" ({self.dropped:,} rows dropped: missing values or zero weight)" * bool(
            self.dropped
        )
        return [f"{len(self.outcome):,} points{dropped}"]


@dataclass(frozen=True, eq=False, repr=False)
class PointModel(RowModel):
    """With `cells`, each x is moved to the mean x of its cell, among that many equal cells."""

    x: Any
    y: Any
    time_unit: str | None = field(default=None, kw_only=True)
    noise_model: str | None = field(default=None, kw_only=True)
    cells: int | None = field(default=None, kw_only=True)
    noise_shape: Any = field(default=None, kw_only=True)  # learned, for "heteroscedastic" noise

    def _clean(self, *others: str, plane: bool = False) -> Array:
        """Check and freeze x, y and the columns named. Returns which rows are kept."""
        one_of("noise_model", self.noise_model, NOISE_MODELS)
        if plane and (self.cells or self.noise_model not in (None, "iid")):
            raise ValueError("x in the plane takes neither cells nor a noise_model")
        if self.cells is not None:
            whole("cells", self.cells, 8)
        given, axis = self.x, Axis() if plane else Axis.of(self.x, self.time_unit)
        self._set(axis=axis, labels=(label(given, "x"), label(self.y, "y")))
        t = (
            plane_points("x", given, missing=True)
            if plane
            else axis.encode("x", given, missing=True)
        )
        columns = {"x": t, "y": numbers("y", self.y, missing=True)}
        for name in others:
            values = getattr(self, name)
            columns[name] = numbers(
                name, values if np.ndim(values) else np.full(len(t), values), missing=True
            )
        rows = self._keep(columns)
        if axis.unit:
            self._set(x=axis.kept(given, rows))
        return rows

    def _require(self, degree: int) -> None:
        """Refuse data that cannot tell a curve from a polynomial of this degree, or from noise."""
        flat = (
            polynomial(np.zeros_like(self.points[:1]), degree).shape[1]
            if len(self.y)
            else degree + 1
        )
        self._enough(max(flat + 1, 2))
        self._enough(max(flat + 1, 2) + self.noise.free)
        if self.interval[0] == self.interval[1]:
            raise ValueError("all x are equal, so there is no curve to fit")
        x, y, weight, spare_ss, spare_dof = self.pooled
        if len(x) < flat:
            raise ValueError(f"x has only {len(x)} distinct values, and this prior needs {flat}")
        if not self.noise.free:
            return
        for rows in (
            slice(None, None, len(x) // 5000 + 1),
            slice(None),
        ):  # a glance usually settles it
            X = polynomial(
                (x[rows] - x[0]) / np.ptp(x, axis=0).max(), max(degree, 1 if len(x) > 2 else 0)
            )
            residual = y[rows] - X @ np.linalg.lstsq(X, y[rows])[0]
            if weight[rows] @ residual**2 + spare_ss > weight[rows].sum() * self._rounding**2:
                break
        else:
            shape = "constant" if np.ptp(self.y) == 0 else "exactly a polynomial in x"
            raise ValueError(f"y is {shape}, so its noise cannot be learned; give sigma")
        if len(x) + spare_dof <= flat:
            raise ValueError(f"too few points: there are only {len(x)} distinct rows")

    def changed(self, **changes: Any) -> Self:
        """The same data under other settings."""
        model = replace(self, **changes)
        model._set(labels=self.labels, dropped=self.dropped)
        return model

    def noise_trend(self, theta: Theta) -> noise_models.Shape:
        """How the size of the noise varies with x, judged from the residuals at one theta."""
        rows = self.sample_rows
        x, (start, stop) = self.points[rows], self.interval
        residual, kept = noise_models.residuals(
            self.structure, theta, x, self.y[rows], self.extra[rows], self.pooled.x
        )
        return noise_models.fit_shape((x - start) / (stop - start), residual**2, kept)

    @property
    def sample_rows(self) -> slice:
        return slice(None, None, -(-len(self.y) // noise_models.ROWS))

    def _shape_noise(self) -> None:
        if self.noise_model == "heteroscedastic" and self.noise_shape is None:
            if np.ndim(self.sigma) or not self.noise.free:
                raise ValueError(
                    'noise_model="heteroscedastic" learns the noise, so it takes no fixed sigma'
                )
            self._set(noise_shape=frozen(self.noise_trend(best_theta(self.structure)[0]).coef))
            for stale in "structure", "pooled":
                del vars(self)[stale]

    def precision_at(self, x: Array) -> Array:
        """The noise's precision at x, in units of 1 / sigma^2, apart from any weights."""
        if self.noise_shape is None:
            return np.ones(len(x))
        (start, stop), t = self.interval, np.linspace(0, 1, 1025)
        shape = np.exp(-noise_models.shape_basis(t, len(self.noise_shape)) @ self.noise_shape)
        return np.interp(x, start + (stop - start) * t, shape)

    @property
    def extra(self) -> Array:
        return (
            super().extra
            if self.noise_shape is None
            else super().extra * self.precision_at(self.points)
        )

    @cached_property
    def points(self) -> Array:
        return self.x if self.axis.unit is None else self.axis.encode("x", self.x)

    @cached_property
    def interval(self) -> tuple[float, float]:
        along = (
            self.points
            if self.points.ndim == 1
            else self.points[:, np.ptp(self.points, axis=0).argmax()]
        )
        return float(along.min()), float(along.max())

    @cached_property
    def grid(self) -> Array:
        if self.points.ndim == 1:
            return super().grid
        sides = np.linspace(self.points.min(axis=0), self.points.max(axis=0), PLANE_GRID).T
        return np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)

    @property
    def row_query(self) -> Query:
        return Query(self.points)

    @property
    def scatter(self) -> tuple[Array, Array]:
        return self.points, self.likelihood.response(self.y, self.extra)

    @cached_property
    def level(self) -> float:
        return float(self.y.mean())

    @property
    def offset(self) -> float:
        """Taken off y before fitting, so that a large level costs no digits."""
        return self.level

    @cached_property
    def pooled(self) -> Pooled:
        x, y, weight = self.points, self.y - self.offset, self.extra
        if self.cells is None:
            pooled = pool(x, y, weight)
        else:
            cell = cell_of(x, self.interval, self.cells)
            used, mean, total, squares, dof = _merge(cell, y, weight)
            middle = np.bincount(cell, weight * (x - self.interval[0]))[used] / total
            pooled = Pooled(self.interval[0] + middle, mean, total, squares, dof)
        # Ties that all agree are repeated rows. As evidence they would drive sigma to zero.
        repeated = pooled.spare_ss <= pooled.weight.sum() * self._rounding**2
        return pooled._replace(spare_ss=0.0, spare_dof=0) if repeated else pooled

    @property
    def _rounding(self) -> float:
        """Differences in y below this are lost to floating point."""
        return 4 * float(np.spacing(abs(self.level))) + 1e-13 * self.spread

    @cached_property
    def scales(self) -> Scales:
        x, span = self.pooled.x, self.interval[1] - self.interval[0]
        sigma = self.noise.typical if self.noise.free else self.noise.value
        noise = sigma / np.sqrt(self.pooled.weight.sum() / len(self.y))
        gap = np.median(np.diff(x)) if x.ndim == 1 else span / np.sqrt(len(x))
        return Scales(
            span, max(float(gap), 1e-3 * span / len(x)), len(self.y), self.spread or noise, noise
        )

    def describe(self) -> list[str]:
        lines = super().describe()
        if self.axis.unit:
            lines.append(f"time unit: {self.axis.unit}")
        if self.cells:
            lines.append(f"x is rounded to {self.cells:,} equal cells")
        if self.noise_shape is not None:
            sd = self.precision_at(self.grid) ** -0.5
            lines.append(
                f"noise: heteroscedastic, its sd from {sd.min():.2g} to {sd.max():.2g} times sigma"
            )
        return lines + ["noise: AR(1), with correlation rho at the median spacing"] * (
            self.noise_model == "ar1"
        )
