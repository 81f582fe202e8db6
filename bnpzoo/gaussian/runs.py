"""Passes over rows in the order of x, which are cut into cells at `edges`."""

from typing import NamedTuple

import numpy as np

from .._common import Array
from .compiled import kernel

STRETCH, COMMON = 50, 3  # the fewest rows in a stretch, and the excesses there that are not rare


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

    Returns each cell's sums of their squares, cubes and fourth powers.
    """
    sums = np.zeros((3, len(at)))
    for c in range(len(at)):
        left, right = max(c - 1, 0), min(c + 1, len(at) - 1)
        before = (curve[c] - curve[left]) / (at[c] - at[left]) if left < c else 0.0
        after = (curve[right] - curve[c]) / (at[right] - at[c]) if right > c else 0.0
        for i in range(edges[c], edges[c + 1]):
            lag = rows.x[i] - at[c]
            fitted = curve[c] + lag * (before if lag < 0 else after)
            out[i] = (rows.y[i] - fitted) * np.sqrt(rows.weight[i])
            sums[0, c] += out[i] ** 2
            sums[1, c] += out[i] ** 3
            sums[2, c] += out[i] ** 4
    return sums


@kernel
def _excesses(rows: Sorted, edges: Array, allowed: Array) -> Array:
    """How far each y lies over `allowed` from what its ties or its neighbour on either side support."""
    y, w, firsts, out = rows.y, rows.weight, rows.firsts, np.zeros(len(rows.y))
    count, c = len(firsts) - 1, 0
    means, weights = np.zeros(count), np.zeros(count)
    for g in range(count):
        for i in range(firsts[g], firsts[g + 1]):
            means[g] += w[i] * y[i]
            weights[g] += w[i]
        means[g] /= weights[g]
    for g in range(count):
        c += firsts[g] >= edges[c + 1]
        # Beyond each end, the last step is taken to go on, three times as large.
        left = means[g - 1] if g else 4 * means[1] - 3 * means[min(2, count - 1)]
        right = means[g + 1] if g + 1 < count else 4 * means[g - 1] - 3 * means[max(g - 2, 0)]
        least = min(weights[max(g - 1, 0)], weights[min(g + 1, count - 1)])
        for i in range(firsts[g], firsts[g + 1]):
            rest = weights[g] - w[i]
            ties = (means[g] * weights[g] - w[i] * y[i]) / rest if rest > 1e-9 * w[i] else left
            low, high = min(left, right, ties), max(left, right, ties)
            beyond = max(y[i] - high, low - y[i])
            if beyond > 0:
                beyond = max(beyond - allowed[c] / np.sqrt(min(w[i], least)), 0.0)
                out[i] = beyond if y[i] > high else -beyond
    return out


def without_outliers(rows: Sorted, edges: Array, allowed: Array) -> Array:
    """y less its excesses, as far as they are rare. Where they are common, they are part of the mean."""
    excess, size = _excesses(rows, edges, allowed), max(STRETCH, len(rows.y) // 20)
    for part in np.array_split(excess, max(1, len(excess) // size)):
        own = np.sort(np.r_[np.zeros(2 * COMMON), part[part != 0]])
        part -= part.clip(own[COMMON - 1], own[-COMMON])
    return rows.y - excess
