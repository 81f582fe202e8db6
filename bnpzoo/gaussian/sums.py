"""An O(n) filter and smoother for a sum of independent linear stochastic differential equations.

    y_i = H_i . state(t_i) + X_i beta + N(0, white / weight_i),      beta flat

The state joins every copy of every equation (sde.py). This is the covariance filter, which costs the
square of the state's length at each knot, where kalman.py's would cost its cube. It loses digits as the noise
falls, so the white noise has a floor.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from .._common import Array, batches, counted
from . import sde
from .kalman import TINY
from .laws import Gaussians
from .packs import WIDTH, aligned, packed, unpacked
from .sum_kernels import Segment, backward, forward, paths

SEGMENT = 4096  # knots, for which the smoother keeps the filter's results at once
LINKS = 3e7  # numbers that are held for drawing
LEAST_WHITE = 1e-12  # as a share of the first state's variance, below which rounding would decide


@dataclass(eq=False)
class Track:
    """Knots in the order of time. One of weight 0 is a probe, whose H . state + X beta is asked about."""

    clocks: Array  # (knots, 2): the time on which the curve runs, and that of any correlated noise
    H: Array
    Y: Array  # X, then y
    weight: Array

    @cached_property
    def segments(self) -> list[tuple[slice, Array, Array]]:
        """Each one's knots, its distinct lags on the two clocks, and each knot's among them."""
        lags, found = np.diff(self.clocks, axis=0, prepend=self.clocks[:1]), []
        for own in batches(len(lags), SEGMENT):
            # Even x differ in their last digits, which would make every lag distinct.
            keys = np.rint(lags[own] * 2.0**44).view(complex)[:, 0]
            distinct, first, step = np.unique(keys, return_index=True, return_inverse=True)
            found.append((own, lags[own][first], np.where(distinct[step] == 0, -1, step)))
        return found


class System(NamedTuple):
    """With a row for each set of hyperparameters."""

    curves: list[sde.Equation]
    noise: list[sde.Equation]  # none or one
    white: Array


class _Pack:
    """One pack of a system's lanes."""

    def __init__(self, system: System, number: int) -> None:
        own = slice(number * WIDTH, (number + 1) * WIDTH)
        self.parts, sizes = [], [0]
        for clock, equations in enumerate(system[:2]):
            for equation in equations:
                a, drive, variances = (packed(values[own])[0] for values in equation[:3])
                first = sde.first_covariance(a, drive, equation.stationary)
                self.parts.append((clock, sum(sizes), a, drive, variances, first))
                sizes += [len(a)] * len(variances)
        self.edges, self.depth, self.m = np.cumsum(sizes), max(sizes), sum(sizes)
        self.first = aligned(self.m, self.m)
        for _, start, a, _, variances, first in self.parts:
            states = start + np.arange(len(a) * len(variances)).reshape(-1, len(a), 1)
            self.first[states, states.mT] = variances[:, None, None] * first
        self.given = packed(system.white[own, None])[0]
        self.white = self.given + LEAST_WHITE * self.first.diagonal()[:, self.edges[:-1]].sum(
            axis=1
        )
        self.curved = self.parts[-1][1] if system.noise else self.m  # entries before the noise's
        self._last: tuple[Array, Array] = np.empty(0), np.empty(0)

    def tables(self, lags: Array) -> Array:
        if not np.array_equal(lags, self._last[0]):
            out = aligned(2, len(lags), self.m, self.depth)
            for clock, start, a, drive, variances, _ in self.parts:
                (T, Q), d, copies = sde.steps(a, drive, lags[:, clock]), len(a), len(variances)
                own = out[:, :, start : start + d * copies].reshape(
                    2, len(lags), copies, d, self.depth, WIDTH
                )
                own[0, ..., :d, :], own[1, ..., :d, :] = T[:, None], Q[:, None]
                own[1] *= variances[:, None, None]
            self._last = lags, out
        return self._last[1]

    def work(self, columns: int) -> Array:
        return aligned(self.depth + 2, self.m + columns)

    def begin(self, size: int, columns: int) -> tuple[Array, ...]:
        """What `forward` holds, for `size` flat coefficients."""
        a, P, U, D = (
            aligned(*shape)
            for shape in ((self.m, columns), (self.m, self.m), (size, size + 1), (size,))
        )
        P[:], D[:] = self.first, TINY / self.white
        return a, P, U, D, np.outer([1.0, 0, 0], np.ones(WIDTH)), self.work(columns)


def _segments(track: Track, tilt: Array) -> Iterator[tuple[Segment, Array]]:
    for own, lags, step in track.segments:
        yield Segment(step, track.H[own], track.Y[own], track.weight[own], tilt[own]), lags


_NOTHING = np.zeros((0, 0, WIDTH))


def _packs(track: Track, system: System, task: str) -> Iterator[int]:
    return counted(-(-len(system.white) // WIDTH), 2e8 / (track.H.size * track.H.shape[1]), task)


def evidence(track: Track, system: System) -> tuple[Array, Array]:
    """log det of the covariance over that of the white noise, and the quadratic form, for each lane."""
    size, out = track.Y.shape[1] - 1, []
    for number in _packs(track, system, "likelihood"):
        own = _Pack(system, number)
        held = own.begin(size, size + 1)
        for segment, lags in _segments(track, track.weight):
            forward(segment, own.tables(lags), own.edges, own.white, held, _NOTHING, True)
        det, shifts, quad = held[4]
        logdet = np.log(det) + shifts * np.log(1e100) + np.log(held[3]).sum(axis=0)
        out.append([logdet + len(track.weight) * np.log(own.white / own.given)[0], quad])
    logdet, quad = unpacked(np.array(out), len(system.white)).T
    return logdet, quad


def innovations(track: Track, system: System) -> Array:
    """For the first lane: each knot's error of prediction from those before it, over its sd."""
    own, size, kept = _Pack(system, 0), track.Y.shape[1] - 1, []
    held = own.begin(size, size + 1)
    for segment, lags in _segments(track, track.weight):
        table = aligned(len(segment.step), own.m + size + 2)
        forward(segment, own.tables(lags), own.edges, own.white, held, table, False)
        kept.append(table[:, own.m : -1, 0] / np.sqrt(table[:, -1:, 0]))
    X, y = np.hsplit(np.concatenate(kept), [size])
    return (y - X @ np.linalg.lstsq(X, y)[0])[:, 0]


class _Smoother:
    """For one pack. It filters once to learn the coefficients, and again a segment at a time.

    Joint draws would lose twice as many digits as moments do to a vague first state. For them, the
    `vague` entries of that state are taken as further coefficients.
    """

    def __init__(self, track: Track, own: _Pack, tilt: Array, vague: Array) -> None:
        self.own, self.size, self.before = own, len(vague) + track.Y.shape[1] - 1, []
        self.held = a, P, _, D, *_ = own.begin(self.size, self.size + 2)
        block = np.ix_(vague, vague)
        first = np.moveaxis(P[block], -1, 0) * (1 + 1e-14 * np.eye(len(vague)))
        a[vague, : len(vague)] = -np.moveaxis(np.linalg.cholesky(first), 0, -1)
        P[block], D[: len(vague)] = 0.0, 1.0
        self.room = aligned(min(SEGMENT, len(tilt)), own.m + self.size + 3)
        for segment, lags in _segments(track, tilt):
            self.before.append((segment, lags, a.copy(), P.copy()))
            last = len(self.before) == len(track.segments)
            self._filter(segment, lags, self.room if last else _NOTHING, True)
        self.in_room = len(self.before) - 1

    def _filter(self, segment: Segment, lags: Array, kept: Array, new: bool) -> None:
        own, Y = self.own, segment.Y
        Y = np.hstack([np.zeros((len(Y), self.size + 1 - Y.shape[1])), Y])
        forward(segment._replace(Y=Y), own.tables(lags), own.edges, own.white, self.held, kept, new)

    def run(self, shift: Array | float = 0.0, joint: range = range(0)) -> tuple[Array, ...]:
        """`backward`'s moments and tilted sum, and its links for the lanes that are drawn `joint`ly."""
        own, (a, P, U, D, *_), size, m = self.own, self.held, self.size, self.own.m
        counts = np.cumsum([0, *(np.sum(part[0].weight == 0) for part in self.before)])
        moments, tilted = np.zeros((counts[-1], 3, WIDTH)), aligned(size + 1)
        link = aligned(m * m + 2 * m + 1 + size)
        links = np.empty((len(joint), counts[-1], len(link)))
        r, room = aligned(m, size + 2 + m * bool(joint)), self.room
        held = r, aligned(m, m), U, D, tilted + shift, tilted, own.work(size + 2), link
        for k in range(len(self.before) - 1, -1, -1):
            if not counts[k + 1]:
                break
            segment, lags, a[:], P[:] = self.before[k]
            if self.in_room != k:
                self._filter(segment, lags, room, False)
            probes, self.in_room = slice(*counts[k : k + 2]), k
            tables, first = own.tables(lags), (joint.start, int(counts[k]))
            backward(segment, tables, own.edges, held, room, moments[probes], links, first)
        return moments, tilted, links


@dataclass
class Smoothed(Gaussians):
    """The law of the probes numbered `order`, each plus the sum of all the probes times `common`."""

    track: Track
    system: System
    order: Array
    common: Array
    lane: Array  # of the system, for each node

    def __post_init__(self) -> None:
        self._links = lru_cache(maxsize=1)(self._joint)
        each = len(self.common) * self.track.H.shape[1] ** 2
        self._at_once = 2 ** int(np.log2(np.clip(LINKS / each, 1, WIDTH)))

    @property
    def noise_size(self) -> int:
        return len(self.common) + self.track.H.shape[1] + self.track.Y.shape[1]

    def _joint(self, first: int) -> Array:
        """The links of the lanes from this one on."""
        (number, start), tilt = divmod(first, WIDTH), np.zeros(len(self.track.weight))
        count = min(self._at_once, len(self.system.white) - first)
        own = _Pack(self.system, number)
        vague = np.flatnonzero(own.first.diagonal()[:, : own.curved].all(axis=0))
        return _Smoother(self.track, own, tilt, vague).run(0, range(start, start + count))[2]

    def deviations(self, nodes: Array, noise: Array) -> Array:
        (count, m), lanes = (len(self.common), self.track.H.shape[1]), self.lane[nodes]
        out = np.empty((len(self.order), len(nodes)))
        for lane in np.unique(lanes).tolist():
            place, own = lane % self._at_once, np.flatnonzero(lanes == lane)
            link = self._links(lane - place)[place]
            z, loadings = np.ascontiguousarray(noise[own].T), link[:, m * m + 2 * m + 1 :]
            drawn = paths(link, m, z[:count]) + loadings @ z[count : count + loadings.shape[1]]
            out[:, own] = drawn[self.order] + self.common @ drawn
        return out.T

    def variance_along(self, weights: Array) -> Array:
        tilt = np.bincount(self.order, weights, len(self.common)) + weights.sum() * self.common
        own = _packs(self.track, self.system, "posterior")
        found = [_moments(self.track, self.system, number, tilt)[1] for number in own]
        return np.concatenate(found)[self.lane]


def _moments(track: Track, system: System, number: int, common: Array) -> tuple[Array, Array]:
    """The mean and variance of each probe plus their weighted sum; and the variance of that sum."""
    tilt = np.zeros(len(track.weight))
    tilt[track.weight == 0] = common
    smoother = _Smoother(track, _Pack(system, number), tilt, np.arange(0))
    moments, tilted, _ = smoother.run()
    if not common.any():
        return moments[:, :2], np.zeros(WIDTH)
    given, moments = common @ moments[:, 2], smoother.run(tilted)[0]
    moments[:, 1] += 2 * moments[:, 2] + given
    U, D = (np.moveaxis(values, -1, 0) for values in smoother.held[2:4])
    unit = np.triu(U[:, :, :-1], 1) + np.eye(smoother.size)
    loadings = np.linalg.solve(unit.mT, tilted.T[:, :-1, None])[:, :, 0]
    return moments[:, :2], given + (loadings**2 / D).sum(axis=1)


def posterior(track: Track, system: System, order: Array, common: Array, lane: Array) -> Smoothed:
    found = [
        _moments(track, system, number, common)[0][order].T
        for number in _packs(track, system, "posterior")
    ]
    mean, var = np.concatenate(found)[lane].swapaxes(0, 1)
    return Smoothed(mean, var.clip(0), track, system, order, common, lane)
