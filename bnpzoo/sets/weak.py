"""Sets in weak norms, centred on the observations. Their coverage tends to their level exactly."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._common import Array
from ..bases import Wavelets
from ..data.inputs import numbers, positive
from .ball import Ball
from .band import Band
from .base import SLACK, Intersection, Set, field_of
from .field import Field

DELTA = 0.6


def _power(s: float, i: Array) -> Array:
    return np.exp(np.minimum(-2 * s * np.log(i), 600))


def _logarithmic(delta: float, i: Array) -> Array:
    return 1 / (i * np.log(np.maximum(i, 2)) ** (2 * delta))


def _observed(
    post: Any, level: float, var_name: str | None, center: Any
) -> tuple[Field, Array, Array]:
    """The field of coefficients, the observations, and kappa."""
    field = field_of(post, level, series=True, var_name=var_name)
    if field.meaning == "unknown":  # to ask for this set is to say that they are coefficients
        field = replace(field, t=None, index=np.arange(1.0, field.size + 1), meaning="coefficients")
    if field.index is None:
        raise ValueError("this set is for coefficients, as WhiteNoise and InverseProblem have")
    if center is None and field.obs is None:
        raise ValueError("these draws carry no observations; pass them as center=")
    obs = numbers("center", field.obs if center is None else center)
    if len(obs) != field.size:
        raise ValueError(f"center has {len(obs)} values, but the draws have {field.size}")
    return field, obs, np.ones(field.size) if field.kappa is None else field.kappa


def _weak(field: Field, obs: Array, kappa: Array, level: float, weight: Any) -> Ball:
    assert field.index is not None
    gain = np.pad(kappa, (0, len(field.index) - field.size), mode="edge")
    radius = field.law.scaled(gain).radius(field.padded(obs), weight(field.index), level)
    return Ball(field, level, obs, radius, weight, kappa, "weak-norm set")


def weak_set(
    post: Any,
    level: float = 0.95,
    s: float | None = None,
    *,
    delta: float | None = None,
    var_name: str | None = None,
    center: Any = None,
) -> Ball:
    """All f with ||kappa f - observations|| <= radius, in a norm that discounts high terms.

    Term i has weight i^(-2 s), with s = 1 by default; or, given `delta`, 1 / (i log(i)^(2 delta)).
    Either must exceed 1/2. For draws from another model, `center` gives the observations.
    """
    if s is not None and delta is not None:
        raise ValueError("give s or delta, not both")
    s = 1.0 if s is None else s
    name, value, form = ("s", s, _power) if delta is None else ("delta", delta, _logarithmic)
    if positive(name, value) <= 0.5:
        raise ValueError(f"{name} must exceed 1/2, or white noise has no finite norm")
    return _weak(*_observed(post, level, var_name, center), level, partial(form, value))


def _smoothness(field: Field, **given: float | None) -> tuple[float, float]:
    """The order and the radius of the smoothness bound that cuts a weak set."""
    known = {"scale": 1.0} | (field.hyper or {}) | {"precision": field.precision}
    known |= {name: value for name, value in given.items() if value is not None}
    if known.get("alpha") is None or known["precision"] is None:
        raise ValueError(
            "this set needs a Sobolev prior; for other draws, pass alpha= and precision="
        )
    alpha, scale, precision = (
        positive(name, known[name]) for name in ("alpha", "scale", "precision")
    )
    log_n = max(2.0, np.log(precision * scale**2))
    return alpha - min(4 / log_n, alpha / 2), scale * np.sqrt(log_n)


@dataclass(frozen=True, eq=False, repr=False)
class AdaptiveSet(Intersection):
    """A weak set cut by a Sobolev ball about the posterior mean."""

    parts: tuple[Ball, Ball]

    @property
    def radius(self) -> float:
        """In the weak norm."""
        return self.parts[0].radius

    @cached_property
    def credibility(self) -> float:
        """Its posterior mass, which the cut leaves a little below `level`."""
        return self.mass()

    @cached_property
    def diameter(self) -> float:
        """The l2 diameter that the two ellipsoids allow: exact if their centres agree, else a bound."""
        weak, smooth = self.parts
        assert weak.gain is not None
        i = np.unique(np.r_[1 : self.field.size + 1, np.geomspace(1, 1e30, 5000).round()])
        gain = weak.gain[np.minimum(i, len(weak.gain)).astype(int) - 1]
        a, b = gain**2 * weak.weight(i) / weak.radius**2, smooth.weight(i) / smooth.radius**2
        # The largest sum of squares under two such limits is a linear programme; this is its dual.
        from scipy.optimize import minimize_scalar

        def bound(u: float) -> float:
            return float(-np.log(((a + np.exp(u) * b) / (1 + np.exp(u))).min()))

        start = min(np.arange(-30.0, 31), key=bound)
        return 2 * float(np.exp(minimize_scalar(bound, bounds=(start - 1, start + 1)).fun / 2))

    def _summary(self) -> str:
        return f"adaptive set of l2 diameter at most {self.diameter:.4g}"


def adaptive_set(
    post: Any,
    level: float = 0.95,
    *,
    var_name: str | None = None,
    center: Any = None,
    alpha: float | None = None,
    scale: float | None = None,
    precision: float | None = None,
) -> AdaptiveSet:
    """Ray's set: the log-weighted weak set, cut so that its l2 diameter adapts to the truth.

    The cut is ||f - mean|| <= scale sqrt(log n) in the Sobolev norm of order alpha - eps, where
    eps = min(4 / log n, alpha / 2) and n = precision scale^2. The keywords are for draws from
    another model; a fit supplies its own maximisers or posterior medians.
    """
    field, obs, kappa = _observed(post, level, var_name, center)
    order, bound = _smoothness(field, alpha=alpha, scale=scale, precision=precision)
    weak = _weak(field, obs, kappa, level, partial(_logarithmic, DELTA))
    return AdaptiveSet(
        field, level, obs, (weak, Ball(field, level, field.mean, bound, partial(_power, -order)))
    )


@dataclass(frozen=True, eq=False, repr=False)
class MultiscaleBand(Set):
    """All f with |kappa_i f_i - center_i| <= radius weights_i for every observed i."""

    radius: float
    weights: Array
    kappa: Array

    def holds(self, draws: Array, index: Array | None) -> Array:
        gaps = np.abs(self.kappa * draws[:, : self.field.size] - self.center)
        return (gaps <= self.radius * self.weights * SLACK).all(axis=1)

    def _summary(self) -> str:
        return f"multiscale band of radius {self.radius:.4g}"

    def band(self, at: Any = None) -> Band:
        """The sup-norm band that results from cutting this set by a Hoelder bound.

        The bound is |f_i - mean_i| <= scale sqrt(log n) i^(-1/2 - alpha + eps), as in `adaptive_set`.
        """
        field, expansion = self.field, self.field.expansion
        if expansion is None or not isinstance(expansion.basis, Wavelets):
            raise ValueError("only a wavelet basis turns a multiscale set into a band")
        (order, bound), cells = _smoothness(field), expansion.resolution
        cut = bound * np.arange(1.0, cells + 1) ** (-0.5 - order)
        mean = np.pad(field.mean, (0, cells - field.size))
        low, high = mean - cut, mean + cut
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = np.sort(
                (self.center + np.outer([-1, 1], self.radius * self.weights)) / self.kappa, 0
            )
        low[: field.size], high[: field.size] = ends.clip(low[: field.size], high[: field.size])
        start, stop = expansion.interval
        x = np.linspace(start, stop, 400) if at is None else field.axis.encode("at", at)
        sizes = abs(expansion.basis.sparse((x - start) / (stop - start), cells))
        finer = (cut[cells // 2 :] @ sizes[cells // 2 :]).max() / (2**order - 1)
        center, middle = expansion.curves(np.array([mean, (low + high) / 2]), x)
        half = (high - low) / 2 @ sizes + finer
        curve = replace(field, t=x, index=None, size=len(x))
        return Band(curve, self.level, center, middle - half, middle + half, "multiscale band")


def multiscale_band(
    post: Any, level: float = 0.95, *, var_name: str | None = None, center: Any = None
) -> MultiscaleBand:
    """Castillo and Nickl's set: a bound on every coefficient's distance from its observation.

    At dyadic level l the bound is radius sqrt(l + 1) log(l + e).
    """
    field, obs, kappa = _observed(post, level, var_name, center)
    assert field.index is not None
    levels = np.floor(np.log2(np.maximum(np.arange(field.size), 1)))
    weights = np.sqrt(levels + 1) * np.log(levels + np.exp(1))
    radius = field.law.scaled(field.padded(kappa)).box_radius(obs, weights, level)
    return MultiscaleBand(field, level, obs, radius, weights, kappa)
