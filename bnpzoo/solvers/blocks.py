"""Priors as finite expansions: f(t) = sum_j coef_j feature_j(t), with independent coef_j ~ N(0, l_j)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array, Tensor, Theta
from ..bases.sinusoids import sinusoids
from ..priors.base import fixed_or
from ..priors.process import Periodic, ProcessPrior
from .base import monomials

FLOOR = 1e-260  # keeps a variance that would underflow positive
PLAIN = 8  # the kind of block whose variances are all scale^2; see stan/functions/spectrum.stan
MAX_REMAINDER = 4000


@dataclass(eq=False)
class Block:
    """Given features, whose coefficients share one variance."""

    features: Callable[[Array, int], Array]  # of t and the order of derivative
    size: int
    name: str = ""
    reach: float = np.inf  # how far beyond [0, 1] the features are valid

    def own(self, theta: Theta) -> Theta:
        prefix = self.name and f"{self.name}_"
        return {key.removeprefix(prefix): theta[key] for key in self.names(prefix)}

    def names(self, prefix: str) -> list[str]:
        return [f"{prefix}scale"]

    def variance(self, xp: Any, theta: Theta) -> Tensor:
        return self.own(theta)["scale"] ** 2 * np.ones(self.size)

    def remainder(self, t: Array, deriv: int, whole: bool) -> Array | None:
        """The prior variance at scale 1 that the features leave out; if `whole`, the covariance."""
        return None

    def stan(self) -> dict[str, Any]:
        return {"kind": PLAIN, "d": 1, "omega": np.zeros(self.size), "cell": np.ones(self.size)}


class Spectral(Block):
    """Sinusoids, with variances from the prior's spectrum: l_j = cell_j S(omega_j)."""

    def __init__(
        self, name: str, prior: ProcessPrior, span: float, cycles: int, constant: bool
    ) -> None:
        """`cycles` is the top frequency in the span, or a periodic prior's top harmonic.

        `constant` keeps a periodic prior's constant term, which a flat one would make redundant.
        """
        self.prior, self.span = prior, span
        rate: Array
        if isinstance(prior, Periodic):
            omega = np.arange(1.0 - constant, cycles + 1)
            self.omega, self.cell, phase = _paired(omega, np.where(omega > 0, 2.0, 1.0))
            rate, reach = 2 * np.pi * span / prior.period * self.omega, np.inf
        elif prior.stationary:
            longest = max(10.0, fixed_or(getattr(prior, "length", None), 0.0) / span)
            self.omega, self.cell, phase = _paired(*_frequencies(2 * np.pi * cycles, longest))
            rate, reach = self.omega, 0.25
        else:
            # Up to its flat polynomial, integrated Brownian motion on any interval is exactly a
            # cosine series, or for an odd number of integrations a sine series.
            reach = 0.1
            width = 1 + 2 * reach
            rate = self.omega = np.pi / width * np.arange(1, round(2 * width * cycles) + 1)
            self.cell, phase = (
                np.full(len(rate), 2 / width),
                rate * reach - np.pi / 2 * (prior.poly_degree % 2),
            )

        def features(t: Array, deriv: int) -> Array:
            return sinusoids(t, rate, phase, deriv)

        super().__init__(features, len(rate), name, reach)

    def names(self, prefix: str) -> list[str]:
        return [prefix + key for key in ("alpha", "length", "scale") if hasattr(self.prior, key)]

    def variance(self, xp: Any, theta: Theta) -> Tensor:
        return self.cell * self.prior.spectrum(xp, self.omega, self.span, self.own(theta)) + FLOOR

    def stan(self) -> dict[str, Any]:
        order = getattr(self.prior, "order", 1)
        return {"kind": self.prior.stan_kind, "d": order, "omega": self.omega, "cell": self.cell}


def _paired(omega: Array, cell: Array) -> tuple[Array, Array, Array]:
    """A cosine for each frequency, then a sine for each but 0."""
    sine = omega > 0
    phase = np.repeat([0, -np.pi / 2], [len(omega), sine.sum()])
    return np.r_[omega, omega[sine]], np.r_[cell, cell[sine]], phase


def _frequencies(top: float, longest: float) -> tuple[Array, Array]:
    """A trapezoid rule for the spectral integral, at lags up to 1.5 and any length up to `longest`.

    Nodes are dense near 0, for long lengths, and widen smoothly to an even step, for short ones.
    """
    step, ease, first = 2.2, 6.0, 0.3 / longest
    u = np.arange(np.ceil(top / step - ease * np.log(first)) + 1) / ease
    far = (u - 30).clip(0)  # where the map is linear, and sinh would overflow
    inner, slope = first * np.sinh(u - far), first * np.cosh(u - far)
    cell = step * slope / np.hypot(1, inner) / np.pi
    return step * ease * (np.arcsinh(inner) + far), cell * np.where(u > 0, 1, 0.5)


def polynomial(t: Array, degree: int, deriv: int = 0) -> Array:
    """The monomials up to `degree`, on the line or the plane."""
    if t.ndim == 1:
        return monomials(t, np.arange(degree + 1), deriv)
    powers = [(a, total - a) for total in range(degree + 1) for a in range(total + 1)]
    return np.array([t[:, 0] ** a * t[:, 1] ** b for a, b in powers]).reshape(-1, len(t)).T


class Representers(Block):
    """For a prior known up to scale: the part of f that `seen @ f(knots)` reveals, and the rest.

    This is exact when those are all that the data measure.
    """

    def __init__(
        self, prior: ProcessPrior, span: float, knots: Array, seen: Array | None = None
    ) -> None:
        self.prior, self.span, self.knots, self.seen = prior, span, knots, seen
        # Subtracting f's interpolating polynomial at some anchors makes the kernel a covariance.
        self.degree = -1 if prior.stationary else prior.poly_degree
        steps = np.linspace(0, 1, self.degree + 1)
        corners = [(a, b) for k, a in enumerate(steps) for b in steps[: len(steps) - k]]
        self.anchors = steps if knots.ndim == 1 else np.array(corners)
        self.lagrange = np.linalg.inv(polynomial(self.anchors, self.degree))
        size = len(knots if seen is None else seen)
        super().__init__(lambda t, deriv: self._cov(t, knots, deriv, 0) @ self._whitener, size)

    def _raw(self, s: Array, t: Array, a: int, b: int) -> Array:
        lag = s[:, None] - t if s.ndim == 1 else np.hypot(s[:, :1] - t[:, 0], s[:, 1:] - t[:, 1])
        return (-1) ** b * self.prior.kernel(lag, self.span, a + b)

    def _cov(self, s: Array, t: Array, a: int, b: int) -> Array:
        pins = self.anchors
        left, right = (polynomial(u, self.degree, k) @ self.lagrange for u, k in ((s, a), (t, b)))
        to_anchor = self._raw(s, pins, a, 0) - left @ self._raw(pins, pins, 0, 0)
        return self._raw(s, t, a, b) - left @ self._raw(pins, t, 0, b) - to_anchor @ right.T

    @cached_property
    def _whitener(self) -> Array:
        seen = np.eye(len(self.knots)) if self.seen is None else self.seen
        cov = self._cov(self.knots, self.knots, 0, 0)
        values, axes = np.linalg.eigh(cov if self.seen is None else seen @ cov @ seen.T)
        kept = values > 1e-14 * values[-1]
        # The symmetric root does not depend on the signs or order that LAPACK gives the axes.
        return seen.T @ (axes[:, kept] / np.sqrt(values[kept]) @ axes[:, kept].T)

    def remainder(self, t: Array, deriv: int, whole: bool) -> Array:
        known = self.features(t, deriv)
        if whole and len(t) > MAX_REMAINDER:
            raise ValueError(
                f"this model draws curves at up to {MAX_REMAINDER:,} points, not {len(t):,}"
            )
        if whole:
            return self._cov(t, t, deriv, deriv) - known @ known.T
        parts = np.array_split(t, len(t) // 100 + 1)
        prior = np.concatenate([np.diag(self._cov(part, part, deriv, deriv)) for part in parts])
        return (prior - (known**2).sum(axis=1)).clip(0)
