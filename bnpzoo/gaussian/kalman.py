"""An O(n) smoother for chains of damped integrators, compiled with Numba.

    ds_j = (s_(j+1) - rate s_j) dt + sqrt(drive_j) dW_j,      j = 0 .. d-1
    y_i  = s_0(t_i) + load_i e(t_i) + X_i beta + N(0, noise / weight_i),      beta flat

The optional e is an Ornstein-Uhlenbeck process, with variance `colour`, that forgets at `fade`.

The sweep runs backwards in time. It holds what later data say about u = (s, e, beta) as
independent pseudo-observations U[j] . u = U[j, -1] of precision D[j], with U unit upper
triangular. A flat prior then costs nothing, and no variance is found by subtraction, so near-ties,
long gaps and tiny noise keep their accuracy. The last axis of every work array is the "lane":
one set of hyperparameters each, innermost so that the loops vectorise.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._common import Array, batches
from .chain import Chain, chain
from .compiled import inline, kernel

TINY = 1e-250  # the precision of knowing nothing
LANES = 64
_INVERSE = 1 / np.arange(64).clip(1)
_INVERSE_FACTORIAL = np.array([1 / math.factorial(k) for k in range(12)])


class Knots(NamedTuple):
    """Sorted, distinct times with their data. A knot of weight 0 is only asked about."""

    t: Array
    y: Array
    weight: Array
    X: Array
    lead: float  # the state was zero this long before t[0]; negative if it starts flat instead
    load: Array  # empty if there is no e


class Dynamics(NamedTuple):
    """One column, or lane, for each set of hyperparameters."""

    drive: Array  # (d, lanes)
    rate: Array
    noise: Array
    fade: Array
    colour: Array

    def groups(self, task: str = "") -> Iterator["Dynamics"]:
        for part in batches(len(self.rate), LANES, task):
            yield Dynamics(*(np.array(a[..., part], dtype=float, order="C") for a in self))


@inline
def _moments(dt: float, rate: Array, moment: Array, decay: Array) -> None:
    """moment[k] = integral of u^k exp(-2 rate u) over (0, dt), and decay = exp(-rate dt)."""
    top = len(moment) - 1
    for lane in range(len(rate)):
        if lane and rate[lane] == rate[lane - 1]:
            for k in range(top // 2 + 1):
                decay[k, lane] = decay[0, lane - 1]
            for k in range(top + 1):
                moment[k, lane] = moment[k, lane - 1]
            continue
        x = 2 * rate[lane] * dt
        kept = math.exp(-x / 2)
        for k in range(top // 2 + 1):
            decay[k, lane] = kept
        edge = kept * kept
        if x < 2:
            total = term = _INVERSE[top + 1]
            k = top + 2
            while term > 1e-17:
                term *= x * _INVERSE[k]
                total += term
                k += 1
            value = edge * total
        else:
            value = (1 - edge) / x
            for k in range(1, top + 1):
                value = (k * value - edge) / x
        for k in range(top, -1, -1):  # downwards, the recursion only adds
            moment[k, lane] = value
            value = (x * value + edge) * _INVERSE[k]
    power = 1.0
    for k in range(top + 1):
        power *= dt
        for lane in range(len(rate)):
            moment[k, lane] *= power


@inline
def _innovation(moment: Array, drive: Array, G: Array) -> None:
    """Factor the innovation covariance as a sum of G[c, c] g g', with g = (G[:c, c], 1, 0...)."""
    d, lanes = drive.shape
    for b in range(d):
        for a in range(b + 1):
            for lane in range(lanes):
                G[a, b, lane] = TINY * (a == b)
            for k in range(b, d):
                factor = _INVERSE_FACTORIAL[k - a] * _INVERSE_FACTORIAL[k - b]
                row = np.uintp(2 * k - a - b)
                for lane in range(lanes):
                    G[a, b, lane] += factor * drive[k, lane] * moment[row, lane]
    for c in range(d - 1, 0, -1):
        for b in range(c - 1, -1, -1):
            for lane in range(lanes):
                G[c, b, lane] = G[b, c, lane]
                G[b, c, lane] /= G[c, c, lane]
        for b in range(c):
            for a in range(b + 1):
                for lane in range(lanes):
                    G[a, b, lane] -= G[a, c, lane] * G[c, b, lane]


@inline
def _diffuse(c: int, G: Array, U: Array, D: Array, gain: Array, det: Array, work: Array) -> None:
    """Integrate out the innovation w along g_c. Afterwards w | u ~ N(-gain . (u, -1), G[c, c])."""
    size, lanes = D.shape
    for k in range(size + 1):
        for lane in range(lanes):
            gain[k, lane] = 0.0
    for j in range(c, -1, -1):
        for lane in range(lanes):
            work[0, lane] = U[j, c, lane]
        for k in range(j, c):
            for lane in range(lanes):
                work[0, lane] += U[j, k, lane] * G[k, c, lane]
        for lane in range(lanes):
            pull = G[c, c, lane] * D[j, lane] * work[0, lane]
            growth = 1 + pull * work[0, lane]
            shrink = 1 / growth
            work[1, lane] = pull * shrink
            D[j, lane] *= shrink
            G[c, c, lane] *= shrink
            det[0, lane] *= growth
        for k in range(j, size + 1):
            for lane in range(lanes):
                entry = U[j, k, lane] - work[0, lane] * gain[k, lane]
                U[j, k, lane] = entry
                gain[k, lane] += work[1, lane] * entry


@inline
def _shift(M: Array, rows: int, d: int, dt: float) -> None:
    """Multiply the first d columns of M by the undamped transition, T[a, b] = dt^(b-a) / (b-a)!."""
    for b in range(d - 1, 0, -1):
        power = 1.0
        for a in range(b - 1, -1, -1):
            power *= dt
            factor = power * _INVERSE_FACTORIAL[b - a]
            for j in range(rows):
                for lane in range(M.shape[2]):
                    M[j, b, lane] += factor * M[j, a, lane]


@inline
def _damp(first: int, decay: Array, U: Array, D: Array, work: Array) -> None:
    """Multiply U's columns by `decay`, and bring its rows back to a unit diagonal."""
    (size, lanes), m = D.shape, len(decay)
    for j in range(m):
        for lane in range(lanes):
            # A row that has all but forgotten the state still holds its share of the residual.
            kept = max(D[j, lane] * decay[j, lane] ** 2, TINY)
            work[0, lane] = math.sqrt(D[j, lane] / kept)
            D[j, lane] = kept
        for k in range(max(j + 1, first), m):
            for lane in range(lanes):
                U[j, k, lane] *= work[0, lane] * decay[k, lane]
        for k in range(m, size + 1):
            for lane in range(lanes):
                U[j, k, lane] *= work[0, lane]


@inline
def _observe(first: int, row: Array, U: Array, D: Array, quad: Array, work: Array) -> None:
    """Rotate in the observation row[:size] . u = row[size], of precision row[size + 1]."""
    size, lanes = D.shape
    for j in range(first, size):
        for lane in range(lanes):
            weighted = row[size + 1, lane] * row[j, lane]
            total = D[j, lane] + weighted * row[j, lane]
            inverse = 1 / total
            work[0, lane] = D[j, lane] * inverse
            work[1, lane] = weighted * inverse
            D[j, lane] = total
            row[size + 1, lane] *= work[0, lane]
        for k in range(j + 1, size + 1):
            for lane in range(lanes):
                old, new = U[j, k, lane], row[k, lane]
                U[j, k, lane] = work[0, lane] * old + work[1, lane] * new
                row[k, lane] = new - row[j, lane] * old
    for lane in range(lanes):
        quad[lane] += row[size + 1, lane] * row[size, lane] ** 2


@inline
def _follow(c: int, G: Array, gain: Array, A: Array, S: Array, push: Array) -> None:
    """Keep "the state at the next asked knot is N(A . (u, -1), S)" true across an innovation."""
    d, columns, lanes = A.shape
    for j in range(d):
        for lane in range(lanes):
            push[j, lane] = A[j, c, lane]
        for k in range(c):
            for lane in range(lanes):
                push[j, lane] += A[j, k, lane] * G[k, c, lane]
        for k in range(columns):
            for lane in range(lanes):
                A[j, k, lane] -= push[j, lane] * gain[k, lane]
        for k in range(j + 1):
            for lane in range(lanes):
                S[j, k, lane] += G[c, c, lane] * push[j, lane] * push[k, lane]


@inline
def _record(A: Array, S: Array, step: Array, root: Array) -> None:
    """Store A and the Cholesky factor of S, lane by lane, then start both afresh."""
    d, columns, lanes = A.shape
    for lane in range(lanes):
        for j in range(d):
            for k in range(columns):
                step[lane, j, k] = A[j, k, lane]
                A[j, k, lane] = j == k
            for k in range(j + 1):
                rest = S[j, k, lane]
                for i in range(k):
                    rest -= root[lane, j, i] * root[lane, k, i]
                if k == j:
                    root[lane, j, j] = math.sqrt(rest) if rest > 1e-14 * S[j, j, lane] else 0.0
                elif root[lane, k, k] > 0:
                    root[lane, j, k] = rest / root[lane, k, k]
                S[j, k, lane] = 0.0


@kernel
def _sweep(knots: Knots, dynamics: Dynamics, asked: Array) -> tuple:
    """Log determinant, quadratic form, final (U, D), and the posterior chain on knots `asked`."""
    t, y, weight, X, lead, load = knots
    drive, rate, noise, fade, colour = dynamics
    d, lanes = drive.shape
    m = d + (len(load) > 0)
    size = m + X.shape[1]
    U, D = np.zeros((size, size + 1, lanes)), np.full((size, lanes), TINY)
    A, S = np.zeros((m, size + 1, lanes)), np.zeros((m, m, lanes))
    for j in range(size):
        U[j, j] = 1.0
    for j in range(m):
        A[j, j] = 1.0
    steps = np.zeros((len(asked), lanes, m, size + 1))
    roots = np.zeros((len(asked), lanes, m, m))
    G, gain, row = np.zeros((m, m, lanes)), np.zeros((size + 1, lanes)), np.zeros((size + 2, lanes))
    moment, decay = np.zeros((2 * d - 1, lanes)), np.ones((m, lanes))
    work, push = np.zeros((2, lanes)), np.zeros((m, lanes))
    det, quad = np.zeros((2, lanes)), np.zeros(lanes)  # det[0] * 1e100 ** det[1]
    det[0] = 1.0
    precision, damped = 1 / noise, rate.max() > 0
    pending = len(asked)  # asked[pending] is the nearest asked knot to the right

    for i in range(len(t) - 1, -1, -1):
        if pending and asked[pending - 1] == i:
            if pending < len(asked):
                _record(A, S, steps[pending], roots[pending])
            pending -= 1
        if weight[i] > 0:
            for k in range(size + 1):
                value = (
                    y[i]
                    if k == size
                    else X[i, k - m]
                    if k >= m
                    else load[i]
                    if k == d
                    else 1.0 * (k == 0)
                )
                for lane in range(lanes):
                    row[k, lane] = value
            value = weight[i]
            for lane in range(lanes):
                row[size + 1, lane] = value * precision[lane]
            _observe(0, row, U, D, quad, work)
        dt = t[i] - t[i - 1] if i else lead
        if dt <= 0:
            break
        if damped:
            _moments(dt, rate, moment, decay)
        else:
            power = 1.0
            for k in range(2 * d - 1):
                power *= dt
                value = power / (k + 1)
                for lane in range(lanes):
                    moment[k, lane] = value
        _innovation(moment, drive, G)
        for lane in range(lanes if m > d else 0):
            lost = math.expm1(-fade[lane] * dt)
            decay[d, lane], G[d, d, lane] = 1 + lost, -colour[lane] * lost * (2 + lost)
        for c in range(m if i else d):
            _diffuse(c, G, U, D, gain, det, work)
            if pending < len(asked):
                _follow(c, G, gain, A, S, push)
        for lane in range(lanes):
            big = det[0, lane] > 1e100
            det[0, lane] *= 1e-100 if big else 1.0
            det[1, lane] += 1.0 if big else 0.0
        if i == 0:
            break
        _shift(U, d, d, dt)
        if damped or m > d:
            _damp(d, decay, U, D, work)
        if pending < len(asked):
            _shift(A, m, d, dt)
            for j in range(m):
                for k in range(0 if damped else d, m):
                    for lane in range(lanes):
                        A[j, k, lane] *= decay[k, lane]

    if len(asked):
        _record(A, S, steps[0], roots[0])
    if m > d:  # e starts in its stationary law
        row[:] = 0.0
        for lane in range(lanes):
            row[d, lane], row[size + 1, lane] = 1.0, 1 / colour[lane]
            det[1, lane] += math.log10(colour[lane]) / 100
        _observe(d, row, U, D, quad, work)
    first = 0 if lead < 0 else d
    for j in range(first):  # the state starts at zero, so its rows are news about the rest
        for lane in range(lanes):
            for k in range(d, size + 1):
                row[k, lane] = U[j, k, lane]
                U[j, k, lane] = 0.0
            row[size + 1, lane] = D[j, lane]
            D[j, lane] = np.inf
        _observe(d, row, U, D, quad, work)
    for lane in range(lanes):
        det[0, lane] = math.log(det[0, lane]) + det[1, lane] * math.log(1e100)
        for j in range(first, size):
            det[0, lane] += math.log(D[j, lane])
    return det[0], quad, U, D, steps, roots


def evidence(knots: Knots, dynamics: Dynamics) -> tuple[Array, Array]:
    """log det of the covariance over that of the noise, and the quadratic form, for each lane."""
    none = np.empty(0, np.intp)
    parts = [_sweep(knots, group, none)[:2] for group in dynamics.groups("likelihood")]
    logdet, quad = np.concatenate(parts, axis=1)
    return logdet, quad


def posterior(
    knots: Knots, dynamics: Dynamics, asked: Array, read: Array, X: Array, order: Array
) -> Chain:
    """Smooth, keeping only what the knots numbered `asked` need: O(n) time, O(asked) memory."""
    parts = [_sweep(knots, group, asked)[2:] for group in dynamics.groups()]
    U, D, steps, roots = (
        np.concatenate(part, axis=axis) if len(part) > 1 else part[0]
        for part, axis in zip(zip(*parts), (2, 1, 1, 1))
    )
    U = np.moveaxis(U, 2, 0)
    inverse = np.linalg.inv(U[:, :, :-1])
    start, root = (inverse @ U[:, :, -1:])[:, :, 0], inverse / np.sqrt(D.T)[:, None, :]
    return chain(start, root, steps, roots, read, X, order)
