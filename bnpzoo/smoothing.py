"""`smooth`: the applied front door. It chooses a model for the data, and fits it."""

from typing import Any

import numpy as np

from ._common import Array, Theta, changed
from .data.columns import Reader, names_in, sides_of
from .engines.exact import Hyperposterior
from .models.regression import Regression
from .models.shorthand import GPRegression, GroupedRegression, group_curves
from .models.with_terms import smooths_of
from .planning import noise, support
from .planning.sizing import best_theta
from .posterior.fits import Fit
from .posterior.fitting import fit
from .priors import Adaptive, IntegratedBM, Periodic, TensorSpline
from .terms import Linear
from .terms.contrast import Contrast, Query
from .terms.intercept import INTERCEPT
from .terms.season import season_length

FIRST_CELLS = 256
ROUND_ABOVE = 600  # points
WINDOW = 2000  # points on which correlated noise is tested
AR1_GAIN = 3.0  # in log likelihood
VARIANCE_GAIN = 4.0  # see `fit_variance`


def smooth(
    x: Any,
    y: Any,
    *,
    data: Any = None,
    covariates: Any = None,
    group: Any = None,
    by: Any = None,
    sigma: Any = None,
    weights: Any = None,
    period: Any = None,
    noise_model: str | None = None,
    time_unit: str | None = None,
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    prior: Any = None,
    **options: Any,
) -> Fit:
    """Fit a smooth curve to y against x. `fit.model` shows the model chosen; `options` go to `fit`.

    With `data`, any column may be given by its name. `covariates` is a list of columns, or a table
    of them, to adjust for: the fit's own curve is then the one in x at their means. `group` labels
    units whose curves are pooled, and `by` arms that each have their own. `period` adds a season.
    `noise_model` is "iid", "heteroscedastic" or "ar1"; by default the data decide. A `family` other
    than "gaussian" is sampled by MCMC. x may be dates, or points in the plane.
    """
    given = {"data": data, "sigma": sigma, "weights": weights, "time_unit": time_unit}
    given |= {"family": family, "exposure": exposure, "trials": trials, "noise_model": noise_model}
    grouped, usual = group is not None or by is not None, prior is None and period is None
    if period is not None:
        along = Reader(data, time_unit).read("x", x, "numbers")
        season = Periodic(season_length(along, period, time_unit))
        prior = {"trend": prior or IntegratedBM(), "season": season}
        if noise_model == "ar1" and family == "gaussian" and not grouped:
            given["noise_model"] = None  # until rho is known
    elif prior is None:
        prior = (
            TensorSpline() if len(sides_of(x)) > 1 else IntegratedBM() if grouped else Adaptive()
        )
    model = _declare(x, y, prior, group, by, _columns(covariates), given)
    if family != "gaussian" or len(model.predictor.along) > 1:
        return fit(model, **options)
    if usual and not grouped and len(model.y) > ROUND_ABOVE and noise_model != "ar1":
        model = _rounded(model, FIRST_CELLS)

    learned = model.declared.noise is not None and model.declared.noise.free
    decide = noise_model is None and learned
    if decide and usual and model.predictor.simple and _correlation(model, model.y):
        model = model.changed(noise_model="ar1", cells=None)
    posterior = _search(model)
    others = period is not None or (usual and not model.predictor.simple)
    if others and not grouped and (decide or (noise_model == "ar1" and period is not None)):
        model = _with_correlation(model, posterior.mode, insist=noise_model == "ar1")
    while True:
        if posterior.solver is not model.solver:
            posterior = _search(model)
        if model.cells is None or _fine_enough(model, posterior.mode):
            break
        model = model.changed(cells=4 * model.cells if 6 * model.cells < len(model.y) else None)
    if decide:
        model = _with_variance(model, posterior.mode)
    return fit(model, _searched=posterior, **options)


def _columns(covariates: Any) -> list[Linear]:
    """A term for one column, or for each of a list, a table or a matrix of them."""
    if covariates is None or isinstance(covariates, str):
        return [Linear(covariates)] if covariates else []
    if (names := names_in(covariates)) is not None:
        return [Linear(covariates[name], name=str(name)) for name in names]
    if isinstance(covariates, list | tuple) and all(
        np.ndim(c) or isinstance(c, str) for c in covariates
    ):
        return list(map(Linear, covariates))
    return list(map(Linear, np.transpose(covariates) if np.ndim(covariates) > 1 else [covariates]))


def _declare(
    x: Any, y: Any, prior: Any, group: Any, by: Any, linear: list[Linear], given: dict[str, Any]
) -> Regression:
    """The shortest way to write the model."""
    if not linear and group is None and by is None:
        return GPRegression(x, y, prior, **given)
    if not linear and getattr(prior, "dims", 0) == 1:
        return GroupedRegression(x, y, group, by, prior=prior, **given)
    curves = [changed(term, by=by) for term in smooths_of(x, prior, None)]
    if len(curves) == 1:
        curves = [changed(curves[0], level="centred")]
    return Regression(y, [*curves, *group_curves(x, group, by), *linear], **given)


def _search(model: Regression) -> Hyperposterior:
    return Hyperposterior(model.solver, model.hypers(), "hb")


def _rounded(model: Regression, cells: int) -> Regression:
    """With x rounded, unless a far outlier would leave too few cells."""
    rounded = model.changed(cells=cells)
    return rounded if len(np.unique(rounded.declared.pooled.x)) > 3 else model


def _with_variance(model: Regression, theta: Theta) -> Regression:
    """With noise of varying size, if the residuals ask for it."""
    rho = model.rho or model.solver.derived(theta).get("rho", np.zeros(1))[0]
    variance, evidence = noise.noise_trend(model.problem, model.solver, theta)
    if evidence * (1 - rho**2) / (1 + rho**2) <= VARIANCE_GAIN:
        return model
    return model.changed(noise_model=model.noise_model or "heteroscedastic", variance=variance)


def _less_others(model: Regression, theta: Theta, rows: Any) -> Array:
    """y less every term but the first smooth and the intercept."""
    where, own = model.predictor.rows, (model.smooths[0].name, INTERCEPT)
    whole = where.contrast or model.whole
    others = tuple((piece, weight) for piece, weight in whole.weights if piece.term not in own)
    if not others:
        return model.y[rows]
    query = Query(where.at[rows], 0, Contrast(others, whole.columns))
    return model.y[rows] - model.solver.mean_at(theta, query)


def _with_correlation(model: Regression, theta: Theta, insist: bool) -> Regression:
    """With AR(1) noise, if that shows once the other terms are taken off."""
    filtered = model.plan.solver == "state-space"
    options = {"noise_model": "ar1", "cells": None}
    case = support.Case(
        model.predictor,
        changed(model.likelihood, noise_model="ar1", rho=0.5),
        model.plan.solver,
        None,
    )
    if not insist and support.reason_against(case):
        return model
    rho = _correlation(model, _less_others(model, theta, slice(None)), insist)
    return model.changed(**options, rho=None if filtered else rho) if rho else model


def _fine_enough(model: Regression, theta: Theta) -> bool:
    """Whether rounding x loses nothing that matters."""
    rounding, (x, first) = model.plan.rounding, np.unique(model.problem.pooled.x, return_index=True)
    assert rounding
    weight = np.add.reduceat(model.problem.pooled.weight, first)
    laws, noise_var = model.solver.curve(theta, Query(x)), theta["sigma"][0] ** 2
    width = (model.interval[1] - model.interval[0]) / rounding.count
    within = weight @ (np.gradient(laws.mean[0], x) * width) ** 2 / 12 / len(model.y)
    if weight @ laws.var[0] / noise_var > len(x) / 3 or within > 0.02 * noise_var:
        return False
    # Detail finer than a cell would leave neighbours with like residuals.
    cell, every = rounding.cell(model.points), noise.sample_rows(len(model.y)).step
    rows = np.flatnonzero((np.arange(cell.max() + 1) % every == every // 2)[cell])
    if not len(rows):
        return True
    own = model.points[rows]
    residual = _less_others(model, theta, rows) - np.interp(own, x, laws.mean[0])
    return noise.neighbour_agreement(own, residual - residual.mean()) < 4


def _correlation(model: Regression, values: Array, insist: bool = False) -> float:
    """rho, if AR(1) noise explains a stretch of `values` much better than a rough curve; else 0."""
    x, rows, sample = model.points, np.arange(0), noise.sample_rows(len(model.y))
    if len(x) > WINDOW:
        ends = np.quantile(x[sample], 0.5 + np.array([-0.5, 0.5]) * WINDOW / len(x))
        rows = np.flatnonzero((ends[0] <= x) & (x <= ends[1]))
    if len(np.unique(x[rows])) < 30:  # few points, or a few x that are each seen many times
        rows = np.arange(len(x))[sample]
    x, y, weight = x[rows], values[rows], None if model.weights is None else model.weights[rows]
    distinct, cell = np.unique(x, return_inverse=True)
    steps = np.diff(np.bincount(cell, y - y.mean()) / np.bincount(cell))
    # Successive differences of independent noise have correlation -1/2, with variance 1 / (2 n).
    limit = (steps @ steps) * (np.sqrt(2.5 / max(len(steps), 1)) - 0.5)
    if not insist and (len(distinct) < 30 or steps[1:] @ steps[:-1] <= limit):
        return 0.0
    try:
        plain = GPRegression(x, y, Adaptive(), weights=weight)
        theta, independent = best_theta(plain.solver)
        variance, evidence = noise.noise_trend(plain.problem, plain.solver, theta)
        if evidence > VARIANCE_GAIN:  # AR(1) would win by mimicking noise that grows as x thins out
            weight = variance.precision_at(x) * (1 if weight is None else weight)
            plain = GPRegression(x, y, Adaptive(), weights=weight)
            independent = best_theta(plain.solver)[1]
        ar1 = plain.changed(noise_model="ar1").solver
    except ValueError:  # this stretch has no noise at all
        if insist:
            raise
        return 0.0
    theta, height = best_theta(ar1)
    adopted = insist or height - independent > AR1_GAIN
    return float(ar1.derived(theta)["rho"][0]) * adopted
