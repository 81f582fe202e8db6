"""Noise whose size varies smoothly along x."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._common import Array

COSINES = 8
BINS = 128
RANGE = 1e4  # the greatest ratio of two noise sds


@dataclass(frozen=True, eq=False)
class VarianceFunction:
    """The noise's precision in units of 1 / sigma^2: straight between the points x, level beyond."""

    x: Array
    precision: Array

    def precision_at(self, x: Array) -> Array:
        return np.interp(x, self.x, self.precision)


def _shapes(rank: Array, trend: Array) -> Array:
    """A constant, a trend, and cosines in the rank."""
    return np.insert(np.cos(np.pi * np.outer(rank, np.arange(COSINES + 1))), 1, trend, axis=1)


def _gamma_regressions(B: Array, mean: Array, count: Array) -> tuple[Array, Array]:
    """Column k of each result is the model with B's first k + 1 columns: its coefficients, its fit."""
    root = np.sqrt(count)[:, None]
    Q, R = np.linalg.qr(B * root)
    nested, eta = np.tri(B.shape[1]).T, np.zeros(B.shape)
    for _ in range(40):  # Fisher scoring; its weights never change
        working = eta + (mean[:, None] * np.exp(-eta) - 1).clip(max=2)
        rotated = nested * (Q.T @ (working * root))
        eta, last = Q @ rotated / root, eta
        if np.abs(eta - last).max() < 1e-3:
            break
    return np.linalg.solve(R, rotated), eta


def fit_variance(x: Array, squares: Array, dof: Array) -> tuple[VarianceFunction, float]:
    """Gamma regression of squared residuals, each worth `dof`, with its size chosen by AIC.

    It works in the rank of x, so that no range of x is without data, and a trend is linear in the
    rank or in its normal score. Also returns twice the log likelihood gained over constant noise,
    less BIC's penalty.
    """
    order = np.argsort(x)
    x, squares, dof = x[order], squares[order], dof[order]
    firsts = np.flatnonzero(np.r_[True, x[1:] > x[:-1]])
    ranks = (firsts + np.r_[firsts[1:], len(x)]) / 2 / len(x)  # of each distinct x
    # Bins are narrower towards the ends, where a skewed x changes fastest.
    cuts = len(x) * np.sin(np.linspace(0, np.pi / 2, BINS, endpoint=False)) ** 2
    starts = np.unique(firsts[np.searchsorted(firsts, cuts, "right") - 1])
    each = np.repeat(ranks, np.diff(firsts, append=len(x)))
    count, total, place = (np.add.reduceat(v, starts) for v in (dof, squares, each * dof))
    level, place = total.sum() / count.sum() + 1e-300, place / count
    mean = (total / count / level).clip(RANGE**-2)
    most = int(min(np.clip(dof.sum() / 15, 2, COSINES + 2), len(starts) // 2 + 1))

    knots = np.unique(np.searchsorted(ranks, np.r_[0, place, 1]).clip(max=len(ranks) - 1))
    fits = []
    for trend in np.asarray, special.ndtri:
        coef, eta = _gamma_regressions(_shapes(place, trend(place))[:, :most], mean, count)
        deviance = count @ (eta + mean[:, None] * np.exp(-eta))
        ratio = squares / level / np.exp(np.interp(each, place, eta[:, -1]))
        dispersion = max(1.0, ((ratio - dof) ** 2).sum() / (2 * dof**2).sum())  # outliers: no trend
        curves = _shapes(ranks[knots], trend(ranks[knots]))[:, :most] @ coef
        fits.append((deviance[0] - deviance, dispersion, curves))
    gains, dispersions, tables = zip(*fits)
    gain, terms = np.concatenate(gains) / min(dispersions), np.tile(np.arange(most), 2)
    log_variance = np.hstack(tables)[:, np.argmax(gain - 3 * terms)]
    log_variance = log_variance.clip(max=np.log(mean.max()) + 1)
    log_variance = log_variance.clip(log_variance.max() - 2 * np.log(RANGE))
    evidence = float((gain - np.log(len(x)) * terms).max())
    return VarianceFunction(x[firsts[knots]], np.exp(-log_variance)), evidence
