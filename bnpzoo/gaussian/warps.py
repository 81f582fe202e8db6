"""Warps of x: u = asinh((t - centre) / width), rescaled to run from 0 to 1 as t does."""

import numpy as np

from .._common import Array

STRAIGHT = 1e6  # the width that bends nothing


def warped(warps: Array, t: Array, deriv: int = 0) -> Array:
    """u, or its first or second derivative, with a row for each (centre, width) in `warps`."""
    centre, width = warps[:, :1], warps[:, 1:]
    start, stop = np.arcsinh((np.array([0.0, 1.0]) - centre) / width).T[:, :, None]
    z = (t - centre) / width
    if not deriv:
        return (np.arcsinh(z) - start) / (stop - start)
    slope = 1 / (np.hypot(1, z) * width * (stop - start))
    return slope if deriv == 1 else -slope * z / (1 + z**2) / width


def candidates(t: Array) -> tuple[Array, Array]:
    """Warps for sorted, distinct t, with their log prior probabilities. Neighbours are alike.

    They stretch the top end, nothing, the bottom end or the middle, down to the data's spacing there.
    """
    middle, near = len(t) // 2, min(2, len(t) - 1)
    reaches = (
        1 - t[-1 - near],
        t[near],
        t[min(middle + near, len(t) - 1)] - t[max(middle - near, 0)],
    )
    top, bottom, inner = (2.0 ** -np.arange(1, 2 - np.log2(max(r, 1e-12))) for r in reaches)
    quartiles = np.quantile(t, [0.25, 0.75])
    inner = inner[inner > np.ptp(quartiles) / 8] if np.ptp(quartiles) < 0.25 else inner[:0]
    sides = [
        np.column_stack([1 + top, top / 4])[::-1],
        np.array([[0.5, STRAIGHT]]),
        np.column_stack([-bottom, bottom / 4]),
        np.column_stack([np.full(len(inner), t[middle]), inner]),
    ]
    warps = np.vstack(sides)
    # The prior favours no warp, and then those that spread the data evenly.
    some = t[np.linspace(0, len(t) - 1, min(len(t), 33)).astype(int)]
    unevenness = np.sqrt(((warped(warps, some) - np.linspace(0, 1, len(some))) ** 2).mean(axis=1))
    log_odds = -6 * unevenness
    log_odds[len(top)] += np.log(15)
    return warps, log_odds
