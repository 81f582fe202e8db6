"""Intervals for linear functionals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Array
from ..data.inputs import numbers
from ..gaussian.mixture import Mixture
from ..gaussian.tail import tail_nodes
from . import plots
from .base import field_of, is_fit
from .field import Field, Sample


@dataclass(frozen=True, eq=False, repr=False)
class Interval:
    """An equal-tailed interval for the integral of psi * f. `center` is its posterior mean."""

    level: float
    center: float
    sd: float
    lower: float
    upper: float
    efficient_sd: float | None  # the least that theory allows, where the model knows it
    warnings: tuple[str, ...]
    _law: Mixture | Sample
    _field: Field
    _weights: Array
    _constant: float

    def value(self, f: Any) -> float:
        """The functional at f: a callable, or an array of values or coefficients."""
        values = self._field.evaluate(f)[: len(self._weights)]
        return float(values @ self._weights[: len(values)] + self._constant)

    def contains(self, f: Any) -> bool:
        """Whether the interval holds a number, or the functional's value at f."""
        return bool(self.lower <= (self.value(f) if callable(f) or np.ndim(f) else f) <= self.upper)

    def __repr__(self) -> str:
        efficient = f", efficient sd {self.efficient_sd:.3g}" if self.efficient_sd else ""
        text = (
            f"{100 * self.level:g}% interval [{self.lower:.5g}, {self.upper:.5g}], sd {self.sd:.3g}"
        )
        return "\n  warning: ".join([text + efficient, *self.warnings])

    def plot(self, ax: Any = None) -> Any:
        """The functional's posterior, with the interval shaded."""
        ax = plots.axes(ax, ("integral of psi * f", "posterior density"), repr(self))
        draws = self._law.draws(20_000, np.random.default_rng(0))[:, 0]
        ax.hist(draws, 60, density=True, histtype="step", color=plots.BLUE)
        ax.axvspan(self.lower, self.upper, color=plots.BLUE, alpha=0.15, lw=0)
        return ax


def _on_coefficients(field: Field, psi: Any) -> tuple[Array, float]:
    """psi's own coefficients, and the functional's value at the offset."""
    assert field.expansion
    (start, stop), values = field.expansion.interval, None if callable(psi) else numbers("psi", psi)

    def given(x: Array) -> Array:
        if values is None:
            return field.call(psi, x, "psi")
        return np.interp(x, np.linspace(start, stop, len(values)), values)

    offset, span = field.expansion.offset, stop - start
    total = span * given(start + span * (np.arange(4096) + 0.5) / 4096).mean()
    return span * field.expansion.project(given, offset=0.0), offset * total


def _pooled(field: Field, weights: Array) -> tuple[Array, Array]:
    """Weights for each of the field's coordinates, and how many coefficients each stands for."""
    index, count = tail_nodes(field.size)
    single = field.size + int((count == 1).sum())
    weights = np.pad(weights, (0, max(0, single - len(weights))))  # wavelets on a short grid
    nodes, beyond = np.log(index[count != 1]), weights[single:] ** 2
    # Share each squared weight between the two nodes either side of it.
    position = np.interp(
        np.log(np.arange(single + 1, len(weights) + 1)), nodes, np.arange(len(nodes))
    )
    left = position.astype(int)
    share = np.bincount(left, beyond * (1 + left - position), len(nodes))
    share[1:] += np.bincount(left, beyond * (position - left), len(nodes))[:-1]
    return np.r_[weights[:single], np.sqrt(share)], np.r_[np.ones(field.size), count]


def functional_interval(
    post: Any,
    psi: Any,
    level: float = 0.95,
    *,
    var_name: str | None = None,
    x: Any = None,
    at: Any = None,
) -> Interval:
    """An interval for the integral of psi * f over the model's grid, or over the points `at`.

    `psi` is a callable, or its values on that grid. `var_name` and `x` are as in `credible_ball`.
    """
    field = field_of(post, level, series=at is None, var_name=var_name, x=x, at=at)
    field.limit("an integral")
    constant = 0.0
    if field.expansion:
        weights, constant = _on_coefficients(field, psi)
        assert field.index is not None  # draws of coef may come without their tail
        own, count = (values[: len(field.index)] for values in _pooled(field, weights))
    else:
        cells = 1 if field.t is None else field.cells
        own = weights = field.evaluate(psi, "psi")[: field.size] * cells
        count = np.ones(len(own))
    if isinstance(field.law, Mixture) and field.law.closed:
        law: Mixture | Sample = field.law.projected(own, constant)
    else:
        rng = np.random.default_rng(0)

        def statistic(f: Array) -> Array:  # a pooled coordinate is a length, so give it a direction
            direction = np.where(count == 1, 1, rng.standard_normal(f.shape) / np.sqrt(count))
            return (f * direction) @ own

        law = Sample(constant + field.law.simulate(statistic, 40_000)[:, None])
    lower, upper = law.quantile(np.array([1 - level, 1 + level]) / 2)[:, 0].tolist()
    whole = at is None and is_fit(post) and hasattr(post, "model")  # theory is for the whole domain
    efficient = post.model.efficient_sd(post, psi) if whole else None
    center, sd = float(law.mean[0]), float(law.sd[0])
    return Interval(
        level, center, sd, lower, upper, efficient, field.warnings, law, field, weights, constant
    )
