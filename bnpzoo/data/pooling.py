"""Rows with equal or nearby x, reduced to all that they say about the curve and the noise."""

from typing import NamedTuple

import numpy as np

from .._common import Array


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


def pool_cells(
    x: Array, y: Array, weight: Array, interval: tuple[float, float], cells: int
) -> Pooled:
    """The rows of each cell, placed at their mean x."""
    cell = cell_of(x, interval, cells)
    used, mean, total, squares, dof = _merge(cell, y, weight)
    middle = np.bincount(cell, weight * (x - interval[0]))[used] / total
    return Pooled(interval[0] + middle, mean, total, squares, dof)
