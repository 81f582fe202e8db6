"""Moments and draws of a Gauss-Markov chain over u = (state, beta), in O(points)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from .compiled import inline, kernel
from .laws import Gaussians, Nodewise

BUNDLE = 64
UNROLLED = 2  # flat coefficients, up to which each number of them has its own compiled kernel


@inline
def _reading(read: Array, X: Array, node: int, i: int, j: int, d: int) -> float:
    """The weight of u[j] in point i. X's first column weights the state, and the rest beta."""
    return X[i, 0] * read[min(i, len(read) - 1), node, j] if j < d else X[i, 1 + j - d]


@kernel
def _chain_moments(
    axes: tuple, start: Array, root: Array, steps: Array, roots: Array, read: Array, X: Array
) -> tuple:
    (points, nodes, _, _), d, size = steps.shape, len(axes[0]), len(axes[1])
    mean, var = np.zeros((nodes, points)), np.zeros((nodes, points))
    # Column `size` of F is the mean of u; the other columns hold its covariance.
    F, moved, h = np.zeros((nodes, size, size + 1)), np.zeros((d, size + 1)), np.zeros(size)
    for node in range(nodes):
        for j in range(size):
            F[node, j, size] = start[node, j]
            for k in range(size):
                for c in range(size):
                    F[node, j, k] += root[node, j, c] * root[node, k, c]
    for i in range(points):
        for node in range(nodes):
            for j in range(d):
                for k in range(size + 1):
                    total = -steps[i, node, j, size] * (k == size)
                    for c in range(size):
                        total += steps[i, node, j, c] * F[node, c, k]
                    moved[j, k] = total
            for j in range(d):
                F[node, j, size] = moved[j, size]
                for k in range(d, size):
                    F[node, j, k] = F[node, k, j] = moved[j, k]
                for k in range(j + 1):
                    total = 0.0
                    for c in range(size):
                        total += moved[j, c] * steps[i, node, k, c]
                    for c in range(k + 1):
                        total += roots[i, node, j, c] * roots[i, node, k, c]
                    F[node, j, k] = F[node, k, j] = total
            for j in range(size):
                h[j] = _reading(read, X, node, i, j, d)
            for j in range(size):
                mean[node, i] += h[j] * F[node, j, size]
                for k in range(size):
                    var[node, i] += h[j] * F[node, j, k] * h[k]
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
    root: Array, steps: Array, roots: Array, read: Array, X: Array, nodes: Array, noise: Array
) -> Array:
    points, _, d, _ = steps.shape
    size = root.shape[1]
    out, first = np.zeros((points, len(nodes))), 0
    u, moved = np.zeros((size, BUNDLE)), np.zeros((d, BUNDLE))
    while first < len(nodes):  # paths of one node go together, innermost, so that loops vectorise
        node, count, base = nodes[first], 1, np.uintp(first)
        while count < BUNDLE and first + count < len(nodes) and nodes[first + count] == node:
            count += 1
        u[:] = 0.0
        for j in range(size):
            for k in range(size):
                _add(u, j, 0, root[node, j, k], noise, k, base, count)
        for i in range(points):
            for j in range(d):
                for p in range(count):
                    moved[j, p] = 0.0
                for k in range(size):
                    _add(moved, j, 0, steps[i, node, j, k], u, k, 0, count)
                for k in range(j + 1):
                    _add(moved, j, 0, roots[i, node, j, k], noise, size + i * d + k, base, count)
            for j in range(size):
                for p in range(count if j < d else 0):
                    u[j, p] = moved[j, p]
                _add(out, i, base, _reading(read, X, node, i, j, d), u, j, 0, count)
        first += count
    return out


@kernel
def _chain_loadings(
    root: Array, steps: Array, roots: Array, read: Array, X: Array, weights: Array
) -> Array:
    """The transpose of `_chain_paths`, applied to `weights` in every node."""
    (points, nodes, d, _), size = steps.shape, root.shape[1]
    out, slope, moved = np.zeros((nodes, size + points * d)), np.zeros((nodes, size)), np.zeros(d)
    for i in range(points - 1, -1, -1):
        for node in range(nodes):
            for j in range(size):
                slope[node, j] += weights[i] * _reading(read, X, node, i, j, d)
            for j in range(d):
                moved[j], slope[node, j] = slope[node, j], 0.0
            for j in range(d):
                for k in range(j + 1):
                    out[node, size + i * d + k] += moved[j] * roots[i, node, j, k]
                for k in range(size):
                    slope[node, k] += moved[j] * steps[i, node, j, k]
    for node in range(nodes):
        for j in range(size):
            for k in range(size):
                out[node, k] += slope[node, j] * root[node, j, k]
    return out


@dataclass
class Chain(Gaussians):
    """The posterior of X . (read . state, beta) at some knots, held as a Gauss-Markov chain."""

    root: Array
    steps: Array
    roots: Array
    read: Array  # (1 or knots, nodes, state)
    X: Array
    order: Array  # the asked knot behind each of the caller's points

    @property
    def noise_size(self) -> int:
        return self.root.shape[1] + self.read.shape[2] * len(self.X)

    def deviations(self, nodes: Array, noise: Array) -> Array:
        columns = np.ascontiguousarray(noise.T)
        return _chain_paths(self.root, self.steps, self.roots, self.read, self.X, nodes, columns)[
            self.order
        ].T

    def _loadings(self, weights: Array) -> Array:
        """weights . f, less its mean, as each node's weights on the noise."""
        own = np.bincount(self.order, weights, len(self.X))
        return _chain_loadings(self.root, self.steps, self.roots, self.read, self.X, own)

    def variance_along(self, weights: Array) -> Array:
        return (self._loadings(weights) ** 2).sum(axis=1)

    def folded(self, weights: Array) -> Gaussians:
        """The law of the leading points, each plus this weighted sum of the last ones."""
        count = len(self.order) - len(weights)
        loadings = self._loadings(np.r_[np.zeros(count), weights])
        cov = self.deviations(np.arange(len(loadings)), loadings)[:, :count]
        var = self.var[:, :count] + 2 * cov + (loadings**2).sum(axis=1, keepdims=True)

        def fold(values: Array) -> Array:
            return values[:, :count] + (values[:, count:] @ weights)[:, None]

        def spread(node: int, noise: Array) -> Array:
            return fold(self.deviations(np.full(len(noise), node), noise))

        return Nodewise(fold(self.mean), var.clip(0), self.noise_size, spread)


def chain(
    start: Array, root: Array, steps: Array, roots: Array, read: Array, X: Array, order: Array
) -> Chain:
    """u starts as N(start, root root'); then state <- steps[i] . (u, -1) + roots[i] . noise."""
    start, root, steps, roots, read, X = map(
        np.ascontiguousarray, (start, root, steps, roots, read.reshape(-1, *read.shape[-2:]), X)
    )
    m, size = read.shape[2], start.shape[1]
    axes = (0,) * m, (0,) * size if size - m <= UNROLLED else np.empty(size)  # tuples unroll
    mean, var = _chain_moments(axes, start, root, steps, roots, read, X)
    return Chain(mean[:, order], var[:, order].clip(0), root, steps, roots, read, X, order)
