"""Noise whose size varies smoothly along x."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from .._common import Array
from ..gaussian.packs import WIDTH
from ..gaussian.quadrature import fair_picks

COSINES = 12
BINS = 48
KNOTS = 200
SIZES = np.array([0, 0.15, 0.3, 0.6, 1.2, 2.5, 5])  # prior sds of the log variance's shape
RANGE = 1e4  # the greatest ratio of two noise sds


@dataclass(frozen=True, eq=False)
class VarianceFunction:
    """The noise's precision in units of 1 / sigma^2: straight between the points x, level beyond."""

    x: Array
    precision: Array

    def precision_at(self, x: Array) -> Array:
        return np.interp(x, self.x, self.precision)

    @classmethod
    def through(cls, x: Array, log_variance: Array) -> "VarianceFunction":
        """At some of these sorted x, more of them towards the ends."""
        picks = np.unique(np.rint((len(x) - 1) * _arcsine(KNOTS + 1)).astype(int))
        picks = picks if len(x) > KNOTS else np.arange(len(x))
        return cls(x[picks], np.exp(-log_variance[picks]))


class LogVariance(NamedTuple):
    """The posterior of the noise's log variance at some points, less its mean over the rows."""

    mean: Array
    draws: Array  # WIDTH of them
    varies: float  # the probability that it is not constant

    def at(self, points: Array) -> "LogVariance":
        return self._replace(mean=self.mean[points], draws=self.draws[:, points])


def _arcsine(count: int) -> Array:
    """Points from 0 to 1, closer towards the ends, where a skewed x changes fastest."""
    return np.sin(np.linspace(0, np.pi / 2, count)) ** 2


@cache
def _normals(size: int) -> Array:
    """WIDTH rows in opposite pairs, with unit variance in each column."""
    half = np.random.default_rng(0).standard_normal((WIDTH // 2, size))
    half /= np.sqrt((half**2).mean(axis=0))
    return np.stack([half, -half], axis=1).reshape(WIDTH, size)


def _shapes(count: Array, level: Array) -> Array:
    """A constant, the curve's level and its log, and a trend and cosines in the rank of x."""
    share, size = count / count.sum(), np.abs(level)
    rank, k = share.cumsum() - share / 2, np.arange(1, COSINES + 1)
    level = level * np.sign(level[size.argmax()])  # so that the draws for -y are the same
    levels = np.column_stack([level, np.log(size + 1e-4 * size.max() + 1e-300)])
    levels -= share @ levels
    levels /= np.sqrt(share @ levels**2) + 1e-9 * np.abs(levels).max(axis=0) + 1e-300
    if min(-level.min(), level.max()) >= 0.05 * size.max():  # it has both signs
        levels[:, 1] = 0
    cosines = np.cos(np.pi * np.outer(rank, k)) / k
    return np.column_stack([np.ones(len(rank)), levels, special.ndtri(rank) / 1.5, cosines])


def _gamma_regressions(X: Array, mean: Array, shape: Array) -> tuple[Array, Array, Array]:
    """For each design in X, with standard normal coefficients: their mode, the Cholesky factor of
    their covariance, and the log evidence in Laplace's approximation.
    """
    covariance = np.linalg.inv(X.mT * shape @ X + np.eye(X.shape[2]))
    hat = covariance @ X.mT * shape
    eta = np.tile(np.log(mean + 0.02 * np.convolve(mean, np.ones(3))[1:-1]), (len(X), 1))
    for _ in range(8):  # Fisher scoring; its weights never change
        coef = hat @ (eta + (mean * np.exp(-eta) - 1).clip(max=2))[:, :, None]
        eta = (X @ coef)[:, :, 0]
    coef, root = coef[:, :, 0], np.linalg.cholesky(covariance)
    height = -(eta + mean * np.exp(-eta)) @ shape - (coef**2).sum(axis=1) / 2
    return coef, root, height + np.log(root.diagonal(0, 1, 2)).sum(axis=1)


def fit_variance(
    count: Array,
    dof: Array,
    powers: Array,
    level: Array,
    dependence: float = 1.0,
    cosines: int = COSINES,
) -> LogVariance:
    """Bayesian gamma regression on runs of rows in the order of x.

    Each run has `count` rows, whose residuals are worth `dof`. `powers` has the sums of their squares,
    cubes and fourth powers. Priors of several sizes, with and without the curve's `level`, are weighed
    by their evidence. The likelihood is tempered by the residuals' kurtosis, so that outliers make no
    trend; by their skewness, as weights that follow skewed residuals would bias the curve; and by
    `dependence`, the number of correlated rows that tell as much as an independent one.
    """
    B, ends = _shapes(count, level), count.cumsum()
    starts = np.unique(np.searchsorted(ends, ends[-1] * _arcsine(BINS + 1)[:-1], "right"))
    unit = powers[0].sum() / dof.sum() + 1e-150
    squares, cubes, fourths = powers[0] / unit + 1e-100, powers[1] / unit**1.5, powers[2] / unit**2
    worth, total = (np.add.reduceat(v, starts) for v in (dof, squares))
    X = np.add.reduceat(B * dof[:, None], starts) / worth[:, None]
    mean = (total / worth).clip(RANGE**-2)
    sds = np.tile(np.repeat(SIZES, 2)[:, None], B.shape[1])
    sds[:, 0], sds[:, 1:3] = 30.0, np.tile([[0.0], [1.0]], (len(SIZES), 1))
    sds[:, 4 + cosines :] = 0
    log_odds = np.log([len(sds), *[1] * (len(sds) - 1)])  # the first is constant noise

    def tempering(middle: Array) -> tuple[float, float]:
        precision = np.exp(-middle.clip(-40, 40))
        variance = squares @ precision / ends[-1]
        kurtosis = fourths @ precision**2 / ends[-1] / variance**2
        skewness = cubes @ precision**1.5 / ends[-1] / variance**1.5
        return dependence * max(1.0, (kurtosis - 1) / 2), 1 + skewness**2 / 4

    def posterior(dispersion: float) -> tuple[Array, Array, Array]:
        coef, root, evidence = _gamma_regressions(X * sds[:, None], mean, worth / 2 / dispersion)
        chance = special.softmax(log_odds + evidence)
        return B @ (chance @ (sds * coef)), root, chance

    # Noise that varies also looks heavy-tailed and skewed, until that is allowed for.
    (needed, skewed), dispersion = tempering(np.zeros(len(B))), np.inf
    for _ in range(4):
        if dispersion < 1.3 * needed:
            break
        dispersion = needed
        middle, root, chance = posterior(dispersion)
        needed, skewed = tempering(middle)
    if skewed > 1.1:
        middle, root, chance = posterior(dispersion * skewed)
    picks = np.repeat(fair_picks(chance, WIDTH // 2), 2)
    spread = sds[picks] * (root[picks] @ _normals(B.shape[1])[:, :, None])[:, :, 0]
    table = np.vstack([middle, middle + spread @ B.T]).clip(max=np.log(mean.max()) + 1)
    table = table.clip(table.max() - 2 * np.log(RANGE))
    table -= table @ count[:, None] / ends[-1]
    return LogVariance(table[0], table[1:], float(1 - chance[0]))
