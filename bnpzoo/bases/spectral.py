"""Sinusoids, with variances from a prior's spectrum: l_j = cell_j S(omega_j)."""

from dataclasses import dataclass

import numpy as np

from .._common import Array
from ..priors.base import fixed_or
from ..priors.process import Periodic, ProcessPrior
from .block import Block
from .sinusoids import sinusoids

STATIONARY_REACH = 0.25
BROWNIAN_REACH = 0.1


@dataclass(frozen=True, eq=False)
class Spectral(Block):
    """Feature j is cos(rate_j t + phase_j). They are valid up to `reach` beyond [0, 1]."""

    omega: Array
    cell: Array
    rate: Array
    phase: Array
    reach: float

    def features(self, t: Array, deriv: int) -> Array:
        return sinusoids(t, np.array(self.rate), np.array(self.phase), deriv)

    @classmethod
    def of(
        cls, prior: ProcessPrior, span: float, cycles: int, constant: bool, lean: bool = False
    ) -> "Spectral":
        """`cycles` is the top frequency in the span, or a periodic prior's top harmonic.

        `constant` keeps a periodic prior's constant term, which a flat one would make redundant.
        A `lean` basis has half the functions for a stationary prior, and reaches no further than x.
        """
        if isinstance(prior, Periodic):
            omega = np.arange(1.0 - constant, cycles + 1)
            omega, cell, phase = _paired(omega, np.where(omega > 0, 2.0, 1.0))
            return cls(omega, cell, 2 * np.pi * span / prior.period * omega, phase, np.inf)
        if prior.stationary:
            longest = max(10.0, fixed_or(getattr(prior, "length", None), 0.0) / span)
            rule = (4.0, 1.0, 0.125 / longest) if lean else (2.2, 6.0, 0.3 / longest)
            omega, cell, phase = _paired(*_frequencies(2 * np.pi * cycles, *rule))
            return cls(omega, cell, omega, phase, 0.0 if lean else STATIONARY_REACH)
        # Up to its flat polynomial, integrated Brownian motion on any interval is exactly a
        # cosine series, or for an odd number of integrations a sine series.
        width = 1 + 2 * BROWNIAN_REACH
        omega = np.pi / width * np.arange(1, round(2 * width * cycles) + 1)
        phase = omega * BROWNIAN_REACH - np.pi / 2 * (prior.poly_degree % 2)
        return cls(omega, np.full(len(omega), 2 / width), omega, phase, BROWNIAN_REACH)


@dataclass(frozen=True, eq=False)
class Resized(Spectral):
    """A season's harmonics times a `size`, which is straight between the points t and level beyond."""

    t: Array
    size: Array

    def features(self, t: Array, deriv: int) -> Array:
        return np.interp(t, self.t, self.size)[:, None] * super().features(t, deriv)


def _paired(omega: Array, cell: Array) -> tuple[Array, Array, Array]:
    """A cosine for each frequency, then a sine for each but 0."""
    sine = omega > 0
    phase = np.repeat([0, -np.pi / 2], [len(omega), sine.sum()])
    return np.r_[omega, omega[sine]], np.r_[cell, cell[sine]], phase


def _frequencies(top: float, step: float, ease: float, first: float) -> tuple[Array, Array]:
    """A trapezoid rule for the spectral integral.

    For long lengths, nodes start `first * step` apart. They grow e-fold in `ease` nodes, and settle
    at an even `step`, for short ones.
    """
    u = np.arange(np.ceil(top / step - ease * np.log(first)) + 1) / ease
    far = (u - 30).clip(0)  # where the map is linear, and sinh would overflow
    inner, slope = first * np.sinh(u - far), first * np.cosh(u - far)
    cell = step * slope / np.hypot(1, inner) / np.pi
    return step * ease * (np.arcsinh(inner) + far), cell * np.where(u > 0, 1, 0.5)
