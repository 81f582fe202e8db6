"""What a fit says about observations: new ones, and its own rows for ArviZ's model checks."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array
from ..data.inputs import check_level, numbers
from ..gaussian.mixture import BLOCK, Mixture
from ..likelihoods import Gaussian
from ..models.regression import Regression
from ..models.with_terms import TermModel
from ..sets.band import Band
from ..sets.base import view_of
from ..sets.field import Sample
from ..solvers.base import columns, node_count
from . import forecast, residuals


def prediction_band(fit: Any, level: float = 0.95, at: Any = None, *, weights: Any = 1.0) -> Band:
    """Pointwise intervals for one new observation at each x, on the scale of y.

    Beyond the last x it is a forecast, which uses what the latest rows say about correlated noise.
    `weights` is the new observation's weight; for counts, its exposure or its number of trials.
    """
    view = view_of(fit, "prediction_band")
    fit, model, p = view.fit, view.fit.model, np.array([1 - check_level(level), 1 + level]) / 2
    regression = isinstance(model, Regression)
    if not regression and model.scatter_of(None) is None or model.entry == "Schrodinger":
        raise ValueError(f"this {type(model).__name__} does not observe its curve at points")
    query = model.query(at, 0, view.contrast)
    amounts = numbers("weights", np.broadcast_to(weights, len(query.at)))
    if not (amounts > 0).all():
        raise ValueError("weights must be positive")
    if regression:
        amounts = amounts * model.precision_at(model.places(query, None))
        if not model.predictor.simple or view.contrast:
            query = query._replace(contrast=model.predictor.observed(query.contrast or model.whole))
    x, theta = model.places(query, None), fit.nodes.theta
    noise = (
        {"sigma": np.hypot(theta["sigma"], theta.get("nugget", 0.0))} if "sigma" in theta else {}
    )
    likelihood = (model.likelihood if regression else Gaussian()).for_rows(amounts)
    ahead = forecast.ahead(fit, query, x) if regression else np.zeros(len(x), bool)
    if ahead.any():
        query = forecast.with_recent_noise(fit, query, amounts[ahead])
    curve = fit.law(query)
    if likelihood.family == "gaussian" and curve.normal:
        law: Mixture | Sample = forecast.observations(fit, curve, x, ahead, noise["sigma"], amounts)
    else:
        rng, count = np.random.default_rng(0), node_count(theta)
        nodes = np.repeat(np.arange(count), max(1, 20_000 // count))
        eta = np.concatenate(list(curve.paths(len(nodes), rng)))
        law = Sample(likelihood.draw(eta, columns(noise, nodes), rng).astype(float))
    field = replace(view.field(at, 0, False), law=law, link="identity", labels=model.labels)
    if regression and model.ensemble:
        lower, upper = residuals.interval(fit, law, curve.sd, x, p)
        if query.noise:  # the states' forecasts may disagree widely
            lower[ahead], upper[ahead] = law.quantile(p)[:, ahead]
    else:
        lower, upper = law.quantile(p)
    return Band(field, level, law.mean, lower, upper, "pointwise prediction band")


def add_rows(fit: Any, log_likelihood: bool, posterior_predictive: bool) -> Any:
    """`fit.idata` with the groups that ArviZ's `loo`, `compare` and predictive plots read."""
    model, solver = fit.model, fit.solver
    if not isinstance(model, TermModel) or model.correlated:
        raise ValueError("pointwise likelihoods need rows that are independent given the curve")
    query, size = model.predictor.rows, fit.shape[0] * fit.shape[1]
    if size * len(model.y) > 10 * BLOCK:
        raise ValueError(
            f"{size:,} draws of {len(model.y):,} rows exceed the limit of {10 * BLOCK:.0e}"
        )
    (theta, variables), rng = fit.rows, np.random.default_rng([fit.seed, 2])
    eta = model.row_means(solver.draw_given(theta, variables, query, rng))
    likelihood, own = model.row_likelihood, columns(theta)
    made: dict[str, Array] = {}
    if log_likelihood:
        made["log_likelihood"] = likelihood.logpdf(model.y, eta, own)
    if posterior_predictive:
        made["posterior_predictive"] = likelihood.draw(eta, own, rng)
    groups = _arviz.groups(fit.idata)
    frame = (
        groups["observed_data"]
        .drop_vars("y")
        .assign_coords(groups["posterior"][["chain", "draw"]].coords)
    )
    for name, values in made.items():
        groups[name] = frame.assign(y=(("chain", "draw", "row"), values.reshape(*fit.shape, -1)))
    return _arviz.container(groups)
