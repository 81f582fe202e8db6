"""The confidence band under `priors.Local`. docs/bands.md gives the rule."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from .._common import Array
from ..gaussian.mixture import Mixture
from ..sets.band import band_multiplier
from ..sets.field import Field
from ..solvers.local import Ensemble
from ..terms.contrast import Query

RARE = 3  # states, whose say at any one x is limited to that of the next
CHORD = 0.3  # its half-length, in degrees of freedom
FULL_BEND = 1.3  # in sds off that chord, at which widening is complete
OUTSIDE = 0.9  # what it then adds
MARGIN = 0.5  # in ranges of y
PATHS = 960


@lru_cache(maxsize=3)
def _normals(size: int) -> Array:
    return np.random.default_rng(0).standard_normal((size, PATHS))


def leverage_grid(ensemble: Ensemble) -> tuple[Array, float]:
    """Points spaced evenly in cumulative leverage, and the degrees of freedom between neighbours."""
    total = ensemble.freedom[-1]
    step = CHORD / np.ceil(CHORD * 100 / total)
    even, step = np.linspace(0, total, min(int(total / step) + 1, 8192), retstep=True)
    return np.interp(even, ensemble.freedom, ensemble.cells), float(step)


def side_sds(law: Mixture) -> tuple[Array, Array]:
    """Below the mean and above it, the sd of a normal with the same fourth moment on that side.

    The second table discounts the RARE most extreme nodes at each point. Nodes have equal weights.
    """
    (mean, var), unit = law.node_moments(), law.sd + 1e-300
    gap, var = (mean - law.mean) / unit, var / unit / unit + 1e-24
    sd, square = np.sqrt(var), gap**2
    whole = square**2 + 6 * square * var + 3 * var**2
    density = np.exp(-square / var / 2) / np.sqrt(2 * np.pi)
    above = whole * special.ndtr(gap / sd) + gap * sd * (square + 5 * var) * density
    moments = np.array([whole - above, above]).clip(0)
    most = np.partition(moments, -RARE - 1, axis=1)[:, [-RARE - 1]]
    full, usual = (unit * (v.mean(axis=1) / 1.5) ** 0.25 for v in (moments, moments.clip(max=most)))
    return full, usual


def _multiplier(law: Mixture, sides: Array, level: float) -> float:
    laws = law.whole
    nodes = np.arange(PATHS) * len(laws.mean) // PATHS
    normals = _normals(2 ** int(np.ceil(np.log2(laws.noise_size))))  # a size that fits can share
    paths = laws.deviations(nodes, normals[: laws.noise_size].T)
    paths += (laws.mean - law.mean)[nodes]
    return band_multiplier(np.maximum(paths / -sides[0], paths / sides[1]).max(axis=1), level)


def _outside_of_bends(x: Array, mean: Array, sd: Array, reach: int) -> Array:
    """Factors for below and above. A smoother rounds off a corner, so it errs towards the inside."""
    left, right = (np.clip(np.arange(len(x)) + shift, 0, len(x) - 1) for shift in (-reach, reach))
    share = (x - x[left]) / (x[right] - x[left] + 1e-300)
    bend = (mean - mean[left] - share * (mean[right] - mean[left])) / sd
    grown = (np.array([-bend, bend]) / FULL_BEND).clip(0, 1)
    return 1 + OUTSIDE * grown**2 * (3 - 2 * grown)


def _near_the_data(model: Any, field: Field, lower: Array, upper: Array) -> tuple[Array, Array]:
    """A patch is a normal stand-in for a jump, and in a gap its tails reach further than any jump."""
    if not model.problem.noise.free or model.count < 8:  # the range of y says little
        return lower, upper
    low, high, (start, stop) = model.y.min(), model.y.max(), model.interval
    margin = np.where((start <= field.t) & (field.t <= stop), MARGIN * (high - low), np.inf)
    return (
        np.maximum(lower, np.minimum(low - margin, field.mean - field.law.sd)),
        np.minimum(upper, np.maximum(high + margin, field.mean + field.law.sd)),
    )


def edges(fit: Any, field: Field, query: Query, step: float, level: float) -> tuple[Array, Array]:
    """At the field's points. `query` is for the leverage grid, whose points are `step` apart."""
    law, own = fit.law(query), field.law
    assert isinstance(own, Mixture) and field.t is not None
    sides = side_sds(law)[0]
    factors = _outside_of_bends(query.at, law.mean, law.sd + 1e-300, max(1, round(CHORD / step)))
    factors *= _multiplier(law, sides, level) * fit.model.ensemble.allowance
    below, above = (
        np.interp(field.t, query.at, k) * sd for k, sd in zip(factors, side_sds(own)[1])
    )
    lower, upper = field.mean - below, field.mean + above
    if query.deriv or not fit.model.has_response(query.contrast):
        return lower, upper
    return _near_the_data(fit.model, field, lower, upper)
