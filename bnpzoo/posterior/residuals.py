"""Prediction intervals that take their shape from the residuals."""

from typing import Any

import numpy as np
from scipy import special

from .._common import Array
from ..planning.noise import sample_rows
from ..terms.contrast import Query

STRETCH = 600  # rows, or a quarter of them if that is fewer, which have a shape of their own
NORMAL_ROWS = 15.0  # what the normal shape is worth, against all the rows
COMMON_ROWS = 100.0  # what the common shape is worth, against the rows of a stretch
ATOM = 0.02  # the share of rows above which a value of y is taken to be discrete


def standardised(fit: Any) -> tuple[Array, Array]:
    """For some of the rows: x, and the residual over its own sd."""
    model, rows = fit.model, sample_rows(fit.model.count)
    x, where, cells = model.points[rows], model.predictor.rows, model.ensemble.cells
    if model.predictor.simple:
        mean, sd = (np.interp(x, cells, values) for values in fit.moments(Query(cells)))
    else:
        laws = fit.solver.curve(fit.typical, where._replace(at=where.at[rows]))
        mean, sd = laws.mean[0], np.sqrt(laws.var[0])
    theta, (weight, node, multiplier) = fit.nodes
    sigma = np.hypot(theta["sigma"], theta.get("nugget", 0.0))[node] * multiplier
    variance = weight @ sigma**2 / model.problem.amounts[rows]
    return x, (model.y[rows] - mean) / np.sqrt(np.maximum(variance - sd**2, variance / 10))


def _quantiles(x: Array, z: Array, at: Array, p: Array) -> Array:
    """Of z near each point, with the shape drawn towards the common one, and that towards the normal."""
    order, count = np.argsort(z), len(z)
    ordered = np.sort(x)

    def rank(values: Array) -> Array:
        return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / (
            2 * count
        )

    z, reach = z[order], min(0.25, STRETCH / count)
    centres = np.linspace(0, 1, round(2 / reach) + 1)
    grid = np.union1d(z, np.linspace(-6, 6, 121))
    near = (1 - np.abs(rank(x[order]) - centres[:, None]) / reach).clip(0)
    weights = np.vstack([np.ones(count), near])
    totals = weights.sum(axis=1, keepdims=True)
    below = np.array([np.interp(grid, z, w.cumsum() - w / 2, 0, w.sum()) for w in weights])
    common = (below[0] + NORMAL_ROWS * special.ndtr(grid)) / (count + NORMAL_ROWS)
    own = (below[1:] + COMMON_ROWS * common) / (totals[1:] + COMMON_ROWS)
    table = np.array([np.interp(p, cdf, grid) for cdf in own])
    return np.array([np.interp(rank(at), centres, column) for column in table.T])


def _snapped(edges: Array, sd: Array, y: Array) -> Array:
    """An edge moves to the nearest value of y, if that is near, and many rows have it."""
    values, counts = np.unique(y, return_counts=True)
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, edges)
    near = np.abs(values[nearest] - edges) < 1.5 * sd
    return np.where(near & (counts[nearest] >= max(ATOM * len(y), 8)), values[nearest], edges)


def interval(fit: Any, law: Any, curve_sd: Array, x: Array, p: Array) -> Array:
    """Quantiles of a new observation. `law` has its mean and sd, and `curve_sd` is the curve's part."""
    z = _quantiles(*standardised(fit), x, p)
    share = (curve_sd / law.sd) ** 2  # that part is about normal
    z = (1 - share) * z + share * special.ndtri(p)[:, None]
    # Among the data the curve has taken up some of the same slow noise that a new row will have.
    start, stop = fit.model.interval
    shared = max(fit.hyper.get("rho", 0.0), 0.0) * share * ((start <= x) & (x <= stop))
    sd = law.sd * np.sqrt(np.maximum(1 - 2 * shared, (1 - share) / 10))
    return _snapped(law.mean + sd * z, law.sd, fit.model.y[sample_rows(fit.model.count)])
