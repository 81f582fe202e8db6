"""Integration over log hyperparameters: a self-sizing trapezoid lattice, or importance sampling.

The lattice takes its shape from the curvature at the highest mode, so it shrinks with the
posterior as data grow. It spreads from every mode until the density is negligible, and is made
finer until rules that use only half of its nodes agree with it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from .._common import Array, batches
from .search import Objective, Peaks

DROP = 14.0  # the furthest that any lattice follows the log density down
KEPT = 400
STRATIFIED_ERROR = 0.06  # in the hyperparameters' posterior sds
MAX_NODES = 300_000


class Mesh(NamedTuple):
    step: float  # the first to try, in posterior sds
    drop: float  # the lattice ends where the log density has fallen this far, or a little more
    tolerance: float  # for half-rules; the whole rule's error is at most about the square of theirs
    reach: tuple[float, ...]  # the steps that it spreads at a time, in one to four dimensions


FINE = Mesh(0.85, DROP, 0.01, (6, 3, 2, 1.5))
COARSE = Mesh(1.3, 8.0, 0.2, (1, 1, 1, 1))


@cache
def _box(low: int, high: int, dims: int) -> Array:
    return np.array(list(product(range(low, high + 1), repeat=dims)))


def _pack(cells: Array) -> Array:
    """One integer for each row. The map is linear, so offsets add."""
    dims = cells.shape[-1]
    return cells @ (1 << (60 // dims * np.arange(dims)[::-1]))


@cache
def _offsets(dims: int) -> tuple[Array, Array]:
    box = _box(-6, 6, dims)
    return _pack(box), np.linalg.norm(box, axis=1)


def _ball(radius: float, dims: int) -> Array:
    """The packed offsets within a radius, which is under 7."""
    keys, lengths = _offsets(dims)
    return keys[lengths <= radius]


def _unpack(keys: Array, dims: int) -> Array:
    half = 1 << (60 // dims - 1)
    shifted = keys + _pack(np.full(dims, half))
    return ((shifted[:, None] >> (60 // dims * np.arange(dims)[::-1])) & (2 * half - 1)) - half


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys, axis=None)
    return keys[np.r_[True, keys[1:] != keys[:-1]]]


def fair_picks(weights: Array, count: int) -> Array:
    """`count` positions, each as often as its weight deserves."""
    return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) / count)


@dataclass
class Rule:
    """Nodes with weights that sum to one, and an estimate of the error of posterior means.

    A lattice has a `basis`, whose columns are the steps between nodes.
    """

    points: Array
    weights: Array
    error: float
    basis: Array | None = None
    denser: Callable[[], "Rule"] | None = None  # a rule with enough nodes to draw from

    def thinned(self, most: int) -> "Rule":
        """At most that many nodes of an importance sample, as each costs a pass for every curve."""
        if self.basis is not None or self.denser or len(self.weights) <= most:
            return self
        order = np.argsort(self.points.sum(axis=1))  # stratifies the resampling
        picks = fair_picks(self.weights[order], most)
        kept, counts = np.unique(order[picks], return_counts=True)
        return Rule(self.points[kept], counts / most, float(np.hypot(self.error, most**-0.5)))

    def sample(self, f: Callable[[Array], Array], size: int, rng: np.random.Generator) -> Array:
        """Draw points, and return the rest of `f` there. Its first column is the log density.

        Between the nodes of a lattice `f` is interpolated by cubics, so draws are continuous
        and cost no pass over the data.
        """
        if self.denser:
            return self.denser().sample(f, size, rng)
        if self.basis is None:
            picks, inverse = np.unique(
                rng.choice(len(self.weights), size, p=self.weights), return_inverse=True
            )
            return f(self.points[picks])[inverse, 1:]
        dims, origin = len(self.basis), self.points[self.weights.argmax()]
        nodes = np.linalg.solve(self.basis, (self.points - origin).T).T.round().astype(int)
        heavy = self.weights > 1e-6 * self.weights.max()
        cells = _distinct(_pack(nodes[heavy])[:, None] + _pack(_box(-1, 0, dims)))
        stencil = _box(-1, 2, dims)
        keys = _distinct(cells[:, None] + _pack(stencil))
        table = np.searchsorted(keys, cells[:, None] + _pack(stencil))
        values = f(origin + _unpack(keys, dims) @ self.basis.T)
        log_density = (values[:, 0] - values[:, 0].max()).clip(-4 * DROP)
        corners = ((stencil >= 0) & (stencil <= 1)).all(axis=1)
        ceiling = log_density[table[:, corners]].max(axis=1) + 0.22 * dims
        chance, draws = special.softmax(ceiling), np.empty((0, values.shape[1] - 1))
        while len(draws) < size:
            count = min(50_000, 2 * dims * (size - len(draws)) + 100)
            cell, u = rng.choice(len(cells), count, p=chance), rng.random((dims, count, 1))
            mix = np.ones((count, 1))
            for v in u:
                powers = np.hstack([np.ones_like(v), v, v * v, v * v * v])
                mix = (mix[:, :, None] * (powers @ _CUBIC)[:, None]).reshape(count, -1)
            height = np.einsum("nk,nk->n", mix, log_density[table[cell]]) - ceiling[cell]
            kept = np.log(rng.random(count)) < height
            fresh = np.einsum("nk,nkj->nj", mix[kept], values[table[cell[kept]], 1:])
            draws = np.vstack([draws, fresh])
        return draws[:size]


_CUBIC = np.linalg.inv(np.vander([-1.0, 0, 1, 2], increasing=True))


def _flood(
    f: Objective, origin: Array, basis: Array, seeds: Array, mesh: Mesh
) -> tuple[Array, Array] | None:
    """The lattice cells that connect to `seeds` above the drop, with their log densities, if they fit."""
    dims = len(origin)
    neighbours, reach = _ball(1, dims), _ball(mesh.reach[dims - 1], dims)
    start = np.linalg.solve(basis, (seeds - origin).T).T.round().astype(int)
    fresh = _distinct(_pack(start)[:, None] + _ball(np.sqrt(2 * mesh.drop) / mesh.step + 0.3, dims))
    keys, values = np.empty(0, int), np.empty(0)

    def unseen(wanted: Array) -> Array:
        return keys[np.searchsorted(keys, wanted).clip(max=len(keys) - 1)] != wanted

    while len(fresh):
        if len(keys) + len(fresh) > MAX_NODES:
            return None
        new = f(origin + _unpack(fresh, dims) @ basis.T)
        keys, values = np.r_[keys, fresh], np.r_[values, new]
        order = np.argsort(keys, kind="stable")
        keys, values = keys[order], values[order]
        alive = fresh[new > values.max() - mesh.drop]
        edge = alive[unseen(alive[:, None] + neighbours).any(axis=1)]
        fresh = _distinct(edge[:, None] + reach) if len(edge) else edge
        fresh = fresh[unseen(fresh)]
    kept = values > values.max() - mesh.drop
    return _unpack(keys[kept], dims), values[kept]


def _covariance(hessian: Array) -> Array:
    # Likelihoods change shape within about one unit of a log hyperparameter, however flat the top.
    bend, axes = np.linalg.eigh(-hessian)
    return axes / (bend.clip(0) + 1) @ axes.T


def lattice(f: Objective, peaks: Peaks, mesh: Mesh = FINE) -> Rule | None:
    """Integrate exp(f) in up to four dimensions, unless that would take over MAX_NODES nodes."""
    origin, dims = peaks.point[0], peaks.point.shape[1]
    covariance = _covariance(peaks.hessian[0])
    # Lower triangular, so that nodes along the last axis share their other coordinates.
    basis = mesh.step * np.linalg.cholesky(covariance)
    # A curve's variance can grow as a scale squared, so a wide posterior is followed further.
    mesh = mesh._replace(drop=min(DROP, mesh.drop + 8 * np.sqrt(covariance.max())))
    seeds = peaks.point[peaks.value > peaks.value[0] - DROP]
    halves = _box(0, 1, dims)[1:]
    while found := _flood(f, origin, basis, seeds, mesh):
        cells, values = found
        weights = special.softmax(values)
        centred = cells - weights @ cells
        spread = np.sqrt(weights @ centred**2) + 1e-3
        probes = np.column_stack([np.ones(len(cells)), centred / spread / np.pi])
        signs = 1 - 2 * ((halves @ cells.T) & 1)
        gaps = np.abs(signs * weights @ probes).max(axis=1)
        if gaps.max() <= mesh.tolerance:
            error = gaps.max() ** 2 + 100 * np.exp(-mesh.drop)  # the second is for the lost tails
            return Rule(origin + cells @ basis.T, weights, float(error), basis)
        # The gap falls about exponentially in 1 / step, which says how far to refine.
        need = np.log(0.7 * mesh.tolerance / 2) / np.log(gaps.clip(1e-9, 1) / 2)
        need = np.where(gaps > mesh.tolerance, need.clip(1.15, 2.5), 1.0)
        basis = basis / np.where(halves, need[:, None], 1.0).max(axis=0)
    return None


@cache
def _latin(size: int, dims: int) -> Array:
    """A Latin hypercube of cell centres, symmetric, and with columns next to uncorrelated."""
    rng, scores = np.random.default_rng(0), special.ndtri((np.arange(size) + 0.5) / size)
    half = rng.standard_normal((size // 2, dims))
    for _ in range(20):
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half)).T
        half = scores[np.vstack([half, -half]).argsort(axis=0).argsort(axis=0)][: size // 2]
    return special.ndtr(np.vstack([half, -half]))


def stratified(f: Objective, peaks: Peaks) -> Rule | None:
    """For nearly independent coordinates: a Latin hypercube through each one's own profile.

    Weights correct for what the profiles miss. If those are too uneven even on a larger design,
    there is no rule.
    """
    origin, dims = peaks.point[0], peaks.point.shape[1]
    root = np.linalg.cholesky(_covariance(peaks.hessian[0]))
    side = np.array([1, 2, 3.2, 6, 14])  # a likelihood can level off, so go far
    steps = np.r_[-side[::-1], 0, side]
    heights = f((origin + steps[:, None] * root.T[:, None]).reshape(-1, dims)).reshape(dims, -1)
    z = np.interp(np.linspace(0, len(steps) - 1, 16 * len(steps) - 15), range(len(steps)), steps)
    middles = (z[1:] + z[:-1]) / 2
    # Less a normal's, a log density is nearly straight between the steps.
    bend = np.minimum(steps**2, 9) / 2, np.minimum(middles**2, 9) / 2
    heights = (heights - heights.max(axis=1, keepdims=True)).clip(-60) + bend[0]
    profiles = np.array([np.interp(middles, steps, own) for own in heights]) - bend[1]
    mass = special.softmax(profiles + np.log(np.diff(z)), axis=1)
    totals = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))

    def rule(cube: Array) -> Rule:
        drawn = np.array([np.interp(u, total, z) for u, total in zip(cube.T, totals)])
        cells = np.searchsorted(z, drawn).clip(1, len(middles)) - 1
        points = origin + drawn.T @ root.T
        weights = special.softmax(f(points) - np.take_along_axis(profiles, cells, 1).sum(axis=0))
        unevenness = (weights**2).sum() - 1 / len(cube)
        return Rule(points, weights, float(np.sqrt(abs(unevenness) + (1.5 / len(cube)) ** 2)))

    denser = cache(lambda: rule(_latin(4096, dims)))
    for size in 32 * 2 ** np.arange(dims > 6, 5):
        found = rule(_latin(int(size), dims))
        if found.error < STRATIFIED_ERROR:
            return replace(found, denser=denser)
    return None


def importance(f: Objective, peaks: Peaks, target: int = 1000) -> Rule:
    """Adaptive importance sampling from a mixture of Student t's, to `target` effective nodes."""
    rng, dims, dof = np.random.default_rng(0), peaks.point.shape[1], 5
    near = peaks.value > peaks.value[0] - DROP / 2
    proposals = [(p, _covariance(h)) for p, h in zip(peaks.point[near], peaks.hessian[near])]
    size = target // 2
    points, values, log_proposal = np.empty((0, dims)), np.empty(0), np.empty((0, 0))
    roots: list[tuple[Array, Array]] = []
    for _ in batches(40, 1, "importance sampling"):
        for center, covariance in proposals:
            root = np.linalg.cholesky(covariance)
            z = rng.standard_normal((size, dims)) / np.sqrt(rng.chisquare(dof, (size, 1)) / dof)
            fresh = center + z @ root.T
            points, values = np.vstack([points, fresh]), np.r_[values, f(fresh)]
            roots.append((center, root))
        log_proposal = np.array(
            [
                -np.log(np.diag(root)).sum()
                - (dof + dims)
                / 2
                * np.log1p((np.linalg.solve(root, (points - center).T) ** 2).sum(axis=0) / dof)
                for center, root in roots
            ]
        )
        weights = special.softmax(values - special.logsumexp(log_proposal, axis=0))
        effective = 1 / (weights**2).sum()
        if effective >= target:
            break
        center = weights @ points
        spread = (points - center).T * weights @ (points - center)
        proposals = [(center, spread + _covariance(peaks.hessian[0]) * 5 / effective)]
    kept = weights > 1e-7
    return Rule(points[kept], weights[kept] / weights[kept].sum(), float(effective**-0.5))
