"""Intervals that hold the integrals of f against a family of test functions, all at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from . import plots
from .band import largest_deviation
from .base import SLACK, Set, field_of


@dataclass(frozen=True, eq=False, repr=False)
class FunctionalSet(Set):
    """All f whose integral against each psi_k lies between `lower[k]` and `upper[k]`."""

    sd: Array
    lower: Array
    upper: Array
    weights: Array  # a column for each psi_k, which turns values of f into its integral

    def values(self, f: Any) -> Array:
        """The integrals for f: a callable, or its values on the grid."""
        return self.field.evaluate(f) @ self.weights

    def _within(self, integrals: Array) -> Array:
        rounding = (SLACK - 1) * (np.abs(self.center) + self.upper - self.lower)
        return (np.abs(integrals - self.center) <= self.upper - self.center + rounding).all(axis=-1)

    def holds(self, draws: Array, index: Array | None) -> Array:
        return self._within(draws @ self.weights)

    def contains(self, f: Any) -> bool:
        """Whether the set holds f: a callable, the integrals themselves, or values on the grid."""
        given = np.shape(f) == self.center.shape
        return bool(self._within(np.asarray(f) if given else self.values(f)))

    def _summary(self) -> str:
        return f"simultaneous intervals for {len(self.center)} integrals"

    def plot(self, ax: Any = None, *, draws: int = 0, truth: Any = None) -> Any:
        """Each interval; if asked, also posterior draws and a true f's integrals."""
        ax = plots.axes(ax, ("test function k", "integral of psi_k * f"), repr(self))
        k = np.arange(len(self.center))
        if draws:
            paths = self.field.law.draws(draws, np.random.default_rng(0)) @ self.weights
            ax.plot(k, paths.T, ".", color=plots.GREY, alpha=0.2, ms=3)
        half = self.upper - self.center
        ax.errorbar(k, self.center, half, fmt="o", color=plots.BLUE, label="posterior mean")
        if truth is not None:
            ax.plot(k, self.values(truth), "x", color=plots.RED, label="truth", zorder=3)
        ax.xaxis.get_major_locator().set_params(integer=True)
        plots.legend(ax)
        return ax


def functional_set(
    post: Any,
    psis: Iterable[Any],
    level: float = 0.95,
    *,
    studentize: bool = True,
    var_name: str | None = None,
    x: Any = None,
    at: Any = None,
) -> FunctionalSet:
    """Intervals about the integrals of psi * f, that jointly hold `level` of the posterior.

    Each of `psis` is a callable, or its values on the grid. Half-widths are one multiple of each
    integral's sd. Without `studentize` they are equal: a ball in the sup norm over the family.
    """
    if callable(psis):
        raise TypeError("psis must be a list of functions; for one, use functional_interval")
    field = field_of(post, level, var_name=var_name, x=x, at=at)
    if field.t is None:
        raise ValueError('the integrals are of a curve; use var_name="f"')
    field.limit("an integral")
    columns = [field.evaluate(psi, f"psis[{k}]") * field.cells for k, psi in enumerate(psis)]
    if not columns:
        raise ValueError("psis is empty")
    weights = np.column_stack(columns)
    center, sd = field.mean @ weights, field.law.simulate(lambda f: f @ weights, 20_000).std(axis=0)
    unit = sd if studentize else np.ones(len(sd))
    deviation = largest_deviation(center, unit)
    half = unit * field.law.quantile_of(lambda f: deviation(f @ weights), level)
    return FunctionalSet(field, level, center, sd, center - half, center + half, weights)
