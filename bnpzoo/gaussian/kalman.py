"""An O(n) smoother for chains of damped integrators, compiled with Numba.

    ds_j = (s_(j+1) - rate s_j) dt + sqrt(drive_j) dW_j,      j = 0 .. d-1
    y_i  = s_0(t_i) + load_i e(t_i) + X_i beta + N(0, noise / weight_i),      beta flat

The optional e is an Ornstein-Uhlenbeck process, with variance `ar_variance`, that forgets at `ar_rate`.
Given the knots' `rows`, it may instead be a damped oscillator, and may run on that clock.
Each lane may also have its own clock, and a drive and a noise that vary from knot to knot.

The sweep runs backwards in time. It holds what later data say about u = (s, e, beta) as
independent pseudo-observations U[j] . u = U[j, -1] of precision D[j], with U unit upper
triangular. A flat prior then costs nothing, and no variance is found by subtraction, so near-ties,
long gaps and tiny noise keep their accuracy. Every quantity is a pack (see packs.py), with a lane
for each set of hyperparameters.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._common import Array, counted
from .chain import UNROLLED, Chain, chain
from .compiled import inline, kernel
from .packs import (
    WIDTH,
    Pack,
    exp,
    if_less,
    lane,
    largest,
    log,
    pack,
    packed,
    packs,
    registers,
    sqrt,
    unpacked,
)

# The precision of knowing nothing, over the noise's. A rotation can square it, so it is no smaller.
TINY = 1e-100
_INVERSE = 1 / np.arange(64).clip(1)
_INVERSE_FACTORIAL = np.array([1 / math.factorial(k) for k in range(12)])


class Knots(NamedTuple):
    """Sorted times with their data. A knot of weight 0 is only asked about."""

    t: Array
    y: Array
    weight: Array
    X: Array
    lead: float  # the state was zero this long before t[0]; negative if it starts flat instead
    load: Array  # empty if there is no e
    rows: Array = np.empty(0)

    @property
    def noise_order(self) -> int:
        return (len(self.load) > 0) + (len(self.rows) > 0)


class Dynamics(NamedTuple):
    """One column, or lane, for each set of hyperparameters."""

    drive: Array  # (d, lanes)
    rate: Array
    noise: Array
    ar_rate: Array
    ar_variance: Array
    # For the pack of lanes in a slice, a table (knots, 2 + d, WIDTH): the time since the last knot,
    # a factor on the noise's variance, and what to add to each drive since the last knot.
    local: Callable[[slice], Array] | None = None
    slope_variance: Array | None = (
        None  # with `local`: of beta[1]'s normal prior; 0 if that is flat
    )
    ar_frequency: Array | None = None  # with `rows`: undamped, and at least `ar_rate`; or else 0
    ar_by_row: Array | None = None  # with `rows`: 1 or 0


@inline
def _moments(x: Pack, top: int, moment: Array) -> Pack:
    """Set moment[k] to the integral of u^k exp(-x u) over (0, 1), and return exp(-x / 2)."""
    # For exp(x) times the moments, the series and the downward recursion only add.
    small, terms, size = if_less(x, 2.0, x, 0.0), top + 1, 1.0
    most = largest(small)
    while size > 1e-17:
        terms += 1
        size *= most * _INVERSE[terms]
    value = pack(1.0)
    for k in range(terms - 1, top + 1, -1):
        value = 1 + value * (small * _INVERSE[k])
    for k in range(top, -1, -1):
        moment[k] = value * _INVERSE[k + 1]
        value = 1 + small * moment[k]
    edge = 1 / value
    for k in range(top + 1):
        moment[k] *= edge
    if largest(x) < 2:
        return sqrt(edge)
    kept = exp(-0.5 * x)
    value = pack(1.0)
    for k in range(top + 1):
        value = (value - kept * kept) / x
        moment[k] = if_less(x, 2.0, moment[k], value)
        value *= k + 1
    return kept


@inline
def _innovation(d: int, moment: Array, drive: Array, G: Array) -> None:
    """Factor the innovation covariance as a sum of G[c, c] g g', with g = (G[:c, c], 1, 0...)."""
    for b in range(d):
        for a in range(b + 1):
            G[a, b] = pack(1e-250 * (a == b))
            for k in range(b, d):
                factor = _INVERSE_FACTORIAL[k - a] * _INVERSE_FACTORIAL[k - b]
                G[a, b] += factor * drive[k] * moment[2 * k - a - b]
    for c in range(d - 1, 0, -1):
        for b in range(c - 1, -1, -1):
            share = G[b, c] / G[c, c]
            for a in range(b + 1):
                G[a, b] -= G[a, c] * share
            G[b, c] = share


@inline
def _diffuse(c: int, size: int, G: Array, U: Array, D: Array, gain: Array) -> Pack:
    """Integrate out the innovation w along g_c, and return the factor that the determinant gains.

    Afterwards w | u ~ N(-gain . (u, -1), G[c, c]).
    """
    total = pack(1.0)
    for k in range(size + 1):
        gain[k] = pack(0.0)
    for j in range(c, -1, -1):
        along = U[j, c]
        for k in range(j, c):
            along += U[j, k] * G[k, c]
        pull = G[c, c] * D[j] * along
        growth = 1 + pull * along
        shrink = 1 / growth
        D[j] *= shrink
        G[c, c] *= shrink
        total *= growth
        gain[j] = pull * shrink
        for k in range(j + 1, size + 1):
            U[j, k] -= along * gain[k]
            gain[k] += gain[j] * U[j, k]
    return total


@inline
def _shift(M: Array, rows: int, d: int, dt: Pack) -> None:
    """Multiply the first d columns of M by the undamped transition, T[a, b] = dt^(b-a) / (b-a)!."""
    for b in range(d - 1, 0, -1):
        power = dt
        for a in range(b - 1, -1, -1):
            for j in range(rows):
                M[j, b] += power * _INVERSE_FACTORIAL[b - a] * M[j, a]
            power *= dt


@inline
def _damp(d: int, m: int, size: int, decay: Array, tiny: Pack, U: Array, D: Array) -> None:
    """Multiply U's columns by `decay`, and bring its rows back to a unit diagonal."""
    for j in range(m):
        kept, inverse = D[j] * (decay[j] * decay[j]), 1 / decay[j]
        if largest(tiny - kept) > 0:
            # A row that has all but forgotten the state still holds its share of the residual.
            kept = if_less(kept, tiny, tiny, kept)
            inverse = sqrt(D[j] / kept)
            for k in range(j + 1, d):
                U[j, k] *= inverse * decay[k]
        D[j] = kept
        for k in range(max(j + 1, d), size + 1):
            U[j, k] *= inverse * decay[k] if k < m else inverse


@inline
def observe(first: int, size: int, row: Array, weight: Pack, U: Array, D: Array) -> Pack:
    """Rotate in row[:size] . u = row[size], of precision `weight`. Returns its squared residual."""
    for j in range(first, size):
        weighted = weight * row[j]
        total = D[j] + weighted * row[j]
        inverse = 1 / total
        old_share, new_share = D[j] * inverse, weighted * inverse
        D[j] = total
        weight *= old_share
        for k in range(j + 1, size + 1):
            U[j, k], row[k] = old_share * U[j, k] + new_share * row[k], row[k] - row[j] * U[j, k]
    return weight * row[size] * row[size]


@inline
def _oscillate(lag: Pack, rate: Pack, frequency: Pack, T: Array) -> None:
    """The transition of (e, e' / frequency), whose stationary covariance is the identity."""
    lag = if_less(rate * lag, 40.0, lag, 40 / rate)
    friction = if_less(0.0, frequency, rate, 0.0)
    square = (frequency * frequency - friction * friction) * lag * lag
    halvings = max(math.frexp(largest(square))[1] // 2 + 2, 0)
    square *= math.ldexp(1.0, -2 * halvings)
    cosine, sinc = pack(1.0), pack(1.0)
    for k in range(14, 0, -2):
        cosine = 1 - cosine * square * (_INVERSE[k] * _INVERSE[k - 1])
        sinc = 1 - sinc * square * (_INVERSE[k] * _INVERSE[k + 1])
    for _ in range(halvings):
        cosine, sinc, square = cosine * cosine - square * sinc * sinc, sinc * cosine, 4 * square
    kept = exp(0 - rate * lag)
    cosine, sine = kept * cosine, kept * sinc * lag
    T[0, 0], T[0, 1] = cosine + friction * sine, frequency * sine
    T[1, 0], T[1, 1] = 0 - frequency * sine, cosine - friction * sine


@inline
def _turn(M: Array, rows: int, d: int, T: Array) -> None:
    """Multiply columns d and d + 1 of M by T."""
    for j in range(rows):
        one, other = M[j, d], M[j, d + 1]
        M[j, d], M[j, d + 1] = one * T[0, 0] + other * T[1, 0], one * T[0, 1] + other * T[1, 1]


@inline
def _restore(d: int, size: int, tiny: Pack, U: Array, D: Array, one: Array, other: Array) -> Pack:
    """Make rows d and d + 1 triangular again after `_turn`. Returns what the residual gains."""
    weights = D[d], D[d + 1]
    for k in range(d, size + 1):
        one[k], other[k] = U[d, k], U[d + 1, k]
        U[d, k], U[d + 1, k] = pack(k == d), pack(k == d + 1)
    D[d], D[d + 1] = tiny, tiny
    return observe(d, size, one, weights[0], U, D) + observe(d, size, other, weights[1], U, D)


@inline
def _follow(
    c: int, m: int, size: int, G: Array, gain: Array, A: Array, S: Array, push: Array
) -> None:
    """Keep "the state at the next asked knot is N(A . (u, -1), S)" true across an innovation."""
    for j in range(m):
        push[j] = A[j, c]
        for k in range(c):
            push[j] += A[j, k] * G[k, c]
        for k in range(size + 1):
            A[j, k] -= push[j] * gain[k]
        for k in range(j + 1):
            S[j, k] += G[c, c] * push[j] * push[k]


@inline
def _record(
    m: int, size: int, A: Array, S: Array, steps: Array, roots: Array, i: int, first: int
) -> None:
    """Store A and the Cholesky factor of S, lane by lane, then start both afresh."""
    for k in range(m):
        pivot, least = S[k, k], 1e-14 * S[k, k]
        for c in range(k):
            pivot -= S[k, c] * S[k, c]
        inverse = if_less(least, pivot, 1 / sqrt(pivot), 0.0)
        for j in range(k, m):
            for c in range(k):
                S[j, k] -= S[j, c] * S[k, c]
            S[j, k] *= inverse
    for j in range(m):
        for k in range(size + 1):
            _store(A[j, k], steps, i, first, j, k)
            A[j, k] = pack(j == k)
        for k in range(j + 1):
            _store(S[j, k], roots, i, first, j, k)
            S[j, k] = pack(0.0)


@inline
def _store(value: Pack, out: Array, i: int, first: int, j: int, k: int) -> None:
    for g in range(min(WIDTH, out.shape[1] - first)):
        out[i, first + g, j, k] = lane(value, g)


@kernel
def sweep(
    axes: tuple, knots: Knots, lanes: Array, local: Any, final: Array, asked: Array, chain: tuple
) -> None:
    """One pack of lanes: their final U, D and evidence, and the posterior chain on knots `asked`.

    `axes` has a tuple as long as each of s and (s, e), then `registers`' argument for each of U, D,
    A and two rows. Each size is compiled apart, but for a long u one compilation serves them all.
    """
    (t, y, weight, X, lead, load, rows), (s, state, room), (steps, roots, first) = (
        knots,
        axes,
        chain,
    )
    U, D, A = registers(room[0]), registers(room[1]), registers(room[2])
    gain, row, size = registers(room[3]), registers(room[4]), len(D)
    d, m, given, out, drive = len(s), len(state), packs(lanes), packs(final), registers((s,))
    rate, precision, ar_rate, ar_variance = given[d], 1 / given[d + 1], given[d + 2], given[d + 3]
    G, S, push = registers((state, state)), registers((state, state)), registers((state,))
    moment, decay, memory = registers((s + s,)), registers((state,)), registers(((0,),))
    turn, turned = registers(((0, 0), (0, 0))), (-1.0, -1.0)  # e's T, and the lags that it is for
    for j in range(size):
        U[j, j], D[j] = pack(1.0), TINY * precision
    if local is not None:
        D[m + 1] = if_less(0.0, given[d + 4], 1 / given[d + 4], D[m + 1])
    for j in range(m):
        A[j, j], decay[j] = pack(1.0), pack(1.0)
    det, shifts, quad = pack(1.0), pack(0.0), pack(0.0)  # the determinant is det * 1e100 ** shifts
    damped = largest(rate) > 0
    pending = len(asked)  # asked[pending] is the nearest asked knot to the right

    for i in range(len(t) - 1, -1, -1):
        while pending and asked[pending - 1] == i:
            if pending < len(asked):
                _record(m, size, A, S, steps, roots, pending, first)
            pending -= 1
        if weight[i] > 0:
            for k in range(size):
                row[k] = pack(X[i, k - m] if k >= m else load[i] if k == d else 1.0 * (k == 0))
            row[size], own = pack(y[i]), weight[i] * precision
            if local is not None:
                own /= packs(local)[i, 1]
                if m > d:
                    row[d] *= sqrt(packs(local)[i, 1])
            quad += observe(0, size, row, own, U, D)
        lag = t[i] - t[i - 1] if i else lead
        if lag <= 0:
            continue
        dt = pack(lag) if local is None else packs(local)[i, 0]
        for j in range(d):
            drive[j] = given[j] if local is None else given[j] + packs(local)[i, 2 + j]
        if damped:
            kept = _moments(2 * dt * rate, 2 * d - 2, moment)
            for j in range(d):
                decay[j] = kept
        power = dt
        for k in range(2 * d - 1):
            moment[k] = power * moment[k] if damped else power * _INVERSE[k + 1]
            power *= dt
        _innovation(d, moment, drive, G)
        if m > d + 1:
            step = rows[i] - rows[i - 1] if i else lag
            if abs(lag - turned[0]) > 1e-10 * lag or abs(step - turned[1]) > 1e-10 * step:
                turned = lag, step
                _oscillate(if_less(0.5, given[d + 6], step, lag), ar_rate, given[d + 5], turn)
            cross = 0 - turn[0, 0] * turn[1, 0] - turn[0, 1] * turn[1, 1]
            last = 1 - turn[1, 0] * turn[1, 0] - turn[1, 1] * turn[1, 1]
            G[d, m - 1] = cross / if_less(last, 1e-15, 1e-15, last)
            rest = 1 - turn[0, 0] * turn[0, 0] - turn[0, 1] * turn[0, 1] - cross * G[d, m - 1]
            G[d, d] = ar_variance * if_less(rest, 0.0, 0.0, rest)
            G[m - 1, m - 1] = ar_variance * if_less(last, 0.0, 0.0, last)
        elif m > d:
            decay[d] = _moments(2 * lag * ar_rate, 0, memory)
            G[d, d] = ar_variance * 2 * lag * ar_rate * memory[0]
        for c in range(m):
            if i or c < d:
                det *= _diffuse(c, size, G, U, D, gain)
                if pending < len(asked):
                    _follow(c, m, size, G, gain, A, S, push)
        det, shifts = if_less(det, 1e100, det, det * 1e-100), shifts + if_less(det, 1e100, 0.0, 1.0)
        if i == 0:
            break
        _shift(U, d, d, dt)
        if damped or m > d:
            _damp(d, m, size, decay, TINY * precision, U, D)
        if m > d + 1:
            _turn(U, m, d, turn)
            quad += _restore(d, size, TINY * precision, U, D, row, gain)
        if pending < len(asked):
            _shift(A, m, d, dt)
            if m > d + 1:
                _turn(A, m, d, turn)
            for j in range(m):
                for k in range(m):
                    A[j, k] *= decay[k]

    if len(asked):
        _record(m, size, A, S, steps, roots, 0, first)
    logdet = log(det) + shifts * math.log(1e100)
    if local is not None:
        logdet += log(if_less(0.0, given[d + 4], given[d + 4], 1.0))
    for j in range(d, m):  # e starts in its stationary law
        for k in range(size + 1):
            row[k] = pack(k == j)
        logdet += log(ar_variance)
        quad += observe(d, size, row, 1 / ar_variance, U, D)
    for j in range(size):
        if j < d and lead >= 0:  # the state starts at zero, so its rows are news about the rest
            for k in range(d, size + 1):
                row[k], U[j, k] = U[j, k], pack(0.0)
            quad += observe(d, size, row, D[j], U, D)
            D[j] = pack(np.inf)
        else:
            logdet += log(D[j])
        for k in range(size + 1):
            out[j, k] = U[j, k]
        out[size, j] = D[j]
    out[size + 1, 0], out[size + 1, 1] = logdet, quad


def axes_for(d: int, knots: Knots) -> tuple:
    """`sweep`'s first argument."""
    m = d + knots.noise_order
    size = m + knots.X.shape[1]
    room = tuple(
        tuple((0,) * n for n in shape) if size - m <= UNROLLED else np.zeros((*shape, WIDTH))
        for shape in ((size, size + 1), (size,), (m, size + 1), (size + 1,), (size + 1,))
    )
    return (0,) * d, (0,) * m, room


def _run(knots: Knots, dynamics: Dynamics, asked: Array, task: str = "") -> tuple[Array, ...]:
    d, count = dynamics.drive.shape
    m = d + knots.noise_order
    size, lanes = (
        m + knots.X.shape[1],
        packed(np.vstack([v for v in dynamics if isinstance(v, np.ndarray)]).T),
    )
    out = np.zeros((len(lanes), size + 2, size + 1, WIDTH))
    steps, roots = (np.zeros((len(asked), count, m, width)) for width in (size + 1, m))
    for k in counted(len(lanes), 2e7 / len(knots.t) / max(20, size**2), task):
        local = dynamics.local(slice(k * WIDTH, (k + 1) * WIDTH)) if dynamics.local else None
        sweep(axes_for(d, knots), knots, lanes[k], local, out[k], asked, (steps, roots, k * WIDTH))
    return unpacked(out, count), steps, roots


def evidence(knots: Knots, dynamics: Dynamics) -> tuple[Array, Array]:
    """log det of the covariance over that of the noise, and the quadratic form, for each lane."""
    out = _run(knots, dynamics, np.empty(0, np.intp), "likelihood")[0]
    return out[:, -1, 0], out[:, -1, 1]


def posterior(
    knots: Knots, dynamics: Dynamics, asked: Array, read: Array, X: Array, order: Array
) -> Chain:
    """Smooth, keeping only what the knots numbered `asked` need: O(n) time, O(asked) memory."""
    out, steps, roots = _run(knots, dynamics, asked)
    U, D = out[:, :-2], out[:, -2, :-1]
    inverse = np.linalg.inv(U[:, :, :-1])
    start, root = (inverse @ U[:, :, -1:])[:, :, 0], inverse / np.sqrt(D)[:, None, :]
    return chain(start, root, steps, roots, read, X, order)
