"""`smooth`: the applied front door. It chooses a model for the data, and fits it."""

from typing import Any

import numpy as np

from .._common import changed
from ..data.columns import Reader, names_in, sides_of
from ..models.regression import Regression
from ..models.shorthand import GPRegression, GroupedRegression, group_curves
from ..models.with_terms import smooths_of
from ..posterior.fits import Fit
from ..posterior.fitting import fit
from ..priors import Adaptive, IntegratedBM, Local, TensorSpline
from ..terms import Linear
from . import periods
from .noise import fit_with_noise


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
    units whose curves are pooled, and `by` arms that each have their own. `period` adds a season,
    or a list several. Unless that or `prior` is given, an unmistakable season is added unasked.
    `noise_model` is one of `Regression`'s; by default the data decide. A `family` other
    than "gaussian" is sampled by MCMC. x may be dates, or points in the plane.
    """
    given = {"data": data, "sigma": sigma, "weights": weights, "time_unit": time_unit}
    given |= {"family": family, "exposure": exposure, "trials": trials, "noise_model": noise_model}
    terms = x, y, covariates, group, by
    latent = options.get("parameterization") in ("noncentered", "centered")
    model = first_model(*terms, period, prior, drift=not latent, **given)
    if period is not None and periods.too_many_arms(model):
        model = first_model(*terms, period, prior, drift=False, **given)
    if family != "gaussian" or len(model.predictor.along) > 1:
        return fit(model, **options)
    found = periods.unasked(model) if period is None and prior is None and group is None else []
    if found:
        given["time_unit"] = model.predictor.along[0].axis.unit
        seasonal = first_model(*terms, found, prior, drift=not latent, **given)
        result = fit_with_noise(seasonal, True, latent, options)
        result.diagnostics["notes"].append(periods.note(found, given["time_unit"]))
        return result
    if prior is None and model.adjusted and model.ensemble and model.ensemble.block > 1:
        # The means of blocks would say little about the covariates.
        model = first_model(*terms, None, IntegratedBM(), **given)
    return fit_with_noise(model, prior is None, latent, options)


def first_model(
    x: Any,
    y: Any,
    covariates: Any = None,
    group: Any = None,
    by: Any = None,
    period: Any = None,
    prior: Any = None,
    drift: bool = True,
    **given: Any,
) -> Regression:
    """What `smooth` declares before it has fitted anything. Only normal noise is looked at again."""
    grouped, normal = group is not None or by is not None, given["family"] == "gaussian"
    if period is not None:
        along = Reader(given.get("data"), given["time_unit"]).read("x", x, "numbers")
        prior = periods.with_trend(
            along, period, given["time_unit"], prior, drift and normal and group is None
        )
    elif prior is None:
        lone = Local() if normal else Adaptive()
        prior = TensorSpline() if len(sides_of(x)) > 1 else IntegratedBM() if grouped else lone
    return _declare(x, y, prior, group, by, _columns(covariates), given)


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
