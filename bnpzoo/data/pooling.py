"""Rows with equal or nearby x, reduced to all that they say about the curve and the noise."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._common import Array


class Pooled(NamedTuple):
    """Sorted x, with weighted means of y and of the covariates Z at each.

    The rows' scatter about those means is pure noise, with sum of squares `residual_ss` on
    `residual_dof` degrees of freedom. Where Z varies at equal x, that scatter also tells of Z's
    slopes. A few repeats of one x then carry what it says.
    """

    x: Array
    y: Array
    weight: Array
    Z: Array
    residual_ss: float = 0.0
    residual_dof: int = 0

    def picked(self, rows: Array) -> "Pooled":
        return self._replace(
            x=self.x[rows], y=self.y[rows], weight=self.weight[rows], Z=self.Z[rows]
        )


@dataclass(frozen=True)
class Rounding:
    """x lies in cell floor((x - middle) * density + count // 2 + 1/2)."""

    count: int
    middle: float
    density: float

    @classmethod
    def over(cls, interval: tuple[float, float], count: int) -> "Rounding":
        """Equal cells of an irrational width, so that no even grid of x falls on their edges."""
        density = (count - np.sqrt(0.5)) / (interval[1] - interval[0])
        return cls(count, sum(interval) / 2, float(density))

    def cell(self, x: Array) -> Array:
        return ((x - self.middle) * self.density + (self.count // 2 + 0.5)).astype(np.intp)


def merge(rows: Pooled, cell: Array, x: Array | None = None, lines: bool = False) -> Pooled:
    """One row for each cell that has any: at `x`, or else at the cell's mean x.

    With `lines`, the scatter is that about a line in x within each cell.
    """
    total, y, weight = np.bincount(cell, rows.weight), rows.y, rows.weight
    used = total > 0

    def mean(values: Array) -> Array:
        return np.bincount(cell, weight * values) / np.where(used, total, 1)

    if x is None:
        x = rows.x[0] + mean(rows.x - rows.x[0])[used]
    means = np.column_stack([*map(mean, rows.Z.T), mean(y)])
    dof = len(y) - int(used.sum())
    merged = Pooled(x, means[used, -1], total[used], means[used, :-1], 0.0, rows.residual_dof + dof)
    scatter = np.column_stack([rows.Z, y]) - means[cell]
    if lines:
        lag = rows.x - x[cell]
        spread = mean(lag**2)
        slopes = np.array([mean(lag * v) / spread.clip(1e-300) for v in scatter.T]).T
        scatter -= lag[:, None] * slopes[cell]
        dof -= int(np.count_nonzero(spread))
        merged = merged._replace(residual_dof=rows.residual_dof + dof)
    scatter *= np.sqrt(weight)[:, None]
    if not (dof and rows.Z.size):
        return merged._replace(
            residual_ss=rows.residual_ss + float(scatter[:, -1] @ scatter[:, -1])
        )
    _, size, axes = np.linalg.svd(np.linalg.qr(scatter, "r"), full_matrices=False)
    R: Any = np.linalg.qr((size[:, None] * axes)[:dof], "r")
    informative, noise = R[: rows.Z.shape[1]], R[rows.Z.shape[1] :]
    squares = rows.residual_ss + float((noise**2).sum())
    return _repeated(merged._replace(residual_ss=squares), informative)


def _repeated(rows: Pooled, scatter: Array) -> Pooled:
    """Split the heaviest row into repeats with its mean, and with this scatter of [Z, y] about it."""
    from scipy.linalg import helmert

    k, count = int(rows.weight.argmax()), len(scatter) + 1
    picks = np.insert(np.arange(len(rows.x)), k, np.full(count - 1, k))
    x, y, weight, Z, *_ = rows.picked(picks)
    own = slice(k, k + count)
    weight[own] /= count
    shifts = helmert(count).T @ scatter / np.sqrt(weight[k])
    Z[own] += shifts[:, :-1]
    y[own] += shifts[:, -1]
    return Pooled(x, y, weight, Z, rows.residual_ss, rows.residual_dof - len(scatter))


def pool(rows: Pooled) -> Pooled:
    """Sort the rows, and merge those of equal x."""
    if rows.x.ndim > 1:
        distinct, cell = np.unique(rows.x, axis=0, return_inverse=True)
        return merge(rows, cell, distinct)
    rows = rows.picked(np.argsort(rows.x))
    x = rows.x
    # Times are rescaled to [0, 1], where two x that differ in their last digit may coincide.
    new = np.r_[True, np.diff((x - x[0]) / (x[-1] - x[0])) > 0]
    return rows if new.all() else merge(rows, new.cumsum() - 1, x[new])
