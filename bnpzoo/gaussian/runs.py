"""Passes over rows in the order of x, which are cut into cells at `edges`."""

from typing import NamedTuple

import numpy as np

from .._common import Array
from .compiled import kernel


class Sorted(NamedTuple):
    x: Array
    y: Array
    weight: Array
    firsts: Array  # the first row of each distinct x, and then the number of rows


class Cells(NamedTuple):
    """Weighted means, and the scatter about a line within each cell, on `dof` degrees of freedom."""

    x: Array
    y: Array
    weight: Array
    squares: Array
    dof: Array


@kernel
def pooled(rows: Sorted, y: Array, edges: Array) -> Array:
    """`Cells`, for rows from each edge to the next."""
    x, weight, out = rows.x, rows.weight, np.zeros((5, len(edges) - 1))
    for c in range(len(edges) - 1):
        first, stop = edges[c], edges[c + 1]
        total = mean_x = mean_y = xx = xy = squares = 0.0
        for i in range(first, stop):
            total += weight[i]
            mean_x += weight[i] * (x[i] - x[first])
            mean_y += weight[i] * (y[i] - y[first])
        mean_x, mean_y = x[first] + mean_x / total, y[first] + mean_y / total
        for i in range(first, stop):
            xx += weight[i] * (x[i] - mean_x) ** 2
            xy += weight[i] * (x[i] - mean_x) * (y[i] - mean_y)
        slope = xy / xx if xx > 0 else 0.0
        for i in range(first, stop):
            squares += weight[i] * (y[i] - mean_y - slope * (x[i] - mean_x)) ** 2
        out[0, c], out[1, c], out[2, c], out[3, c] = mean_x, mean_y, total, squares
        out[4, c] = stop - first - 1 - (xx > 0)
    return out


@kernel
def residuals(rows: Sorted, edges: Array, at: Array, curve: Array, out: Array) -> Array:
    """Weighted residuals from a curve that is straight between the cells' centres `at`.

    Returns each cell's sum of their squares, and of their fourth powers.
    """
    sums = np.zeros((2, len(at)))
    for c in range(len(at)):
        left, right = max(c - 1, 0), min(c + 1, len(at) - 1)
        before = (curve[c] - curve[left]) / (at[c] - at[left]) if left < c else 0.0
        after = (curve[right] - curve[c]) / (at[right] - at[c]) if right > c else 0.0
        for i in range(edges[c], edges[c + 1]):
            lag = rows.x[i] - at[c]
            fitted = curve[c] + lag * (before if lag < 0 else after)
            out[i] = (rows.y[i] - fitted) * np.sqrt(rows.weight[i])
            sums[0, c] += out[i] ** 2
            sums[1, c] += out[i] ** 4
    return sums


@kernel
def without_outliers(rows: Sorted, edges: Array, allowed: Array) -> Array:
    """y, brought to within `allowed` of what its ties or its neighbours on one side support."""
    y, firsts, out = rows.y, rows.firsts, rows.y.copy()
    means, count, c = np.zeros(len(firsts) - 1), len(firsts) - 1, 0
    for g in range(count):
        for i in range(firsts[g], firsts[g + 1]):
            means[g] += y[i]
        means[g] /= firsts[g + 1] - firsts[g]
    for g in range(count):
        size = firsts[g + 1] - firsts[g]
        c += firsts[g] >= edges[c + 1]
        # Beyond each end, the last step is taken to go on, three times as large.
        left = means[g - 1] if g else 4 * means[1] - 3 * means[min(2, count - 1)]
        right = means[g + 1] if g + 1 < count else 4 * means[g - 1] - 3 * means[max(g - 2, 0)]
        for i in range(firsts[g], firsts[g + 1]):
            ties = (means[g] * size - y[i]) / (size - 1) if size > 1 else left
            room = allowed[c] / np.sqrt(rows.weight[i])
            out[i] = min(max(y[i], min(left, right, ties) - room), max(left, right, ties) + room)
    return out
