"""`smooth`: the applied front door. It chooses a model for the data, and fits it."""

import datetime
from typing import Any

import numpy as np

from ._common import changed
from .data.columns import Column, Reader, names_in, sides_of
from .data.pooling import Pooled, pool
from .engines.exact import Hyperposterior, hyperposterior
from .hyperpriors import LogNormal
from .models.regression import Regression
from .models.shorthand import GPRegression, GroupedRegression, group_curves
from .models.with_terms import smooths_of
from .planning import checks, noise, seasons, support
from .planning.findings import UNSURE, features
from .planning.sums import is_slow, with_likeliest_noise
from .posterior.fits import Fit
from .posterior.fitting import fit
from .priors import Adaptive, IntegratedBM, Local, Matern, Periodic, Seasonal, TensorSpline
from .solvers.design import Design
from .terms import Linear, Smooth
from .terms.season import season_length

DAYS = 1, 7, 365.25  # the periods that dates are likeliest to have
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
    if family != "gaussian" or len(model.predictor.along) > 1:
        return fit(model, **options)
    periods = _unasked_periods(model) if period is None and prior is None and group is None else []
    if periods and not _too_sharp(model, periods):
        given["time_unit"] = model.predictor.along[0].axis.unit
        seasonal = first_model(*terms, periods, prior, drift=not latent, **given)
        result = _fit_with_noise(seasonal, True, latent, options)
        result.diagnostics["notes"].append(_season_note(periods, given["time_unit"]))
        return result
    return _fit_with_noise(model, prior is None, latent, options)


def _fit_with_noise(model: Regression, jitter: bool, latent: bool, options: dict) -> Fit:
    """`priors.Local` learns the noise itself. For other priors it is chosen first."""
    told = vars(model.likelihood)["noise_model"]
    model, notes = _with_jitter(model) if jitter else (model, [])
    decide = told is None and model.declared.noise is not None and model.declared.noise.free
    bayes = options.get("method", "hb") in support.BAYES and not latent
    if support.samples(model.predictor, model.likelihood) or not decide:
        result = fit(model, **options)
    elif bayes and _may_correlate(model):
        result = _with_likeliest_noise(model, options)
    else:
        result = _with_variance(model, options)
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
    drift: bool = True,
    **given: Any,
) -> Regression:
    """What `smooth` declares before it has fitted anything. Only normal noise is looked at again."""
    grouped, normal = group is not None or by is not None, given["family"] == "gaussian"
    if period is not None:
        along = Reader(given.get("data"), given["time_unit"]).read("x", x, "numbers")
        prior = _with_seasons(
            along, period, given["time_unit"], prior, drift and normal and group is None
        )
    elif prior is None:
        lone = Local() if normal else Adaptive()
        prior = TensorSpline() if len(sides_of(x)) > 1 else IntegratedBM() if grouped else lone
    return _declare(x, y, prior, group, by, _columns(covariates), given)


def _with_seasons(x: Column, period: Any, unit: str | None, trend: Any, drift: bool) -> dict:
    """A trend and each season. By default the trend's slope slowly fades, which forecasts best."""
    lengths = [season_length(x, own, unit) for own in (period if np.ndim(period) else [period])]
    if len(set(lengths)) < max(len(lengths), 1):
        raise ValueError(f"period must be one length, or a list of different ones, not {period}")
    step = seasons.lattice_step(x.tally[0][np.isfinite(x.tally[0])])
    for length in (own for own in lengths if step and abs((step / own + 0.5) % 1 - 0.5) < 1e-9):
        raise ValueError(f"period={length:g} has every x at the same point of its cycle")
    if trend is None:
        span = float(np.nanmax(x.values) - np.nanmin(x.values)) or 1.0
        trend = Matern(1.5, LogNormal(np.log(3 * span), 1.2)) if drift else IntegratedBM()
    kind = Seasonal if drift and Smooth(x, trend).in_sums else Periodic
    names = ["season"] if len(lengths) == 1 else [f"season{k + 1}" for k in range(len(lengths))]
    return {"trend": trend} | dict(zip(names, map(kind, lengths)))


def _unasked_periods(model: Regression) -> list[float]:
    """From y less a straight fit to any covariates, and less each arm's level."""
    along, problem, arms = model.predictor.along[0], model.declared, model.predictor.arms
    if not seasons.lattice_step(along.tally[0]) or (arms and len(arms.levels or ()) > 8):
        return []
    y = problem.y - problem.level
    if not model.predictor.simple:
        X = Design(list(model.predictor), model.whole).flat_rows(model.predictor.rows)
        y = y - X @ np.linalg.lstsq(X, y)[0]
    rows = pool(Pooled(problem.x, y, problem.amounts, np.empty((len(y), 0))))
    usual = [1.0]  # numbers may count years
    if along.axis.unit:
        usual = [along.axis.duration("period", datetime.timedelta(own)) for own in DAYS]
    return seasons.find(rows.x, rows.y, np.array(usual))


def _too_sharp(model: Regression, periods: list[float]) -> bool:
    """Whether the trend has a jump or the like, which `Local` would find as it followed the cycles."""
    x = model.predictor.along[0].tally[0]
    if not model.predictor.simple or not 24 * np.ptp(x) / len(x) < periods[0] or len(x) > 20_000:
        return False
    turns = np.outer(model.points, 2 * np.pi * np.arange(1, 9)[:, None] / periods)
    X = np.hstack([np.cos(turns), np.sin(turns), np.vander((model.points - x[0]) / np.ptp(x), 4)])
    rest = model.y - X @ np.linalg.lstsq(X, model.y)[0]
    trend = GPRegression(model.points, rest, Local(), weights=model.weights)
    return bool(trend.ensemble and features(trend.ensemble, trend.axis))


def _season_note(periods: list[float], time_unit: str | None) -> str:
    found = " and every ".join(f"{period:.6g}" for period in periods)
    found += f" (in {time_unit}s)" if time_unit else ""
    return f"y repeats every {found}, which the model takes in; prior=priors.Local() would not"


def _may_correlate(model: Regression) -> bool:
    """Whether correlated noise is worth trying. Where another solver is quicker, it must show a sign."""
    problem, arms = model.declared, model.predictor.arms
    if not support.summable(model.predictor):
        return False
    few = not arms or 4 * len(arms.levels or ()) <= support.MAX_STATE
    return problem.route == "sum" or (few and noise.suspect(problem))


def _with_likeliest_noise(model: Regression, options: dict) -> Fit:
    planned = with_likeliest_noise(model.declared)
    own = vars(planned.problem.likelihood)
    model = model.changed(noise_model=own["noise_model"], variance=own["variance"])
    if planned.plan.correlation or model.declared.route == "sum":
        model._set(_planned=planned, plan=planned.plan)
    result = fit(model, **options)
    if is_slow(planned):
        result.diagnostics["slow_noise"] = True
        result.diagnostics["notes"].append(f"{UNSURE}; the confidence band allows for both")
    return result


def _with_variance(model: Regression, options: dict) -> Fit:
    """Fit, and then test the residuals for noise that varies."""
    posterior = Hyperposterior(model.solver, model.hypers(), "hb")
    variance, chance = noise.noise_trend(model.problem, model.solver, posterior.mode)
    if chance > VARIES:
        model = model.changed(noise_model="heteroscedastic", variance=variance)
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
