"""New observations, which beyond the data carry on from the latest rows' noise."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, signal

from .._common import Array
from ..data.pooling import Pooled, pool
from ..gaussian.laws import Gaussians, Independent
from ..gaussian.mixture import Mixture
from ..gaussian.patches import AR_KIND
from ..priors import Seasonal
from ..terms.contrast import Query

ROWS, ORDER, STEPS = 20_000, 8, 20_000  # of an autoregression on the residuals
ALLOWANCE = 1.35  # on the sd, as real series change their ways; set by benchmarks/forecasts.py


def ahead(fit: Any, query: Query, x: Array) -> Array:
    """A mask of the points beyond the last row of a curve's arm, if a filter ran along x."""
    model = fit.model
    if x.ndim > 1 or not hasattr(fit.solver, "white_sd"):
        return np.zeros(len(x), bool)
    return x > model.points[model.rows_of(query.contrast)].max()


def with_recent_noise(fit: Any, query: Query, amounts: Array) -> Query:
    """The query with any correlated noise added beyond that row."""
    own = fit.model.ensemble
    sampled = own and own.block == 1 and own.states[:, AR_KIND].any()
    if not (sampled or (fit.model.plan.correlation and not (own and own.block > 1))):
        return query
    last = fit.model.points[fit.model.rows_of(query.contrast)].max()
    return query._replace(noise=float(np.mean(amounts**-0.5)), after=float(last))


def _from_residuals(fit: Any, x: Array) -> tuple[Array, Array]:
    """Where the fit saw only blocks of rows: the noise's mean, and the share of its variance left."""
    model, where = fit.model, fit.model.predictor.rows
    last = np.argsort(model.points)[-ROWS:]
    root, count = np.sqrt(model.problem.amounts[last]), len(last)
    each = root * (
        model.y[last] - fit.solver.mean_at(fit.typical, where._replace(at=where.at[last]))
    )
    rows = pool(Pooled(model.points[last], each, np.ones(count), np.empty((count, 0))))
    r, steps = rows.y, np.arange(1, STEPS + 1)
    covariances = np.array([r[k:] @ r[: len(r) - k] for k in range(ORDER + 1)])
    weights = np.r_[1, -linalg.solve_toeplitz(covariances[:-1], covariances[1:])]
    mean = signal.lfilter([1], weights, 0.0 * steps, zi=signal.lfiltic([1], weights, r[::-1]))[0]
    fresh = np.cumsum(signal.lfilter([1], weights, steps == 1) ** 2) * (weights @ covariances)
    known = (covariances[0] - fresh).clip(0) / len(r) / np.mean(each**2)
    place = (x - rows.x[-1]) / np.median(np.diff(rows.x))
    return np.interp(place, steps, mean / root[-1]), 1 - np.interp(place, steps, known)


def observations(
    fit: Any, curve: Mixture, x: Array, ahead: Array, sigma: Array, amounts: Array
) -> Mixture:
    """The curve plus normal noise. At the points `ahead`, the curve has any correlated part already."""
    model, white, (shift, share, gain) = fit.model, sigma, np.outer([0.0, 1, 1], np.ones(len(x)))
    if ahead.any():
        if model.ensemble and model.ensemble.block > 1:
            shift[ahead], share[ahead] = _from_residuals(fit, x[ahead])
        else:
            white = fit.solver.white_sd(fit.nodes.theta)
        drifts = any(isinstance(term.prior, Seasonal) for term in model.smooths)
        gain[ahead] = ALLOWANCE**2 if drifts and any(h.free for h in fit.hypers) else 1

    def noisy(block: slice) -> Gaussians:
        laws, sd = curve.build(block), np.where(ahead, white[block, None], sigma[block, None])
        var = gain * (laws.var + share * sd**2 / amounts)
        return Independent(laws.mean + shift, var, np.ones(len(x)))

    return replace(curve, build=noisy)
