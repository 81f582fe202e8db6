"""The seasons that `smooth` is told of, and those that it finds."""

import datetime
from typing import Any

import numpy as np

from ..data.columns import Column
from ..data.pooling import Pooled, pool
from ..hyperpriors import LogNormal
from ..models.regression import Regression
from ..models.shorthand import GPRegression
from ..planning import seasons
from ..planning.findings import features
from ..priors import IntegratedBM, Local, Matern, Periodic, Seasonal
from ..solvers.design import Design
from ..terms import Smooth
from ..terms.season import season_length

MOST_ARMS = 4
DAYS = 1, 7, 365.25  # the periods that dates are likeliest to have


def with_trend(x: Column, period: Any, unit: str | None, trend: Any, drift: bool) -> dict:
    """A trend and each season. By default the trend's slope slowly fades, which forecasts best."""
    lengths = [season_length(x, own, unit) for own in (period if np.ndim(period) else [period])]
    if len(set(lengths)) < max(len(lengths), 1):
        raise ValueError(f"period must be one length, or a list of different ones, not {period}")
    step = seasons.lattice_step(x.tally[0][np.isfinite(x.tally[0])])
    if unseen := [own for own in lengths if step and abs((step / own + 0.5) % 1 - 0.5) < 1e-9]:
        raise ValueError(f"period={unseen[0]:g} has every x at the same point of its cycle")
    if trend is None:
        span = float(np.nanmax(x.values) - np.nanmin(x.values)) or 1.0
        trend = Matern(1.5, LogNormal(np.log(3 * span), 1.2)) if drift else IntegratedBM()
    kind = Seasonal if drift and Smooth(x, trend).in_sums else Periodic
    names = ["season"] if len(lengths) == 1 else [f"season{k + 1}" for k in range(len(lengths))]
    return {"trend": trend} | dict(zip(names, map(kind, lengths)))


def too_many_arms(model: Regression) -> bool:
    """For one filter to carry all their seasons."""
    arms = model.predictor.arms
    return arms is not None and len(arms.levels or ()) > MOST_ARMS


def unasked(model: Regression) -> list[float]:
    """The periods of any unmistakable seasons. Covariates and arms' levels are first taken off."""
    along, problem = model.predictor.along[0], model.declared
    if not seasons.lattice_step(along.tally[0]) or too_many_arms(model):
        return []
    y = problem.y - problem.level
    if not model.predictor.simple:
        X = Design(list(model.predictor), model.whole).flat_rows(model.predictor.rows)
        y = y - X @ np.linalg.lstsq(X, y)[0]
    rows = pool(Pooled(problem.x, y, problem.amounts, np.empty((len(y), 0))))
    usual = [1.0]  # numbers may count years
    if along.axis.unit:
        usual = [along.axis.duration("period", datetime.timedelta(own)) for own in DAYS]
    found = seasons.find(rows.x, rows.y, np.array(usual))
    return [] if found and not along.axis.unit and _too_sharp(model, found) else found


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


def note(periods: list[float], time_unit: str | None) -> str:
    found = " and every ".join(f"{period:.6g}" for period in periods)
    found += f" (in {time_unit}s)" if time_unit else ""
    return f"y repeats every {found}, which the model takes in; prior=priors.Local() would not"
