"""Bands that aim to cover the true curve. docs/bands.md gives the rule and its measured coverage."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from .._common import Array, Theta
from ..data.inputs import check_level
from ..data.pooling import Pooled, pool
from ..gaussian.laws import Gaussians
from ..gaussian.mixture import Mixture, Weights
from ..gaussian.quadrature import fair_picks
from ..priors import Adaptive, IntegratedBM, Local, Matern
from ..sets.band import Band, band_multiplier, credible_band, largest_deviation
from ..sets.base import field_of, view_of
from ..solvers.grouped_residuals import excess_variance
from ..solvers.local import CONFIGURATION
from ..terms.contrast import Contrast, Query
from . import ensemble_band

ROUGHER = 4.0  # the second fit's scale, as a multiple of the first's
THRESHOLD = 0.27  # the pull, in the rougher fit's sds, that noise alone often reaches
GAIN = 3.0
WINDOW = 0.25  # in degrees of freedom
PLUG_IN = 1.2  # for a fit that ignores its hyperparameters' uncertainty
ONE_GROUP = 1.15  # widens one group's band; set by `benchmarks/bands.py grouped`
NODES, PATHS = 32, 64


@lru_cache(maxsize=2)
def _normals(size: int) -> Array:
    return np.random.default_rng(0).standard_normal((size, NODES * PATHS)).T


def _thinned(fit: Any) -> Theta:
    """NODES sets of hyperparameters that stand for the whole posterior."""
    picks = fair_picks(fit.nodes.weights.weight, NODES)
    return {h.name: fit.nodes.values(h)[picks] for h in fit.hypers}


def _multiplier(laws: Gaussians, level: float) -> float:
    law, nodes = (
        Mixture(lambda _: laws, Weights.equal(NODES), 0),
        np.repeat(np.arange(NODES), PATHS),
    )
    paths = laws.deviations(nodes, _normals(laws.noise_size)).T.reshape(-1, NODES, PATHS)
    paths += laws.mean.T[:, :, None]
    statistic = largest_deviation(law.mean, law.sd)
    return band_multiplier(statistic(paths.reshape(len(law.mean), -1).T), level)


def _curves_along(fit: Any, contrast: Contrast | None) -> list[Any]:
    """The terms with a prior along a curve's column, apart from those of groups."""
    along = fit.model.columns_of(contrast)
    return [t for t in fit.model.predictor.shaped if t.along == along and not t.pooled]


def _leverage_grid(fit: Any, contrast: Contrast | None) -> tuple[Array, float]:
    """Points spaced evenly in cumulative leverage, and the degrees of freedom between neighbours."""
    problem, terms = fit.model.problem, _curves_along(fit, contrast)
    if ensemble := fit.model.ensemble:
        return ensemble_band.leverage_grid(ensemble)
    if problem.predictor.additive:
        x, weight = terms[0].quadrature
    else:
        zeros = np.zeros((len(problem.y), 0))
        rows = (
            problem.pooled
            if problem.pools
            else pool(Pooled(problem.x, problem.y, problem.amounts, zeros))
        )
        x, weight = rows.x, rows.weight
    most = 500 if problem.route == "sum" else 8192  # there, each costs as much as a row
    some = np.unique(np.linspace(0, len(x) - 1, min(len(x), most)).astype(int))
    along = None if problem.predictor.simple else problem.predictor.curve(terms[0].along)
    leverage = weight * np.interp(
        x, x[some], fit.solver.curve(fit.typical, Query(x[some], 0, along)).var[0]
    )
    dof = fit.term_dof(terms) / terms[0].levels + problem.predictor.intercept
    leverage *= dof / leverage.sum()
    u = leverage.cumsum() - leverage / 2
    even, step = np.linspace(
        u[0], u[-1], 256 * int(np.clip(np.ceil(u[-1] / 64), 1, 16)), retstep=True
    )
    return np.interp(even, u, x), float(step)


def _widening(pull: Array, step: float) -> Array:
    reach = min(len(pull) - 1, int(12 * WINDOW / step))
    window = np.exp(-np.abs(np.arange(-reach, reach + 1)) * step / WINDOW)
    excess, total = (
        np.convolve(values, window)[reach : reach + len(pull)]
        for values in ((pull - THRESHOLD).clip(0) ** 2, np.ones(len(pull)))
    )
    return np.sqrt(1 + GAIN**2 * excess / total)


def has_confidence_band(fit: Any, contrast: Contrast | None = None) -> bool:
    """Whether a curve is of a kind whose coverage has been measured."""
    model, learned = fit.model, {h.name for h in fit.hypers if h.free}
    if getattr(model, "family", "") != "gaussian" or fit.method not in ("hb", "eb"):
        return False

    def measured(term: Any) -> bool:
        prior, among_others = (
            getattr(term, "prior", None),
            len(model.predictor.terms) > 2 or term.factor,
        )
        cubic = type(prior) is IntegratedBM and prior.times == 1 and among_others
        trend = isinstance(prior, Matern) and prior.nu == 1.5 and model.seasons
        usual = (
            cubic
            or trend
            or (isinstance(prior, Adaptive | Local) and not isinstance(prior.alpha, float))
        )
        return bool(usual) and term.prefix + "scale" in learned

    own = [term for term in _curves_along(fit, contrast) if not getattr(term, "periodic", False)]
    return all(map(measured, own)) and any(map(measured, model.predictor.shaped))


def _groups_widening(fit: Any, query: Query, sd: Array, one_group: bool) -> Any:
    """The factor on `sd` for groups that fan out more than the model has them."""
    if fit.model.plan.solver != "grouped":
        return 1.0
    excess = excess_variance(fit.solver, fit.typical, query)
    return np.sqrt(1 + excess / (sd**2 + 1e-300)) * (ONE_GROUP if one_group else 1)


def confidence_band(fit: Any, level: float = 0.95, at: Any = None, deriv: int = 0) -> Band:
    """A band that aims to hold the whole true curve, or its derivative, with frequency `level`.

    It is the simultaneous credible band, with each edge pushed out where a rougher fit pulls that
    way. Its promise covers the range of the data, for the kinds of truth in docs/bands.md.
    """
    view = view_of(fit, "confidence_band")
    if not has_confidence_band(view.fit, view.contrast):
        raise ValueError(
            "coverage has been measured only for curves under the default priors and normal noise, "
            "with their scale learned; use credible_band for this fit"
        )
    if not _curves_along(view.fit, view.contrast):  # a slope or a level has no smoothing bias
        return credible_band(view, level, at, deriv)
    if view.fit.model.query(at, 0, view.contrast).contrast != view.contrast:
        raise ValueError("a confidence band is for one curve, so at= must hold only its column")
    field = field_of(view, check_level(level), at=at, deriv=deriv)
    fit = view.fit.for_derivative(deriv, view.contrast)
    grid, step = _leverage_grid(fit, view.contrast)
    query, name = Query(grid, deriv, view.contrast), "simultaneous confidence band"
    assert field.t is not None
    if CONFIGURATION in getattr(fit, "theta", ()):
        lower, upper = ensemble_band.edges(fit, field, query, step, level)
        return Band(field, level, field.mean, lower, upper, name)
    laws = fit.solver.curve(_thinned(fit), query)
    law = Mixture(lambda _: laws, Weights.equal(NODES), 0)
    count = getattr(fit.solver, "points_to_draw", len(grid))
    if count < len(grid):  # separate stretches are taken to be independent
        stretch = fit.solver.curve(_thinned(fit), query._replace(at=grid[-count:]))
        q = _multiplier(stretch, level ** (count / len(grid)))
    else:
        q = _multiplier(laws, level)
    q *= PLUG_IN if fit.method == "eb" else 1.0

    named, pieces = fit.model.predictor.named, (view.contrast or fit.model.whole).weights
    seen = [named[p.term] for p, _ in pieces if named[p.term].pooled and isinstance(p.level, int)]
    rougher = [
        t
        for t in _curves_along(fit, view.contrast) + seen
        if t.along and not getattr(t, "periodic", False)
    ]
    raised = {t.prefix + "scale": ROUGHER * fit.typical[t.prefix + "scale"] for t in rougher}
    rough = fit.solver.curve(fit.typical | raised, query)
    robust = _groups_widening(fit, query, law.sd, any(t.along for t in seen))
    pull = (rough.mean[0] - law.mean) / np.sqrt(rough.var[0] + 1e-300)
    down, up = (np.interp(field.t, grid, robust * _widening(sign * pull, step)) for sign in (-1, 1))
    mean, half = field.mean, q * field.law.sd
    lower, upper = mean - half * down, mean + half * up
    if fit.diagnostics.get("slow_noise") and not deriv:  # it may as well be part of the curve
        load = float(np.mean(fit.model.plan.correlation.load))
        whole = fit.law(Query(field.t, 0, view.contrast, load))
        half = whole.sd * special.ndtri(1 - (1 - level) / (2 * fit.model.count))  # it is rough
        lower, upper = np.minimum(lower, whole.mean - half), np.maximum(upper, whole.mean + half)
    return Band(field, level, mean, lower, upper, name)
