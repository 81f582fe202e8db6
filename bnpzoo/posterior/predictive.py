"""What a fit says about observations: new ones, and its own rows for ArviZ's model checks."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array
from ..data.inputs import check_level, numbers
from ..gaussian.laws import Gaussians, Independent
from ..gaussian.mixture import BLOCK, Mixture
from ..models.points import PointModel
from ..models.rows import RowModel
from ..sets.band import Band
from ..sets.base import view_of
from ..sets.field import Sample


def prediction_band(fit: Any, level: float = 0.95, at: Any = None, *, weights: Any = 1.0) -> Band:
    """Pointwise intervals for one new observation at each x, on the scale of y.

    `weights` is the new observation's weight; for counts, its exposure or its number of trials.
    """
    view = view_of(fit, "prediction_band")
    fit, model, p = view.fit, view.fit.model, np.array([1 - check_level(level), 1 + level]) / 2
    if model.scatter is None:
        raise ValueError(f"this {type(model).__name__} does not observe its curve at points")
    query = model.query(at, 0, model.observable(view.part))
    extra = numbers("weights", np.broadcast_to(weights, len(query.at)))
    if not (extra > 0).all():
        raise ValueError("weights must be positive")
    extra = extra * (model.precision_at(query.at) if isinstance(model, PointModel) else 1)
    curve, theta = fit.law(query), fit.nodes.theta
    sigma = np.hypot(theta["sigma"], theta.get("nugget", 0.0))
    if getattr(model, "family", "gaussian") == "gaussian" and curve.normal:

        def noisy(block: slice) -> Gaussians:
            laws = curve.build(block)
            return Independent(
                laws.mean, laws.var + sigma[block, None] ** 2 / extra, np.ones(len(extra))
            )

        law: Mixture | Sample = replace(curve, build=noisy)
    else:
        rng, copies = np.random.default_rng(0), max(1, 20_000 // len(sigma))
        eta = np.concatenate(list(curve.paths(len(sigma) * copies, rng)))
        law = Sample(
            model.likelihood.draw(eta, np.repeat(sigma, copies)[:, None], extra, rng).astype(float)
        )
    field = replace(view.field(at, 0, False), law=law, link="identity", labels=model.labels)
    lower, upper = law.quantile(p)
    return Band(field, level, law.mean, lower, upper, "pointwise prediction band")


def add_rows(fit: Any, log_likelihood: bool, posterior_predictive: bool) -> Any:
    """`fit.idata` with the groups that ArviZ's `loo`, `compare` and predictive plots read."""
    model, structure = fit.model, fit.structure
    if not isinstance(model, RowModel) or getattr(model, "noise_model", None) == "ar1":
        raise ValueError("pointwise likelihoods need rows that are independent given the curve")
    query, size = model.row_query, fit.shape[0] * fit.shape[1]
    if size * len(model.outcome) > 10 * BLOCK:
        raise ValueError(
            f"{size:,} draws of {len(model.outcome):,} rows exceed the limit of {10 * BLOCK:.0e}"
        )
    (theta, variables), rng = fit.rows, np.random.default_rng([fit.seed, 2])
    eta = model.row_means(structure.draw_given(theta, variables, query, rng))
    rest = theta["sigma"][:, None], model.extra
    made: dict[str, Array] = {}
    if log_likelihood:
        made["log_likelihood"] = model.likelihood.logpdf(model.outcome, eta, *rest)
    if posterior_predictive:
        made["posterior_predictive"] = model.likelihood.draw(eta, *rest, rng)
    groups = _arviz.groups(fit.idata)
    frame = (
        groups["observed_data"]
        .drop_vars("y")
        .assign_coords(groups["posterior"][["chain", "draw"]].coords)
    )
    for name, values in made.items():
        groups[name] = frame.assign(y=(("chain", "draw", "row"), values.reshape(*fit.shape, -1)))
    return _arviz.container(groups)
