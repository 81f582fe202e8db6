"""Many small triangular systems, on packs. At these sizes LAPACK spends most of its time setting up."""

import numpy as np

from .._common import Array
from .compiled import inline, kernel
from .packs import WIDTH, lane, log, pack, packed, packs, registers, sqrt

SMALL = 200  # a pack of larger matrices outgrows the processor's cache


def column_packs(values: Array) -> Array:
    """The last axis, filled out with zeros and cut into lengths of WIDTH."""
    *rest, width = values.shape
    out = np.zeros((*rest, width + -width % WIDTH))
    out[..., :width] = values
    return out.reshape(*rest, -1, WIDTH)


@inline
def _cholesky(A: Array) -> None:
    """Factor the lower triangle in place. Rows go four at a time, so that their sums overlap."""
    rest, last = registers(((0, 0, 0, 0),)), len(A) - 1
    inverse = pack(1.0)
    for j in range(len(A)):
        for first in range(j, len(A), 4):
            rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
            for r in range(4):
                rest[r] = A[np.uintp(rows[r]), j]
            for c in range(j):
                for r in range(4):
                    rest[r] -= A[np.uintp(rows[r]), c] * A[j, c]
            inverse = 1 / sqrt(rest[0]) if first == j else inverse
            for r in range(4):
                A[np.uintp(rows[r]), j] = rest[r] * inverse


@kernel
def _ridge(grams: Array, which: Array, added: Array, out: Array, work: Array) -> None:
    A, size = packs(work), len(work)
    for first in range(0, len(which), WIDTH):
        own = which[np.minimum(first + np.arange(WIDTH), len(which) - 1)]
        count = min(WIDTH, len(which) - first)
        for i in range(size):
            for g in range(WIDTH):
                for j in range(i + 1):
                    work[i, j, g] = grams[np.uintp(own[g]), i, j]
            for g in range(count):
                work[i, i, g] += added[first + g, i]
        _cholesky(A)
        for i in range(size):
            for g in range(count):
                if out.shape[2] == 1:
                    out[first + g, i, 0] = work[i, i, g]
                for j in range(i + 1 if out.shape[2] > 1 else 0):
                    out[first + g, i, j] = work[i, j, g]


def ridge(grams: Array, which: Array, added: Array, whole: bool = False) -> Array:
    """The Cholesky factor of each grams[which[k]] + diag(added[k]); unless `whole`, its diagonal."""
    size = grams.shape[1]
    out = np.zeros((len(which), size, size if whole else 1))
    if size <= SMALL:
        _ridge(grams, which, added, out, np.empty((size, size, WIDTH)))
    else:
        for k, own in enumerate(which):
            L = np.linalg.cholesky(grams[own] + np.diag(added[k]))
            out[k] = L if whole else np.diag(L)[:, None]
    return out if whole else out[..., 0]


@inline
def _forward(L: Array, B: Array, W: Array) -> None:
    """Solve L W = B for the rows that B has, four at a time."""
    rest, last = registers(((0, 0, 0, 0),)), len(B) - 1
    for first in range(0, len(B), 4):
        rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        for c in range(B.shape[1]):
            for r in range(4):
                rest[r] = B[rows[r], c]
            for j in range(first):
                for r in range(4):
                    rest[r] -= L[rows[r], j] * W[j, c]
            for r in range(4):
                if first + r <= last:
                    for q in range(r):
                        rest[r] -= L[rows[r], rows[q]] * rest[q]
                    W[rows[r], c] = rest[r] = rest[r] * (1 / L[rows[r], rows[r]])


@kernel
def project(L: Array, B: Array, moments: Array, work: Array) -> None:
    """For each L[k], whose last row is (v, r): add v'W and W's squared column norms to moments[k].

    W solves L[k, :-1, :-1] W = B. All but L are `column_packs`, and `work` is shaped like B.
    """
    B, W, moments = packs(B), packs(work), packs(moments)
    for k in range(len(L)):
        _forward(L[k], B, W)
        for c in range(W.shape[1]):
            mean, var = moments[k, 0, c], moments[k, 1, c]
            for i in range(len(W)):
                mean, var = mean + L[k, -1, i] * W[i, c], var + W[i, c] * W[i, c]
            moments[k, 0, c], moments[k, 1, c] = mean, var


@kernel
def _whiten(R: Array, Z: Array, ratio: Array, W: Array, factor: Array) -> float:
    """The factors are found for a pack of groups at once, and used on a pack of columns at once."""
    R, Z, W, L = packs(R), packs(Z), packs(W), packs(factor)
    (groups, rows, _), logdet = Z.shape, 0.0
    for k in range(len(R)):
        for i in range(rows):
            for j in range(i + 1):
                total = pack(i == j)
                for c in range(i, len(ratio)):
                    total += R[k, i, c] * ratio[c] * R[k, j, c]
                L[i, j] = total
            L[i, i] *= 1 + 1e-15 * rows  # so that rounding leaves it positive definite
        _cholesky(L)
        own = pack(0.0)
        for i in range(rows):
            own += log(L[i, i])
        for g in range(k * WIDTH, min((k + 1) * WIDTH, groups)):
            logdet += 2 * lane(own, g % WIDTH)
            _forward(factor[:, :, g % WIDTH], Z[g], W[g])
    return logdet


class Whitener:
    """For groups whose columns Z[g] have covariance L L' = I + R[g] diag(ratio) R[g]'.

    Each R[g] is upper triangular.
    """

    def __init__(self, R: Array, Z: Array) -> None:
        self.R, self.Z, self.width = packed(R), column_packs(Z), Z.shape[2]

    def __call__(self, ratio: Array) -> tuple[Array, float]:
        """L^-1 Z for each group, and the sum of log det L L'."""
        W, (groups, rows) = np.empty_like(self.Z), self.Z.shape[:2]
        logdet = _whiten(self.R, self.Z, ratio, W, np.empty((rows, rows, WIDTH)))
        return W.reshape(groups, rows, -1)[..., : self.width], logdet
