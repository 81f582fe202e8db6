"""`smooth`: the applied front door. It chooses a model for the data, and fits it."""

from typing import Any

import numpy as np

from ._common import Array, Theta
from .data.axis import Axis
from .data.pooling import cell_of
from .engines.exact import Hyperposterior
from .models import noise
from .models.expansion import best_theta
from .models.gp_regression import GPRegression
from .models.grouped_regression import GroupedRegression
from .models.points import PointModel
from .posterior.fits import Fit
from .posterior.fitting import fit
from .priors import Adaptive, IntegratedBM, Periodic, ThinPlate
from .solvers.base import Query

FIRST_CELLS = 256
ROUND_ABOVE = 600  # points
WINDOW = 2000  # points on which correlated noise is tested
AR1_GAIN = 3.0  # in log likelihood
SHAPE_GAIN = 4.0  # see `noise.Shape`


def smooth(
    x: Any,
    y: Any,
    *,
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

    `group` labels units whose curves are pooled, and `by` arms that each have their own. `period`
    adds a season. `noise_model` is "iid", "heteroscedastic" or "ar1"; by default the data decide.
    A `family` other than "gaussian" is sampled by MCMC. x may be dates, or points in the plane.
    """
    common = {
        "sigma": sigma,
        "weights": weights,
        "time_unit": time_unit,
        "noise_model": noise_model,
    }
    if group is not None or by is not None:
        if period is not None or family != "gaussian" or exposure is not None or trials is not None:
            raise ValueError(
                "group and by take no period or family; examples/template shows how to add one"
            )
        pooled = GroupedRegression(x, y, group, by, prior=prior or IntegratedBM(), **common)
        return _finish(pooled, _search(pooled), noise_model is None, options)
    if period is not None:
        season = Periodic(Axis.of(x, time_unit).duration("period", period))
        prior = {"trend": prior or IntegratedBM(), "season": season}
    elif prior is None and np.ndim(x) == 2 and np.shape(x)[1] == 2:
        prior = ThinPlate()
    usual = prior is None and family == "gaussian"
    rounded = usual and np.ndim(y) and len(y) > ROUND_ABOVE and noise_model != "ar1"
    others = {
        "family": family,
        "exposure": exposure,
        "trials": trials,
        "cells": FIRST_CELLS if rounded else None,
    }
    if period is not None and noise_model == "ar1":
        common["noise_model"] = None  # until rho is known
    model = _first_model(x, y, prior or Adaptive(), common | others)
    if family != "gaussian" or model.points.ndim > 1:
        return fit(model, **options)

    decide = noise_model is None and model.noise.free
    if decide and usual and _correlation(model, model.y):
        model = model.changed(noise_model="ar1", cells=None)
    posterior = _search(model)
    if period is not None and (decide or noise_model == "ar1"):
        query = Query(model.points, part=model.select(component="season"))
        rest = model.y - model.structure.curve(posterior.mode, query).mean[0]
        if rho := _correlation(model, rest, insist=noise_model == "ar1"):
            model = model.changed(noise_model="ar1", rho=rho)
    while True:
        if posterior.structure is not model.structure:
            posterior = _search(model)
        if model.cells is None or _fine_enough(model, posterior.mode):
            break
        model = model.changed(cells=4 * model.cells if 6 * model.cells < len(model.y) else None)
    return _finish(model, posterior, noise_model is None, options)


def _search(model: PointModel) -> Hyperposterior:
    return Hyperposterior(model.structure, model.hypers(), "hb")


def _finish(
    model: PointModel, posterior: Hyperposterior, decide: bool, options: dict[str, Any]
) -> Fit:
    """Fit; if that is left to `decide` and the residuals ask for it, with noise of varying size."""
    if decide and model.noise.free:
        theta = posterior.mode
        rho = (
            getattr(model, "rho", None) or model.structure.derived(theta).get("rho", np.zeros(1))[0]
        )
        shape, memory = model.noise_trend(theta), rho**2
        if shape.evidence * (1 - memory) / (1 + memory) > SHAPE_GAIN:
            model = model.changed(
                noise_model=model.noise_model or "heteroscedastic", noise_shape=shape.coef
            )
    return fit(model, _searched=posterior, **options)


def _first_model(x: Any, y: Any, prior: Any, options: dict[str, Any]) -> GPRegression:
    try:
        return GPRegression(x, y, prior, **options)
    except ValueError:
        if options["cells"] is None:
            raise
    options["cells"] = None  # a far outlier leaves too few cells
    return GPRegression(x, y, prior, **options)


def _fine_enough(model: GPRegression, theta: Theta) -> bool:
    """Whether rounding x loses nothing that matters."""
    x, _, weight, *_ = model.pooled
    laws, noise_var = model.structure.curve(theta, Query(x)), theta["sigma"][0] ** 2
    width = (model.interval[1] - model.interval[0]) / (model.cells or 1)
    within = weight @ (np.gradient(laws.mean[0], x) * width) ** 2 / 12 / len(model.y)
    if weight @ laws.var[0] / noise_var > len(x) / 3 or within > 0.02 * noise_var:
        return False
    # Detail finer than a cell would leave neighbours with like residuals.
    cell = cell_of(model.points, model.interval, model.cells or 1)
    every = -(-len(model.y) // noise.ROWS)
    rows = np.flatnonzero((np.arange(cell.max() + 1) % every == every // 2)[cell])
    own = model.points[rows]
    return noise.neighbour_agreement(own, model.y[rows] - np.interp(own, x, laws.mean[0])) < 4


def _correlation(model: GPRegression, values: Array, insist: bool = False) -> float:
    """rho, if AR(1) noise explains a stretch of `values` much better than a rough curve; else 0."""
    x, rows = model.points, np.arange(0)
    if len(x) > WINDOW:
        ends = np.quantile(x[model.sample_rows], 0.5 + np.array([-0.5, 0.5]) * WINDOW / len(x))
        rows = np.flatnonzero((ends[0] <= x) & (x <= ends[1]))
    if len(np.unique(x[rows])) < 30:  # few points, or a few x that are each seen many times
        rows = np.arange(len(x))[model.sample_rows]
    x, y, weight = x[rows], values[rows], None if model.weights is None else model.weights[rows]
    distinct, cell = np.unique(x, return_inverse=True)
    steps = np.diff(np.bincount(cell, y - model.offset) / np.bincount(cell))
    # Successive differences of independent noise have correlation -1/2, with variance 1 / (2 n).
    limit = (steps @ steps) * (np.sqrt(2.5 / max(len(steps), 1)) - 0.5)
    if not insist and (len(distinct) < 30 or steps[1:] @ steps[:-1] <= limit):
        return 0.0
    try:
        plain, ar1 = (
            GPRegression(x, y, Adaptive(), weights=weight, noise_model=kind).structure
            for kind in ("iid", "ar1")
        )
    except ValueError:  # this stretch has no noise at all
        return 0.0
    theta, height = best_theta(ar1)
    adopted = insist or height - best_theta(plain)[1] > AR1_GAIN
    return float(ar1.derived(theta)["rho"][0]) * adopted
