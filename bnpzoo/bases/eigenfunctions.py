"""`priors.Differential`, or `priors.Local` in one state, as its covariance's leading eigenfunctions."""

from dataclasses import dataclass

import numpy as np

from .._common import Array
from ..gaussian import markov, patches
from ..gaussian.warps import warped
from ..priors import Differential
from .block import Block

POINTS = 400
REACH = 0.25


@dataclass(frozen=True, eq=False)
class Eigenfunctions(Block):
    """Straight between the points t. Their variances are `cell` times a scale squared."""

    t: Array
    values: Array  # (derivatives, points, features)
    cell: Array
    reach = REACH

    def features(self, t: Array, deriv: int) -> Array:
        place = np.interp(t, self.t, np.arange(len(self.t)))
        left = place.astype(int).clip(max=len(self.t) - 2)
        share, table = (place - left)[:, None], self.values[deriv]
        return (1 - share) * table[left] + share * table[left + 1]

    def leading(self, count: int) -> "Eigenfunctions":
        return Eigenfunctions(self.t, self.values[:, :, :count].copy(), self.cell[:count])

    @classmethod
    def of(
        cls, state: Array, warp: Array, cells: Array, rank: Array, leverage: Array, floor: int
    ) -> "Eigenfunctions":
        """The points follow the fit that found the state. The flat line is left out."""
        freedom = np.r_[0, np.cumsum(leverage[1:] + leverage[:-1])]
        inner = np.interp(np.linspace(0, 3, POINTS), cells + rank + freedom / freedom[-1], cells)
        beyond = np.linspace(0, REACH, 13)[1:]
        t = np.unique(np.r_[-beyond, inner, 1 + beyond])
        state = state.copy()
        state[[patches.WARP, patches.NOISE]] = 0
        layout = patches.Layout(rank, warped(warp, cells), np.ones((1, len(cells))), floor)
        dynamics = patches.dynamics(state[None], layout)
        added = patches.local(state[None], layout)[np.searchsorted(cells, t) % len(cells), 2:, 0]
        dt, rate, d = np.r_[1e30, np.diff(warped(warp, t)[0])], dynamics.rate[0], patches.ORDER
        T = markov.stacked(np, markov.transition(np, dt, rate, d))
        Q = markov.innovation(np, dt, rate, list(dynamics.drive + added.T))
        roots = markov.stacked(np, markov.cholesky(np, Q))
        factor = _factor(T, roots)
        f, first = factor[:, 0], factor[:, 1] - rate * factor[:, 0]
        second = factor[:, 2] - 2 * rate * factor[:, 1] + rate**2 * f
        slope, bend = (warped(warp, t, k).T for k in (1, 2))
        tables = np.array([f, first * slope, second * slope**2 + first * bend])
        inside = (t >= 0) & (t <= 1)
        level, tilt = np.polynomial.polynomial.polyfit(t[inside], f[inside], 1)
        tables[0] -= level + np.outer(t, tilt)
        tables[1] -= tilt
        found = cls._principal(t, tables[: floor + 1])
        return cls(t, found.values, found.cell / found.cell.sum())

    @classmethod
    def solving(cls, prior: Differential, span: float) -> "Eigenfunctions":
        t, step = np.linspace(-REACH, 1 + REACH, POINTS + 1, retstep=True)
        T, Q, first = prior.steps(span, np.full(len(t), step))
        Q[0] = first
        roots = markov.stacked(np, markov.cholesky(np, list(map(list, np.moveaxis(Q, 0, -1)))))
        found = cls._principal(t, _factor(T, roots).swapaxes(0, 1))
        return cls(t, found.values, found.cell / len(t))

    @classmethod
    def _principal(cls, t: Array, tables: Array) -> "Eigenfunctions":
        """From each derivative's weights on independent normals. `cell` is len(t) times too large."""
        # Beyond the data the prior may spread greatly, so that part counts for little.
        inside = (t >= 0) & (t <= 1)
        _, sizes, axes = np.linalg.svd(tables[0] * np.where(inside, 1, 0.1)[:, None], False)
        kept = sizes > 1e-12 * sizes[0]
        return cls(t, tables @ axes[kept].T * (np.sqrt(len(t)) / sizes[kept]), sizes[kept] ** 2)


def _factor(T: Array, roots: Array) -> Array:
    """Each state's weights on the innovations."""
    count, d, _ = T.shape
    factor = np.zeros((count, d, count * d))
    for i in range(count):
        factor[i] = T[i] @ factor[i - 1]
        factor[i, :, i * d : (i + 1) * d] = roots[i]
    return factor
