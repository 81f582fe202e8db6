"""What a fit's residuals say about the noise."""

from typing import Any

import numpy as np

from .._common import Array, Theta
from ..gaussian import runs
from ..likelihoods.variance import VarianceFunction, fit_variance
from ..solvers import grouped_residuals
from ..terms.contrast import Query
from .cells import Cutting
from .problem import Problem

ROWS = 20_000  # enough to find any pattern that would matter


def sample_rows(count: int) -> slice:
    return slice(None, None, -(-count // ROWS))


def fitted(problem: Problem, solver: Any, theta: Theta, rows: Any) -> tuple[Array, Array]:
    """The posterior mean and variance of eta at some rows, at one theta."""
    where = problem.predictor.rows
    if problem.pools and problem.predictor.simple and problem.x.ndim == 1:
        x, knots = problem.x[rows], problem.pooled.x
        at = knots if len(knots) <= len(x) else np.unique(x)
        laws = solver.curve(theta, Query(at))
        return np.interp(x, at, laws.mean[0]), np.interp(x, at, laws.var[0])
    laws = solver.curve(theta, where._replace(at=where.at[rows]))
    return laws.mean[0], laws.var[0]


def noise_trend(problem: Problem, solver: Any, theta: Theta) -> tuple[VarianceFunction, float]:
    """How the size of the noise varies along x, at one theta, and the probability that it does."""
    rows = sample_rows(len(problem.y))
    if problem.route == "grouped":
        residual, kept = (values[rows] for values in grouped_residuals.residuals(solver, theta)[:2])
    else:
        (mean, var), weight = fitted(problem, solver, theta, rows), problem.amounts[rows]
        residual = (problem.y[rows] - mean) * np.sqrt(weight)
        kept = (1 - weight * var / theta["sigma"] ** 2).clip(0.05, 1)
    x, run = np.unique(problem.x[rows], return_inverse=True)
    powers = np.array([np.bincount(run, residual**k) for k in (2, 3, 4)])
    rho = vars(problem.likelihood).get("rho") or np.sum(solver.derived(theta).get("rho", 0.0))
    found = fit_variance(
        np.bincount(run),
        np.bincount(run, kept),
        powers,
        np.ones(len(x)),
        (1 + rho**2) / (1 - rho**2),
    )
    return VarianceFunction.through(x, found.mean), found.varies


def suspect(problem: Problem) -> bool:
    """Whether the rows, or the arms', show any sign of correlated noise, or of batch effects."""
    arms, scores = problem.predictor.arms, []
    y = problem.y - problem.level
    if problem.covariates.terms:
        Z = problem.covariates.centred(problem.predictor.rows, 1.0)
        y = y - Z @ np.linalg.lstsq(Z, y)[0]
    for arm in range(len(arms.levels or ()) if arms else 1):
        own = np.flatnonzero(arms.codes == arm) if arms else np.arange(len(y))
        own = own[np.argsort(problem.x[own])][:ROWS]
        x = problem.x[own]
        firsts = np.flatnonzero(np.r_[True, x[1:] > x[:-1], True])
        rows = runs.Sorted(x, y[own], problem.amounts[own], firsts)
        cutting = Cutting(rows, np.arange(len(firsts)))
        scores.append([cutting.agreement(), cutting.disagreement()])
    return bool(np.sum(scores, axis=0).max() / np.sqrt(len(scores)) > (1 if len(y) < 2000 else 2.5))


def neighbour_agreement(x: Array, values: Array) -> float:
    """How far the mean values at neighbouring x agree, in standard errors."""
    order = np.argsort(x)
    starts = np.flatnonzero(np.diff(x[order], prepend=-np.inf))
    means = np.add.reduceat(values[order], starts) / np.sqrt(np.diff(starts, append=len(x)))
    products = means[1:] * means[:-1]
    return float(products.sum() / np.sqrt((products**2).sum() + 1e-300))
