"""`smooth`: the applied front door. It chooses a model for the data, and fits it."""

from typing import Any

import numpy as np

from ._common import Array, Theta, changed
from .data.columns import Reader, names_in, sides_of
from .engines.exact import Hyperposterior, hyperposterior
from .models.regression import Regression
from .models.shorthand import GPRegression, GroupedRegression, group_curves
from .models.with_terms import smooths_of
from .planning import checks, noise, support
from .planning.sizing import best_theta
from .posterior.fits import Fit
from .posterior.fitting import fit
from .priors import Adaptive, IntegratedBM, Local, Periodic, TensorSpline
from .terms import Linear
from .terms.contrast import Contrast, Query
from .terms.intercept import INTERCEPT
from .terms.season import season_length

WINDOW = 2000  # points on which correlated noise is tested
AR1_GAIN = 3.0  # in log likelihood
VARIES = 0.995  # the probability above which varying noise is adopted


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
    model = first_model(x, y, covariates, group, by, period, prior, **given)
    if family != "gaussian" or len(model.predictor.along) > 1:
        return fit(model, **options)
    model, notes = _with_jitter(model) if prior is None else (model, [])
    if support.samples(model.predictor, model.likelihood):
        result = fit(model, **options)
    else:
        seasonal = period is not None and group is None and by is None
        result = _fit_by_stages(model, noise_model, seasonal, options)
    result.diagnostics["notes"] += notes
    return result


def first_model(
    x: Any,
    y: Any,
    covariates: Any = None,
    group: Any = None,
    by: Any = None,
    period: Any = None,
    prior: Any = None,
    **given: Any,
) -> Regression:
    """What `smooth` declares before it has fitted anything. Only normal noise is looked at again."""
    grouped, normal = group is not None or by is not None, given["family"] == "gaussian"
    if period is not None:
        along = Reader(given.get("data"), given["time_unit"]).read("x", x, "numbers")
        season = Periodic(season_length(along, period, given["time_unit"]))
        prior = {"trend": prior or IntegratedBM(), "season": season}
        if given["noise_model"] == "ar1" and normal and not grouped:
            given["noise_model"] = None  # until rho is known
    elif prior is None:
        lone = Local() if normal else Adaptive()
        prior = TensorSpline() if len(sides_of(x)) > 1 else IntegratedBM() if grouped else lone
    return _declare(x, y, prior, group, by, _columns(covariates), given)


def _fit_by_stages(
    model: Regression, noise_model: str | None, seasonal: bool, options: dict
) -> Fit:
    """For priors that do not learn the noise themselves: fit, and then test the residuals."""
    decide = noise_model is None and model.declared.noise is not None and model.declared.noise.free
    posterior = _search(model)
    if seasonal and (decide or noise_model == "ar1"):
        model = _with_correlation(model, posterior.mode, insist=noise_model == "ar1")
    if posterior.solver is not model.solver:
        posterior = _search(model)
    if decide:
        variance, chance = noise.noise_trend(model.problem, model.solver, posterior.mode)
        if chance > VARIES:
            model = model.changed(
                noise_model=model.noise_model or "heteroscedastic", variance=variance
            )
    return fit(model, _searched=posterior, **options)


def _with_jitter(model: Regression) -> tuple[Regression, list[str]]:
    """If rows scatter well beyond a given sigma, add the excess to every row's variance."""
    given = model.declared.noise
    if given is None or not isinstance(given.value, float):
        return model, []
    amounts = model.declared.amounts
    free = model.changed(sigma=None, weights=amounts, noise_model=model.noise_model or "iid")
    try:
        checks.check_flat(free.declared, 0)
        posterior = hyperposterior(free.solver, "hb")
        sigma = posterior.draw(400, np.random.default_rng(0))["sigma"]
    except ValueError:  # there are too few rows to learn the noise from, or they have none
        return model, []
    if np.quantile(sigma, 0.01) < given.value:
        return model, []
    rows = noise.sample_rows(len(model.y))
    mean, var = noise.fitted(free.problem, free.solver, posterior.mode, rows)
    squares, known = (model.y[rows] - mean) ** 2 + var, given.value**2 / amounts
    # The maximiser of the likelihood, were the curve known to that accuracy.
    added = squares.mean() * np.geomspace(1e-6, 1, 120)[:, None]
    total = known[rows] + added
    jitter = float(added[(np.log(total) + squares / total).sum(axis=1).argmin(), 0])
    # Its size is still learned, as is that of the whole noise.
    weights = 1 / (known + jitter)
    wider = free if np.ptp(amounts) == 0 else free.changed(weights=weights / weights.mean())
    note = f"y scatters beyond the given sigma, so jitter of sd {jitter**0.5:.2g} is added to it"
    return wider, [note]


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
    case = support.Case(
        model.predictor,
        changed(model.likelihood, noise_model="ar1", rho=0.5),
        model.plan.solver,
        None,
    )
    if not insist and support.reason_against(case):
        return model
    rho = _correlation(model, _less_others(model, theta, slice(None)), insist)
    return model.changed(noise_model="ar1", cells=None, rho=rho) if rho else model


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
        variance, chance = noise.noise_trend(plain.problem, plain.solver, theta)
        if chance > VARIES:  # AR(1) would win by mimicking noise that grows as x thins out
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
