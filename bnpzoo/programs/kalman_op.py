"""The likelihood of a linear Gaussian state-space model, as one PyTensor operation.

    state_i ~ N(T_i state_(i-1) + push_i, Q_i),   state_(-1) = 0
    y_i     ~ N(state_i[0] + X_i beta, variance_i) where seen_i,   beta flat

PyTensor's own loops would take milliseconds where this takes microseconds. It is the textbook
covariance filter, with the disturbance smoother as its gradient, and shares no code with the
exact engine's filter.
"""

from typing import NamedTuple

import numpy as np

from .._common import Array, Tensor
from ..gaussian.compiled import inline, kernel
from .compiled_op import LogDensity


@inline
def _multiply(A: Array, B: Array, out: Array) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = 0.0
            for k in range(B.shape[0]):
                total += A[i, k] * B[k, j]
            out[i, j] = total


@kernel
def _filter(T: Array, Q: Array, variance: Array, seen: Array, Y: Array, push: Array) -> tuple:
    """Filter every column of Y: filtered means and covariances, gains, innovations, precisions."""
    (n, d, _), c = T.shape, Y.shape[1]
    a, P = np.zeros((n + 1, d, c)), np.zeros((n + 1, d, d))
    gain, v, precision, work = np.zeros((n, d)), np.zeros((n, c)), np.zeros(n), np.zeros((d, d))
    for i in range(n):
        _multiply(T[i], a[i], a[i + 1])
        _multiply(T[i], P[i], work)
        for j in range(d):
            a[i + 1, j, c - 1] += push[i, j]
            for k in range(j + 1):
                total = Q[i, j, k]
                for m in range(d):
                    total += work[j, m] * T[i, k, m]
                P[i + 1, j, k] = P[i + 1, k, j] = total
        if seen[i]:
            precision[i] = 1 / (P[i + 1, 0, 0] + variance[i])
            for k in range(c):
                v[i, k] = Y[i, k] - a[i + 1, 0, k]
            for j in range(d):
                gain[i, j] = P[i + 1, j, 0] * precision[i]
                for k in range(c):
                    a[i + 1, j, k] += gain[i, j] * v[i, k]
            for j in range(d):
                for k in range(d):
                    update = P[i + 1, j, k] - gain[i, j] * gain[i, k] / precision[i]
                    P[i + 1, j, k] = update if j and k else gain[i, j + k] * variance[i]
    return a, P, gain, v, precision


@kernel
def _smooth(
    T: Array, Q: Array, variance: Array, y: Array, seen: Array, X: Array, push: Array
) -> tuple:
    (n, d, _), p = T.shape, X.shape[1]
    Y = np.empty((n, p + 1))
    Y[:, :p], Y[:, p] = X, y
    a, P, gain, v, precision = _filter(T, Q, variance, seen, Y, push)

    # Gram-Schmidt leaves X's columns orthonormal, and y's as the residual from the best beta.
    mix, logp = np.eye(p + 1), 0.5 * np.log(precision[seen > 0]).sum()
    for j in range(p + 1):
        for k in range(j + 1):
            inner = (v[:, j] * precision * v[:, k]).sum()
            if k == p:
                logp -= inner / 2
                break
            if k == j:
                logp -= np.log(inner) / 2
            step = inner if k < j else 1 - inner**-0.5
            v[:, j] = v[:, j] - step * v[:, k] if k < j else v[:, j] * inner**-0.5
            mix[:, j] = mix[:, j] - step * mix[:, k] if k < j else mix[:, j] * inner**-0.5
    a = (a.reshape(-1, p + 1) @ mix).reshape(a.shape)

    dT, dQ, dvariance, fitted = np.zeros((n, d, d)), np.zeros((n, d, d)), np.zeros(n), np.zeros(n)
    r, N, work, moved = (
        np.zeros((d, p + 1)),
        np.zeros((d, d)),
        np.zeros((d, d)),
        np.zeros((d, p + 1)),
    )
    Ng, dy = np.zeros(d), np.zeros(n)
    for i in range(n - 1, -1, -1):
        fitted[i] = a[i + 1, 0, p]
        for j in range(d):
            fitted[i] += P[i + 1, 0, j] * r[j, p]
        for k in range(p):
            fitted[i] -= X[i, k] * mix[k, p]
        curvature = precision[i]
        for j in range(d):
            Ng[j] = 0.0
            for k in range(d):
                Ng[j] += N[j, k] * gain[i, k]
            curvature += gain[i, j] * Ng[j]
        for k in range(p + 1):
            u = v[i, k] * precision[i]
            for j in range(d):
                u -= gain[i, j] * r[j, k]
            r[0, k] += u
            dvariance[i] += u * u / 2
            dy[i] = -u  # the last column's stays
        dvariance[i] -= curvature / 2
        for j in range(d):
            N[0, j] -= Ng[j]
            N[j, 0] -= Ng[j]
        N[0, 0] += curvature
        _multiply(T[i], P[i], work)
        for j in range(d):
            for k in range(d):
                dQ[i, j, k] = -N[j, k] / 2
                for m in range(p + 1):
                    dQ[i, j, k] += r[j, m] * r[k, m] / 2
                    dT[i, j, k] += r[j, m] * a[i, k, m]
                for m in range(d):
                    dT[i, j, m] += 2 * dQ[i, j, k] * work[k, m]
        _multiply(T[i].T, r, moved)
        r, moved = moved, r
        _multiply(N, T[i], work)
        _multiply(T[i].T, work, N)
    return logp, dT, dQ, dvariance, dy, fitted


class _Smooth(LogDensity):
    function, gradients, extras = _smooth, 4, 1


class Smoothed(NamedTuple):
    logp: Tensor
    fitted: Tensor


def smooth(
    T: Tensor, Q: Tensor, variance: Tensor, y: Tensor, seen: Array, X: Array, push: Tensor
) -> Smoothed:
    """The log likelihood, with beta integrated out, and the posterior mean of y less its noise."""
    logp, *_, fitted = _Smooth()(T, Q, variance, y, seen, X, push)
    return Smoothed(logp, fitted)
