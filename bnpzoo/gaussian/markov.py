"""A chain of damped integrators (see kalman.py) in whole-array form, for NumPy or PyTensor.

Matrices are nested lists of arrays, so the same code serves both libraries, passed as `xp`.
"""

import math
from typing import Any

import numpy as np

from .._common import Array, Tensor, absent
from .chain import Chain, chain

Matrix = list[list[Tensor]]


def _top_moment(xp: Any, x: Tensor, power: int) -> Tensor:
    """The integral of u^power exp(-x u) over (0, 1): by quadrature for small x, else by parts."""
    small, large = xp.minimum(x, 1.0), xp.maximum(x, 1.0)
    nodes, weights = np.polynomial.legendre.leggauss(7)
    u = (nodes + 1) / 2
    summed = (xp.exp(-small[..., None] * u) * (u**power * weights / 2)).sum(axis=-1)
    parts = (1 - xp.exp(-large)) / large
    for k in range(1, power + 1):
        parts = (k * parts - xp.exp(-large)) / large
    return xp.where(x < 1, summed, parts)


def transition(xp: Any, dt: Array, rate: Tensor, d: int) -> Matrix:
    """T, such that the state after dt is T times the state before, plus an innovation."""
    decay = xp.exp(-rate * dt)
    term = [decay * (dt**k / math.factorial(k)) for k in range(d)]
    return [[term[b - a] if b >= a else xp.zeros_like(decay) for b in range(d)] for a in range(d)]


def innovation(xp: Any, dt: Array, rate: Tensor, drive: list[Tensor]) -> Matrix:
    """Q, the covariance of that innovation."""
    d, top = len(drive), 2 * len(drive) - 2
    unit = [1 / (k + 1) for k in range(top + 1)]
    if not absent(rate):
        x = 2 * rate * dt
        unit[top] = _top_moment(xp, x, top)
        for k in range(top, 0, -1):
            unit[k - 1] = (x * unit[k] + xp.exp(-x)) / k

    # All entries at once, as PyTensor takes minutes to compile them one by one.
    lagged = xp.stack([unit[p] * dt ** (p + 1) for p in range(top + 1)], axis=-1)
    Q: Tensor = 0.0
    for k in (k for k in range(d) if not absent(drive[k])):
        weights = np.zeros((top + 1, d, d))
        for a, b in np.ndindex(k + 1, k + 1):
            weights[2 * k - a - b, a, b] = 1 / (math.factorial(k - a) * math.factorial(k - b))
        own = (lagged[..., None] * weights.reshape(top + 1, -1)).sum(axis=-2)
        Q = Q + (drive[k] * np.ones(len(dt)))[..., None] * own
    return [[Q[..., a * d + b] for b in range(d)] for a in range(d)]


def cholesky(xp: Any, Q: Matrix) -> Matrix:
    """The lower factor. A direction with no variance gets next to none."""
    L = [[xp.zeros_like(Q[0][0]) for _ in Q] for _ in Q]
    for b in range(len(Q)):
        rest = [row[b] - sum(own[k] * L[b][k] for k in range(b)) for row, own in zip(Q[b:], L[b:])]
        rest[0] = xp.maximum(rest[0], 1e-14 * Q[b][b] + 1e-200)
        # A power, as PyTensor's rewrites of nested quotients take exponential time.
        inverse = rest[0] ** -0.5
        for own, value in zip(L[b:], rest):
            own[b] = value * inverse
    return L


def stacked(xp: Any, M: Matrix) -> Tensor:
    return xp.stack([xp.stack(row, axis=-1) for row in M], axis=-2)


def paths(T: Array, pushes: Array) -> Array:
    """The first entry of each state, where state_i = T_i state_(i-1) + push_i.

    T is (nodes, times, d, d), and `pushes` has any number of columns in place of its last d.
    """
    state, out = 0 * pushes[:, 0], np.empty(pushes[:, :, 0].shape)
    for i in range(T.shape[1]):
        state = T[:, i] @ state + pushes[:, i]
        out[:, i] = state[:, 0]
    return out


def covariance(T: Array, roots: Array, picks: Array) -> Array:
    """Of the states' first entries at some sorted times, for one node's T and roots of Q."""
    own, cross = 0 * T[0], np.zeros((T.shape[1], len(picks)))  # the state's, and with earlier picks
    out, k = np.zeros((len(picks), len(picks))), 0
    for i in range(picks[-1] + 1):
        own, cross = T[i] @ own @ T[i].T + roots[i] @ roots[i].T, T[i] @ cross
        if i == picks[k]:
            cross[:, k] = own[0]
            out[k], out[:, k], k = cross[0], cross[0], k + 1
    return out


def bridge(
    t: Array,
    states: Array,
    lead: float,
    drives: Array,
    rate: Array,
    at: Array,
    read: Array,
    order: Array,
) -> Chain:
    """The prior's law at sorted times `at`, given each node's `states` at times t.

    `drives` is (d, nodes, points): those between the two known states around each point.
    """
    nodes, _, d = states.shape
    rate, drive = rate[:, None], list(drives)
    right = np.searchsorted(t, at, side="right")
    follows = np.r_[False, np.diff(right) == 0]  # no knot lies between this point and the last
    no_left, no_right = (right == 0) & ~follows & (lead < 0), right == len(t)
    left = np.where(follows, np.roll(at, 1), np.r_[t[0] - abs(lead), t][right])
    before = np.where(no_left, 0, at - left)
    after = np.where(no_right, 1, t[right.clip(max=len(t) - 1)] - at)
    T1, T2 = (stacked(np, transition(np, dt, rate, d)) for dt in (before, after))
    Q1, Q2 = (stacked(np, innovation(np, dt, rate, drive)) for dt in (before, after))
    gain = np.linalg.solve(T2 @ Q1 @ T2.mT + Q2, T2 @ Q1).mT * ~no_right[:, None, None]
    gain[:, no_left] = np.linalg.inv(T2[:, no_left])
    keep = np.eye(d) - gain @ T2
    cov = keep @ Q1 @ keep.mT + gain @ Q2 @ gain.mT
    padded = np.pad(states, ((0, 0), (1, 1), (0, 0)))[..., None]
    known_left = padded[:, right] * ~follows[:, None, None]
    shift = keep @ T1 @ known_left + gain @ padded[:, right + 1]
    steps = np.concatenate([keep @ T1 * follows[:, None, None], -shift], axis=-1)
    roots = stacked(np, cholesky(np, [list(row) for row in np.moveaxis(cov, (2, 3), (0, 1))]))
    start, root, X = np.zeros((nodes, d)), np.zeros((nodes, d, d)), np.ones((len(at), 1))
    return chain(start, root, steps.swapaxes(0, 1), roots.swapaxes(0, 1), read, X, order)
