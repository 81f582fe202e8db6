"""Moments and draws of a Gauss-Markov chain over u = (state, beta), in O(points)."""

from dataclasses import dataclass

import numpy as np

from .._common import Array
from .compiled import kernel
from .mixture import Gaussians


@kernel
def _chain_moments(
    start: Array, root: Array, steps: Array, roots: Array, read: Array, X: Array
) -> tuple:
    points, lanes, d, _ = steps.shape
    size = start.shape[1]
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


@kernel
def _chain_paths(
    root: Array, steps: Array, roots: Array, read: Array, X: Array, lanes: Array, noise: Array
) -> Array:
    points, _, d, _ = steps.shape
    size = root.shape[1]
    out, u, moved = np.zeros((len(lanes), points)), np.zeros(size), np.zeros(d)
    for path, lane in enumerate(lanes):
        for j in range(size):
            u[j] = 0.0
            for k in range(size):
                u[j] += root[lane, j, k] * noise[path, k]
        for i in range(points):
            for j in range(d):
                total = 0.0
                for k in range(size):
                    total += steps[i, lane, j, k] * u[k]
                for k in range(j + 1):
                    total += roots[i, lane, j, k] * noise[path, size + i * d + k]
                moved[j] = total
            total = 0.0
            for j in range(d):
                u[j] = moved[j]
                total += read[lane, j] * u[j]
            for j in range(d, size):
                total += X[i, j - d] * u[j]
            out[path, i] = total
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
        paths = _chain_paths(self.root, self.steps, self.roots, self.read, self.X, lanes, noise)
        return paths[:, self.order]


def chain(
    start: Array, root: Array, steps: Array, roots: Array, read: Array, X: Array, order: Array
) -> Chain:
    """u starts as N(start, root root'); then state <- steps[i] . (u, -1) + roots[i] . noise."""
    start, root, steps, roots, read, X = map(
        np.ascontiguousarray, (start, root, steps, roots, read, X)
    )
    mean, var = _chain_moments(start, root, steps, roots, read, X)
    return Chain(mean[:, order], var[:, order].clip(0), root, steps, roots, read, X, order)
