"""Gaussian process regression: y_i ~ N(polynomial(x_i) + f(x_i), sigma^2), f ~ prior.

See structures/statespace.py.
"""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from ..inputs import whole
from ..priors.process import IntegratedBM, MarkovPrior
from ..structures.base import Query, Structure
from ..structures.statespace import StateSpace
from .points import PointModel


@dataclass(frozen=True, eq=False, repr=False)
class GPRegression(PointModel):
    """Noisy values y of a curve at any x. `poly_degree` is that of its flat part; -1 is none."""

    prior: Any = IntegratedBM()
    _: KW_ONLY
    poly_degree: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.prior, MarkovPrior):
            raise TypeError(
                f"prior must be a process prior such as priors.IntegratedBM(), not {self.prior!r}"
            )
        degree = self.prior.poly_degree if self.poly_degree is None else self.poly_degree
        self._set(poly_degree=whole("poly_degree", degree, -1, 5))
        self._clean()
        self._require(self.poly_degree + 1)
        if not self.prior.stationary and degree < self.prior.poly_degree and self.interval[0] < 0:
            raise ValueError(
                f"with poly_degree={degree} the prior starts at x = 0, but x goes down to {self.interval[0]:g}"
            )

    @property
    def offset(self) -> float:
        return super().offset if self.poly_degree >= 0 else 0.0

    @cached_property
    def structure(self) -> Structure:
        hypers = (*self.prior.hypers(self.scales), self.noise)
        return StateSpace(
            *self.pooled, self.offset, self.prior, self.poly_degree, hypers, self.grid
        )

    def query(self, at: Any, deriv: int, part: Any = None) -> Query:
        query = super().query(at, deriv, part)
        if deriv > self.prior.derivatives:
            smoother = f"IntegratedBM(times={deriv})" if deriv <= 2 else "SquaredExponential()"
            raise ValueError(
                f"paths of {self.prior.title} have no derivative of order {deriv}; use priors.{smoother}"
            )
        return query

    def describe(self) -> list[str]:
        flat = f" + a flat polynomial of degree {self.poly_degree}" * (self.poly_degree >= 0)
        return [*super().describe(), f"prior: {self.prior.title}{flat}"]
