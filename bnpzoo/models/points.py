"""Models of noisy values of the curve itself, at points."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._common import Array, Theta
from ..data.axis import Axis
from ..data.inputs import frozen, numbers, one_of, plane_points, whole
from ..data.pooling import Pooled, pool, pool_cells
from ..priors.process import Scales
from ..solvers.base import Query
from ..solvers.blocks import polynomial
from . import noise as noise_models
from .expansion import best_theta
from .rows import RowModel

NOISE_MODELS = (None, "iid", "heteroscedastic", "ar1")
PLANE_GRID = 25


def label(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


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
        residual, kept = self._residuals(theta, rows)
        return noise_models.fit_shape((x - start) / (stop - start), residual**2, kept)

    def _residuals(self, theta: Theta, rows: slice) -> tuple[Array, Array]:
        data = self.points[rows], self.y[rows], self.extra[rows]
        return noise_models.residuals(self.structure, theta, *data, self.pooled.x)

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
            pooled = pool_cells(x, y, weight, self.interval, self.cells)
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
