"""The features that make a prior of known shape exact at the data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._common import Array
from ..priors.process import ProcessPrior
from .block import Block, polynomial

MAX_REMAINDER = 4000


def spread_out(x: Array, count: int) -> Array:
    """`count` rows of x, each the farthest from those before it."""
    if count >= len(x):
        return x
    picks, gap = [0], np.full(len(x), np.inf)
    while len(picks) < count:
        gap = np.minimum(gap, ((x - x[picks[-1]]) ** 2).sum(axis=1))
        picks.append(int(gap.argmax()))
    return x[picks]


@dataclass(frozen=True, eq=False)
class Representers(Block):
    """For a prior known up to scale: the part of f that `seen @ f(knots)` reveals, and the rest.

    This is exact when those are all that the data measure. Every coefficient has variance scale^2.
    """

    prior: ProcessPrior
    span: float
    knots: Array
    seen: Array | None = None

    def features(self, t: Array, deriv: int) -> Array:
        return self._cov(t, self.knots, deriv, 0) @ self._whitener

    @property
    def _degree(self) -> int:
        return -1 if self.prior.stationary else self.prior.poly_degree

    @cached_property
    def _anchors(self) -> Array:
        """Subtracting f's interpolating polynomial at these makes the kernel a covariance."""
        steps = np.linspace(0, 1, self._degree + 1)
        corners = [(a, b) for k, a in enumerate(steps) for b in steps[: len(steps) - k]]
        return steps if self.knots.ndim == 1 else np.array(corners)

    @cached_property
    def _lagrange(self) -> Array:
        return np.linalg.inv(polynomial(self._anchors, self._degree))

    def _raw(self, s: Array, t: Array, a: int, b: int) -> Array:
        lag = s[:, None] - t if s.ndim == 1 else np.hypot(s[:, :1] - t[:, 0], s[:, 1:] - t[:, 1])
        return (-1) ** b * self.prior.kernel(lag, self.span, a + b)

    def _cov(self, s: Array, t: Array, a: int, b: int) -> Array:
        pins = self._anchors
        left, right = (polynomial(u, self._degree, k) @ self._lagrange for u, k in ((s, a), (t, b)))
        to_anchor = self._raw(s, pins, a, 0) - left @ self._raw(pins, pins, 0, 0)
        return self._raw(s, t, a, b) - left @ self._raw(pins, t, 0, b) - to_anchor @ right.T

    @cached_property
    def _whitener(self) -> Array:
        seen = np.eye(len(self.knots)) if self.seen is None else self.seen / np.abs(self.seen).max()
        cov = self._cov(self.knots, self.knots, 0, 0)
        values, axes = np.linalg.eigh(cov if self.seen is None else seen @ cov @ seen.T)
        kept = values > 1e-14 * values[-1]
        # The symmetric root does not depend on the signs or order that LAPACK gives the axes.
        return seen.T @ (axes[:, kept] / np.sqrt(values[kept]) @ axes[:, kept].T)

    def remainder(self, t: Array, deriv: int, whole: bool) -> Array:
        """The prior variance at scale 1 that the features leave out; if `whole`, the covariance."""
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
