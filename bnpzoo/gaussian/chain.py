"""Moments and draws of a Gauss-Markov chain over u = (state, beta), in O(points)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from .compiled import inline, kernel
from .laws import Gaussians

BUNDLE = 64


@kernel
def _chain_moments(
    axes: tuple, start: Array, root: Array, steps: Array, roots: Array, read: Array, X: Array
) -> tuple:
    (points, lanes, _, _), d, size = steps.shape, len(axes[0]), len(axes[1])
    mean, var = np.zeros((lanes, points)), np.zeros((lanes, points))
    # Column `size` of F is the mean of u; the other columns hold its covariance.
    F, moved, h = np.zeros((lanes, size, size + 1)), np.zeros((d, size + 1)), np.zeros(size)
    for lane in range(lanes):
        for j in range(size):
            F[lane, j, size] = start[lane, j]
            for k in range(size):
                for c in range(size):
                    F[lane, j, k] += root[lane, j, c] * root[lane, k, c]
    for i in range(points):
        for lane in range(lanes):
            for j in range(d):
                for k in range(size + 1):
                    total = -steps[i, lane, j, size] * (k == size)
                    for c in range(size):
                        total += steps[i, lane, j, c] * F[lane, c, k]
                    moved[j, k] = total
            for j in range(d):
                F[lane, j, size] = moved[j, size]
                for k in range(d, size):
                    F[lane, j, k] = F[lane, k, j] = moved[j, k]
                for k in range(j + 1):
                    total = 0.0
                    for c in range(size):
                        total += moved[j, c] * steps[i, lane, k, c]
                    for c in range(k + 1):
                        total += roots[i, lane, j, c] * roots[i, lane, k, c]
                    F[lane, j, k] = F[lane, k, j] = total
            for j in range(size):
                h[j] = read[lane, j] if j < d else X[i, j - d]
            for j in range(size):
                mean[lane, i] += h[j] * F[lane, j, size]
                for k in range(size):
                    var[lane, i] += h[j] * F[lane, j, k] * h[k]
    return mean, var


@inline
def _add(
    out: Array, i: int, start: Any, factor: float, source: Array, j: int, offset: Any, count: int
) -> None:
    if factor != 0:
        for p in range(np.uintp(count)):
            out[i, np.uintp(start) + p] += factor * source[j, np.uintp(offset) + p]


@kernel
def _chain_paths(
    root: Array, steps: Array, roots: Array, read: Array, X: Array, lanes: Array, noise: Array
) -> Array:
    points, _, d, _ = steps.shape
    size = root.shape[1]
    out, first = np.zeros((points, len(lanes))), 0
    u, moved = np.zeros((size, BUNDLE)), np.zeros((d, BUNDLE))
    while first < len(lanes):  # paths of one lane go together, innermost, so that loops vectorise
        lane, count, base = lanes[first], 1, np.uintp(first)
        while count < BUNDLE and first + count < len(lanes) and lanes[first + count] == lane:
            count += 1
        u[:] = 0.0
        for j in range(size):
            for k in range(size):
                _add(u, j, 0, root[lane, j, k], noise, k, base, count)
        for i in range(points):
            for j in range(d):
                for p in range(count):
                    moved[j, p] = 0.0
                for k in range(size):
                    _add(moved, j, 0, steps[i, lane, j, k], u, k, 0, count)
                for k in range(j + 1):
                    _add(moved, j, 0, roots[i, lane, j, k], noise, size + i * d + k, base, count)
            for j in range(size):
                for p in range(count if j < d else 0):
                    u[j, p] = moved[j, p]
                _add(out, i, base, read[lane, j] if j < d else X[i, j - d], u, j, 0, count)
        first += count
    return out


@dataclass
class Chain(Gaussians):
    """The posterior of read . state + X beta at some knots, held as a Gauss-Markov chain."""

    root: Array
    steps: Array
    roots: Array
    read: Array
    X: Array
    order: Array  # the asked knot behind each of the caller's points

    @property
    def noise_size(self) -> int:
        return self.root.shape[1] + self.read.shape[1] * len(self.X)

    def deviations(self, lanes: Array, noise: Array) -> Array:
        columns = np.ascontiguousarray(noise.T)
        return _chain_paths(self.root, self.steps, self.roots, self.read, self.X, lanes, columns)[
            self.order
        ].T


def chain(
    start: Array, root: Array, steps: Array, roots: Array, read: Array, X: Array, order: Array
) -> Chain:
    """u starts as N(start, root root'); then state <- steps[i] . (u, -1) + roots[i] . noise."""
    start, root, steps, roots, read, X = map(
        np.ascontiguousarray, (start, root, steps, roots, read, X)
    )
    axes = (0,) * read.shape[1], (0,) * start.shape[1]  # as tuples, so that the loops unroll
    mean, var = _chain_moments(axes, start, root, steps, roots, read, X)
    return Chain(mean[:, order], var[:, order].clip(0), root, steps, roots, read, X, order)
