"""Linear stochastic differential equations in Cox's form, and their steps over any lag."""

import math
from typing import NamedTuple

import numpy as np

from .._common import Array
from .compiled import inline, kernel
from .packs import largest, pack, packs, sqrt

FOREVER = 1e30


class Equation(NamedTuple):
    """D^d f + sum_k a_k D^k f = white noise, with a row for each set of hyperparameters.

    The state is f and its first d - 1 derivatives, and `drive` is the covariance that it gains in unit
    time. There is an independent copy of f for each column of `variances`, which multiply that.
    The last `stationary` entries of the state start in their long-run law, and the rest at zero.
    """

    a: Array  # (nodes, d)
    drive: Array  # (nodes, d, d)
    variances: Array  # (nodes, copies)
    stationary: int

    @classmethod
    def driven(cls, a: Array, drive: Array, variances: Array, stationary: int) -> "Equation":
        """With noise in the highest derivative alone."""
        matrix = np.zeros((*a.shape, a.shape[1]))
        matrix[:, -1, -1] = drive
        return cls(a, matrix, variances, stationary)


@inline
def _drift(a: Array, M: Array, out: Array) -> None:
    """The companion matrix times M."""
    d = len(a)
    for k in range(d):
        last = pack(0.0)
        for j in range(d):
            last -= a[j] * M[j, k]
        for j in range(d - 1):
            out[j, k] = M[j + 1, k]
        out[d - 1, k] = last


@kernel
def _steps(coefficients: Array, drives: Array, lags: Array, room: Array, result: Array) -> None:
    """Each comes from a series over a short lag, which is then doubled. T is held as T - I meanwhile,
    so that a slow lane loses no digits to the many doublings of a fast one.
    """
    a, drive, d = packs(coefficients), packs(drives), len(coefficients)
    out, work, speed = packs(result), packs(room), 0.0
    power, gained, moved = work[0], work[1], work[2]
    for k in range(d):  # twice this bounds the roots
        speed = max(speed, largest(sqrt(a[k] * a[k])) ** (1 / (d - k)))
    for i in range(len(lags)):
        E, Q = out[0, i], out[1, i]
        doublings = max(math.frexp(min(8 * speed * lags[i], 1e300))[1], 0)
        h = math.ldexp(lags[i], -doublings)
        for j in range(d):
            for k in range(d):
                power[j, k], gained[j, k] = pack(1.0 * (j == k)), h * drive[j, k]
        for n in range(1, 2 * d + (12 if speed * h > 1e-3 else 5)):
            _drift(a, power, power)
            _drift(a, gained, moved)
            for j in range(d):
                for k in range(d):
                    power[j, k] *= h / n
                    E[j, k] += power[j, k]
                    Q[j, k] += gained[j, k]
                    gained[j, k] = (moved[j, k] + moved[k, j]) * (h / (n + 1))
        for _ in range(doublings):
            for j in range(d):
                for k in range(d):
                    power[j, k], moved[j, k] = 2 * E[j, k], Q[j, k]
                    for c in range(d):
                        power[j, k] += E[j, c] * E[c, k]
                        moved[j, k] += E[j, c] * Q[c, k]
            for j in range(d):
                for k in range(d):
                    Q[j, k] += moved[j, k]
                    for c in range(d):
                        Q[j, k] += moved[j, c] * E[k, c]
            for j in range(d):
                for k in range(d):
                    E[j, k] = power[j, k]
        for j in range(d):
            E[j, j] += 1.0


def steps(a: Array, drive: Array, lags: Array) -> Array:
    """For one pack, as (2, lags, d, d, WIDTH): the transitions T, and the innovations' covariances Q."""
    result = np.zeros((2, len(lags), *drive.shape))
    _steps(a.copy(), drive.copy(), lags.copy(), np.zeros((3, *drive.shape)), result)
    return result


def first_covariance(a: Array, drive: Array, stationary: int) -> Array:
    """Of the state at the start, for one pack."""
    out, own = np.zeros(drive.shape), slice(len(a) - stationary, None)
    if stationary:
        out[own, own] = steps(a[own], drive[own, own], np.array([FOREVER]))[1, 0]
    return out
