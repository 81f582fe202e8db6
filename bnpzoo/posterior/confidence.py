"""Bands that aim to cover the true curve. docs/bands.md gives the rule and its measured coverage."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from .._common import Array, Theta
from ..data.inputs import check_level
from ..gaussian.mixture import Mixture, Weights
from ..gaussian.quadrature import fair_picks
from ..sets.band import Band, largest_deviation
from ..sets.base import field_of, view_of
from ..solvers.base import Query

ROUGHER = 4.0  # the second fit's scale, as a multiple of the first's
THRESHOLD = 0.27  # the pull, in the rougher fit's sds, that noise alone often reaches
GAIN = 3.0
WINDOW = 0.25  # in degrees of freedom
PLUG_IN = 1.2  # for a fit that ignores its hyperparameters' uncertainty
LANES, PATHS = 32, 64


@lru_cache(maxsize=2)
def _normals(size: int) -> Array:
    return np.random.default_rng(0).standard_normal((size, LANES * PATHS)).T


def _thinned(fit: Any) -> Theta:
    """LANES sets of hyperparameters that stand for the whole posterior."""
    picks = fair_picks(fit.nodes.weights.weight, LANES)
    return {h.name: fit.nodes.values(h)[picks] for h in fit.hypers}


def _leverage_grid(fit: Any) -> tuple[Array, float]:
    """Points spaced evenly in cumulative leverage, and the degrees of freedom between neighbours."""
    x, _, weight, *_ = fit.model.pooled
    some = np.unique(np.linspace(0, len(x) - 1, min(len(x), 8192)).astype(int))
    var = fit.structure.curve(fit.typical, Query(x[some])).var[0]
    leverage = weight * np.interp(x, x[some], var)
    leverage *= fit.model.curve_dof(fit) / leverage.sum()
    u = leverage.cumsum() - leverage / 2
    even, step = np.linspace(
        u[0], u[-1], 256 * int(np.clip(np.ceil(u[-1] / 64), 1, 16)), retstep=True
    )
    return np.interp(even, u, x), float(step)


def _multiplier(sizes: Array, level: float) -> float:
    """The quantile of the largest deviation; above 95%, grown at least as fast as a normal one."""
    own, usual = np.quantile(sizes, [level, 0.95])
    grown = usual * special.ndtri((1 + level) / 2) / special.ndtri(0.975)
    return float(max(own, grown) if level > 0.95 else own)


def _widening(pull: Array, step: float) -> Array:
    reach = min(len(pull) - 1, int(12 * WINDOW / step))
    window = np.exp(-np.abs(np.arange(-reach, reach + 1)) * step / WINDOW)
    excess, total = (
        np.convolve(values, window)[reach : reach + len(pull)]
        for values in ((pull - THRESHOLD).clip(0) ** 2, np.ones(len(pull)))
    )
    return np.sqrt(1 + GAIN**2 * excess / total)


def has_confidence_band(fit: Any) -> bool:
    learned = {h.name for h in fit.hypers if h.free}
    return fit.method in ("hb", "eb") and fit.model.roughness in learned


def confidence_band(fit: Any, level: float = 0.95, at: Any = None, deriv: int = 0) -> Band:
    """A band that aims to hold the whole true curve, or its derivative, with frequency `level`.

    It is the simultaneous credible band, with each edge pushed out where a rougher fit pulls that
    way. Its promise covers the range of the data, for the kinds of truth in docs/bands.md.
    """
    view = view_of(fit, "confidence_band")
    if not has_confidence_band(view.fit):
        raise ValueError(
            "coverage has been measured only for the models that smooth() chooses for normal noise, "
            "with their scale learned; use credible_band for this fit"
        )
    field = field_of(view, check_level(level), at=at, deriv=deriv)
    fit = view.fit.for_derivative(deriv, view.part)
    grid, step = _leverage_grid(fit)
    query = Query(grid, deriv, view.part)
    laws = fit.structure.curve(_thinned(fit), query)
    law = Mixture(lambda _: laws, Weights.equal(LANES), 0)
    lanes = np.repeat(np.arange(LANES), PATHS)
    paths = laws.deviations(lanes, _normals(laws.noise_size)).T.reshape(-1, LANES, PATHS)
    paths += laws.mean.T[:, :, None]
    q = _multiplier(largest_deviation(law.mean, law.sd)(paths.reshape(len(grid), -1).T), level)
    q *= PLUG_IN if fit.method == "eb" else 1.0

    raised = {name: ROUGHER * fit.typical[name] for name in fit.model.rougher(view.part)}
    rough = fit.structure.curve(fit.typical | raised, query)
    robust = fit.model.widening(fit, query, law.sd)
    pull = (rough.mean[0] - law.mean) / np.sqrt(rough.var[0] + 1e-300)
    assert field.t is not None
    down, up = (np.interp(field.t, grid, robust * _widening(sign * pull, step)) for sign in (-1, 1))
    mean, half = field.mean, q * field.law.sd
    return Band(
        field, level, mean, mean - half * down, mean + half * up, "simultaneous confidence band"
    )
