"""The passes of the filter in sums.py, over one segment of knots, for one pack of lanes.

The state's transition is block diagonal. Row j of a table of T or Q holds the columns of j's own
block, and `edges` bounds the blocks. The symmetric matrices P and N hold their lower triangles.
"""

from typing import NamedTuple

import numpy as np

from .._common import Array
from .compiled import inline, kernel
from .kalman import observe
from .packs import Pack, if_less, pack, packs, sqrt

JITTER = 1e-7  # of a probe's variance before smoothing, so that close probes can be drawn jointly


class Segment(NamedTuple):
    """Knot i follows the one before by the lag numbered `step[i]`, or at once if that is -1.

    It sees H[i] . state. A knot of weight 0 is a probe, which is asked about. `Y` has the columns of
    the coefficients, then y. One more column is filtered: the covariance with sum(tilt * probes).
    """

    step: Array
    H: Array
    Y: Array
    weight: Array
    tilt: Array


@inline
def _entry(T: Array, start: int, j: int, k: int, back: bool) -> Pack:
    return T[k, j - start] if back else T[j, k - start]


@inline
def _move(T: Array, edges: Array, back: bool, M: Array, work: Array) -> None:
    """M <- T M or, going `back`, T' M."""
    for b in range(len(edges) - 1):
        start, stop = edges[b], edges[b + 1]
        if stop == start + 1:
            for c in range(M.shape[1]):
                M[start, c] *= T[start, 0]
            continue
        for c in range(M.shape[1]):
            for j in range(start, stop):
                total = pack(0.0)
                for k in range(start, stop):
                    total += _entry(T, start, j, k, back) * M[k, c]
                work[0, j] = total
            for j in range(start, stop):
                M[j, c] = work[0, j]


@inline
def _sandwich(T: Array, edges: Array, back: bool, P: Array, work: Array) -> None:
    """P <- T P T' or, going `back`, T' P T. Blocks of one entry, the most by far, share one pass."""
    m, scale = len(P), work[len(work) - 1]
    for b in range(len(edges) - 1):
        start, stop = edges[b], edges[b + 1]
        for j in range(start, stop):
            scale[j] = T[j, 0] if stop == start + 1 else pack(1.0)
        if stop == start + 1:
            continue
        for j in range(start, stop):
            for c in range(m):
                total = pack(0.0)
                for k in range(start, stop):
                    total += _entry(T, start, j, k, back) * P[max(k, c), min(k, c)]
                work[j - start, c] = total
        for j in range(start, stop):
            for c in range(start):
                P[j, c] = work[j - start, c]
            for c in range(stop, m):
                P[c, j] = work[j - start, c]
            for c in range(start, j + 1):
                total = pack(0.0)
                for k in range(start, stop):
                    total += work[j - start, k] * _entry(T, start, c, k, back)
                P[j, c] = total
    for j in range(np.uintp(m)):
        own = scale[j]
        for k in range(j + np.uintp(1)):
            P[j, k] *= own * scale[k]


@inline
def _times(P: Array, v: Array, out: Array) -> Pack:
    """out <- P v. Returns v' P v."""
    square = pack(0.0)
    for j in range(np.uintp(len(P))):
        own = pack(v[j])
        total = P[j, j] * own
        for k in range(j):
            total += P[j, k] * v[k]
            out[k] += P[j, k] * own
        out[j] = total
    for j in range(len(P)):
        square += out[j] * v[j]
    return square


@kernel
def forward(
    knots: Segment, tables: Array, edges: Array, noise: Array, held: tuple, kept: Array, new: bool
) -> None:
    """Carry on the filter in `held`: the state's mean for each column, its covariance, the coefficients'
    U and D (see kalman.py), and the evidence so far. If `kept` has a row for each knot, it gets
    P h, the innovations, and their variance. Only knots that are `new` add to U, D and the evidence.
    """
    a, P, U, D = packs(held[0]), packs(held[1]), packs(held[2]), packs(held[3])
    sums, work, table = packs(held[4]), packs(held[5]), packs(tables)
    white, store = packs(noise)[0], packs(kept)
    m, size, columns = len(P), len(D), a.shape[1]
    det, shifts, quad = sums[0], sums[1], sums[2]  # the determinant is det * 1e100 ** shifts
    g, row, precision = work[0], work[1], 1 / white
    for i in range(len(knots.step)):
        if knots.step[i] >= 0:
            T, Q = table[0, knots.step[i]], table[1, knots.step[i]]
            _move(T, edges, False, a, work)
            _sandwich(T, edges, False, P, work)
            for b in range(len(edges) - 1):
                for j in range(edges[b], edges[b + 1]):
                    for k in range(edges[b], j + 1):
                        P[j, k] += Q[j, k - edges[b]]
        h, weight = knots.H[i], knots.weight[i]
        variance = _times(P, h, g)
        variance = if_less(variance, 0.0, 0.0, variance)
        for c in range(columns):
            total = pack(knots.Y[i, c] if c <= size else 0.0)
            for j in range(m):
                total -= h[j] * a[j, c]
            row[c] = total
        if weight > 0:
            variance += white * (1 / weight)
        if len(store):
            for j in range(m):
                store[i, j] = g[j]
            for c in range(columns):
                store[i, m + c] = row[c]
            store[i, m + columns] = variance
        if weight == 0:
            for j in range(m if knots.tilt[i] else 0):
                a[j, columns - 1] += knots.tilt[i] * g[j]
            continue
        inverse = 1 / variance
        for j in range(np.uintp(m)):
            gain = g[j] * inverse
            for c in range(np.uintp(columns)):
                a[j, c] += gain * row[c]
            for k in range(j + np.uintp(1)):
                P[j, k] -= gain * g[k]
        if new:
            quad += observe(0, size, row, inverse, U, D)
            det *= variance * (weight * precision)
            shifts += if_less(det, 1e100, 0.0, 1.0)
            det = if_less(det, 1e100, det, det * 1e-100)
    sums[0], sums[1], sums[2] = det, shifts, quad


@kernel
def backward(
    knots: Segment,
    tables: Array,
    edges: Array,
    held: tuple,
    kept: Array,
    moments: Array,
    links: Array,
    first: tuple[int, int],
) -> None:
    """Carry on de Jong's smoother in `held`: r for each column, N, and the coefficients' final U and D.

    Each probe's row of `moments` gets its mean, its variance, and its covariance with the tilted sum
    given the coefficients. Its weights on the coefficients first gain `shift`, and go into `tilted`.
    If there are `links`, each probe is also conditioned on the later ones, as `paths` needs. Those
    are kept for a run of lanes; `first` has its first lane, and the segment's first probe.
    """
    r, N, U, D = packs(held[0]), packs(held[1]), packs(held[2]), packs(held[3])
    shift, tilted, work = packs(held[4]), packs(held[5]), packs(held[6])
    table, store, out, link = packs(tables), packs(kept), packs(moments), packs(held[7])
    m, size, probe = len(N), len(D), len(out)
    columns = size + 2  # any further columns of r carry a path's own r from probe to probe
    pull, row = work[0], work[1]
    for i in range(len(knots.step) - 1, -1, -1):
        h, g, variance = knots.H[i], store[i], store[i, m + columns]
        explained = _times(N, g, pull)
        if knots.weight[i] == 0:
            for j in range(m):
                r[j, columns - 1] += knots.tilt[i] * h[j]
        for c in range(r.shape[1]):
            total = store[i, m + c] if c < columns else pack(0.0)
            for j in range(m):
                total -= g[j] * r[j, c]
            row[c] = total
        if knots.weight[i] > 0:
            inverse = 1 / variance
            for j in range(m):
                pull[j] = (0.5 * h[j] * (1 + explained * inverse) - pull[j]) * inverse
            for j in range(np.uintp(m)):
                own = h[j] * inverse
                for c in range(np.uintp(r.shape[1])):
                    r[j, c] += own * row[c]
                for k in range(j + np.uintp(1)):
                    N[j, k] += h[j] * pull[k] + pull[j] * h[k]
        else:
            probe -= 1
            left = if_less(explained, variance, variance - explained, 0.0)
            for c in range(size + 1):
                tilted[c] += knots.tilt[i] * row[c]
                row[c] += shift[c]
            total = left
            for c in range(size):
                total += row[c] * row[c] / D[c]
                for k in range(c + 1, size + 1):
                    row[k] -= row[c] * U[c, k]
            out[probe, 0], out[probe, 1], out[probe, 2] = 0 - row[size], total, 0 - row[size + 1]
            if len(links):
                sd = sqrt(left + JITTER * variance)
                inverse = if_less(1e-140, sd, 1 / sd, 0.0)
                for j in range(m):
                    pull[j] = (h[j] - pull[j]) * inverse
                    for k in range(j + 1):
                        N[j, k] += pull[j] * pull[k]
                    for k in range(m):
                        link[j * m + k], r[j, columns + k] = r[j, columns + k], pack(1.0 * (j == k))
                    link[m * m + j], link[m * m + m + j] = g[j], pull[j]
                link[m * m + 2 * m] = sd
                for c in range(size):
                    link[m * m + 2 * m + 1 + c] = row[c] / sqrt(D[c])
                for k in range(len(links)):
                    for c in range(len(link)):
                        links[k, first[1] + probe, c] = held[7][c, first[0] + k]
        if knots.step[i] >= 0:
            _move(table[0, knots.step[i]], edges, True, r, work)
            _sandwich(table[0, knots.step[i]], edges, True, N, work)


@kernel
def paths(link: Array, m: int, noise: Array) -> Array:
    """Draws at the probes given the coefficients, less their mean, from one lane of `links`.

    This is de Jong and Shephard's simulation smoother. `noise` has a row for each probe.
    """
    out, count = np.empty(noise.shape), np.uintp(noise.shape[1])
    r, moved = np.zeros((m, noise.shape[1])), np.zeros((m, noise.shape[1]))
    for i in range(len(link) - 1, -1, -1):
        own = link[i]
        np.dot(own[: m * m].reshape(m, m), r, moved)
        for p in range(count):
            out[i, p] = own[m * m + 2 * m] * noise[i, p]
        for j in range(m):
            g, push = own[m * m + j], own[m * m + m + j]
            for p in range(count):
                out[i, p] += g * moved[j, p]
                r[j, p] = moved[j, p] + push * noise[i, p]
    return out
