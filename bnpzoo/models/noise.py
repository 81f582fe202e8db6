"""Noise whose size varies smoothly with x, and noise that is correlated along x."""

from typing import NamedTuple

import numpy as np

from .._common import Array, Theta
from ..solvers.base import Query, Structure

SHAPES = 9
BINS = 128
ROWS = 20_000  # enough to find any pattern that would matter


def shape_basis(t: Array, count: int) -> Array:
    """A constant, a slope and cosines, held level outside [0, 1]."""
    t = t.clip(0, 1)[:, None]
    return np.hstack([np.cos(np.pi * t * np.arange(SHAPES)), t])[
        :, np.r_[0, SHAPES, 1:SHAPES][:count]
    ]


class Shape(NamedTuple):
    coef: Array  # of `shape_basis`, for the log of the noise variance
    evidence: float  # twice the log likelihood gained over constant noise, less BIC's penalty


def fit_shape(t: Array, squares: Array, dof: Array) -> Shape:
    """Gamma regression of squared residuals, each worth `dof`, with its size chosen by AIC."""
    order = np.argsort(t)
    edges = np.linspace(0, len(t), min(len(t), BINS), endpoint=False).astype(int)
    count, total, place = (np.add.reduceat(v[order], edges) for v in (dof, squares, t * dof))
    level = total.sum() / count.sum()
    mean, most = total / count / level + 1e-12, int(np.clip(dof.sum() / 15, 2, SHAPES + 1))
    B = shape_basis(place / count, most)
    Q, R = np.linalg.qr(B * np.sqrt(count)[:, None])
    nested, eta = (
        np.tri(most).T,
        np.zeros((len(mean), most)),
    )  # column k: the model with k + 1 terms
    for _ in range(25):  # Fisher scoring; its weights never change
        working = eta + (mean[:, None] * np.exp(-eta) - 1).clip(max=2)
        rotated = nested * (Q.T @ (working * np.sqrt(count)[:, None]))
        eta = Q @ rotated / np.sqrt(count)[:, None]
    deviance = count @ (eta + mean[:, None] * np.exp(-eta))
    ratio = squares / level / np.exp(np.interp(t, place / count, eta[:, -1]))
    dispersion = max(1.0, ((ratio - dof) ** 2).sum() / (2 * dof**2).sum())  # outliers are no trend
    gain, terms = (deviance[0] - deviance) / dispersion, np.arange(most)
    best = int(np.argmax(gain - 3 * terms))
    coef = np.linalg.solve(R, rotated[:, best])[: best + 1]
    return Shape(coef, float((gain - np.log(len(t)) * terms).max()))


def residuals(
    structure: Structure, theta: Theta, x: Array, y: Array, weight: Array, knots: Array
) -> tuple[Array, Array]:
    """Weighted residuals from the fit at one theta, and the share of the noise that each keeps."""
    at = knots if len(knots) <= len(x) else np.unique(x)
    laws = structure.curve(theta, Query(at))
    mean, var = np.interp(x, at, laws.mean[0]), np.interp(x, at, laws.var[0])
    return (y - mean) * np.sqrt(weight), (1 - weight * var / theta["sigma"] ** 2).clip(0.05, 1)


def neighbour_agreement(x: Array, values: Array) -> float:
    """How far values at neighbouring x agree, in standard errors."""
    ordered = values[np.argsort(x, kind="stable")]
    products = ordered[1:] * ordered[:-1]
    return float(products.sum() / np.sqrt((products**2).sum() + 1e-300))
