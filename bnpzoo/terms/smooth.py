"""eta += f(x), where f is a flat polynomial plus a Gaussian process."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._common import Array, Formula, Tensor, Theta, changed
from ..bases.block import monomials, polynomial
from ..bases.cubic import CubicSplines, TensorSplines
from ..bases.eigenfunctions import Eigenfunctions
from ..bases.representers import Representers, spread_out
from ..bases.spectral import Spectral
from ..data.columns import Reader
from ..data.inputs import whole
from ..hyperpriors import Hyper
from ..priors import (
    Differential,
    IntegratedBM,
    Local,
    Periodic,
    SquaredExponential,
    TensorSpline,
    ThinPlate,
)
from ..priors.base import HYPERS
from ..priors.process import MarkovPrior, ProcessPrior, Scales
from .base import Context, Sizes, Term

MAX_CYCLES = 256
MAX_KNOTS = 1000
LEAST_VARIANCE = 1e-260  # keeps one that would underflow positive


@dataclass(frozen=True, eq=False, repr=False)
class Smooth(Term):
    """A curve in the column x or, given a pair of columns, a surface. `by` gives each level its own.

    By default `prior` is `Local()` for a model's only curve in normal noise, `Adaptive()` for it in
    another family, the cubic spline `IntegratedBM()` for one among others, and `TensorSpline()` for
    a surface. `poly_degree` is the degree of its flat polynomial; -1 leaves the model no intercept.
    """

    x: Any
    prior: Any = None
    by: Any = None
    _: KW_ONLY
    poly_degree: int | None = None
    # What its component does with the model's level: is "centred", "holds" it, or "ignores" it.
    level: str = field(default="centred", init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.prior, ProcessPrior | None):
            kind = "one" if isinstance(self.prior, Mapping) else "a"
            raise TypeError(
                f"prior must be {kind} process prior such as priors.Matern(), not {self.prior!r}"
            )
        if self.poly_degree is not None:
            vars(self).update(poly_degree=whole("poly_degree", self.poly_degree, -1, 5))

    def bind(self, reader: Reader) -> Self:
        bound = super().bind(reader)
        dims = len(bound.along)
        if self.prior is not None and self.prior.dims != dims:
            need = "two columns" if dims == 1 else "one column of values"
            raise ValueError(f"{self.prior.title} needs x to have {need}")
        if dims > 1 and any(side.axis.unit for side in bound.along):
            raise ValueError("a surface takes numbers, not dates; count them from a start")
        return changed(bound, prior=self.prior or (TensorSpline() if dims > 1 else None))

    @property
    def periodic(self) -> bool:
        return isinstance(self.prior, Periodic)

    @property
    def role(self) -> str:  # type: ignore[override]
        return "season" if self.periodic else "smooth"

    @cached_property
    def span(self) -> Any:
        """A thin plate measures distance alike in every direction."""
        return float(np.max(super().span)) if self.rotates else super().span

    @property
    def markov(self) -> MarkovPrior | None:
        return self.prior if isinstance(self.prior, MarkovPrior) else None

    @property
    def in_sums(self) -> bool:
        return isinstance(self.prior, MarkovPrior | Periodic | Differential) and not isinstance(
            self.prior, Local
        )

    @property
    def rotates(self) -> bool:
        return isinstance(self.prior, ThinPlate) or isinstance(self.block, Representers)

    @property
    def hyper_names(self) -> tuple[str, ...]:
        return ("scale",) if self.held else tuple(n for n in HYPERS if hasattr(self.prior, n))

    @property
    def held(self) -> bool:
        """Whether it is on eigenfunctions, which hold all of its prior but the scale."""
        return isinstance(self.block, Eigenfunctions)

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        return super().hypers(data) if self.held and self.markov else self.prior.hypers(data)

    def flat(self, t: Array, deriv: int) -> Array:
        if isinstance(self.prior, TensorSpline):
            return np.column_stack([t, t[:, 0] * t[:, 1]])
        if t.ndim == 1:
            powers = monomials(t, np.arange(1, (self.poly_degree or 0) + 1), deriv)
            others = self.prior.flat(t, self.span, deriv)
            return np.hstack([powers, others]) if others.size else powers
        return polynomial(t, self.poly_degree or 0)[:, 1:]

    def variance(self, xp: Any, theta: Theta) -> Tensor:
        if self.held:
            return theta["scale"] ** 2 * self.block.cell
        if self.rotates:
            return super().variance(xp, theta)
        spectrum = self.prior.spectrum(xp, self.block.omega, self.span, theta)
        return self.block.cell * spectrum + LEAST_VARIANCE

    def stan(self) -> dict[str, Any]:
        if self.held:
            return super().stan() | {"cell": self.block.cell}
        if self.rotates:
            return super().stan()
        kind = {"kind": self.prior.stan_kind, "d": getattr(self.prior, "order", 1)}
        return kind | {"omega": self.block.omega, "cell": self.block.cell}

    def formula(self) -> Formula | None:
        if not hasattr(self.block, "omega"):
            return None
        return self.prior.formula(self.block.omega, self.block.cell, self.span)

    def _cubic(self, context: Context) -> bool:
        return context.additive and type(self.prior) is IntegratedBM and self.prior.times == 1

    def sizes(self, context: Context) -> Sizes:
        """In knots for a thin plate, features for a tensor, intervals for cubics, and else cycles."""
        if self.rotates:
            count = len(self._distinct)
            return Sizes(count, count) if count <= MAX_KNOTS else Sizes(250, MAX_KNOTS)
        if len(self.along) > 1:
            return Sizes(144, 36**2)
        if isinstance(self.prior, Local | Differential):
            return Sizes(12, 96)
        if self._cubic(context):
            enough = max(16, 4 * len(self._distinct))
            # With very many rows, spare knots cost far less than a second pass over them.
            first = min(max(round(8 * context.rows**0.2), min(context.rows // 5000, 200)), enough)
            return Sizes(first, min(enough, 2 * MAX_CYCLES))
        length, need = getattr(self.prior, "length", None), 0.0
        if isinstance(length, float) and isinstance(self.prior, Periodic | SquaredExponential):
            need = 7.5 / length + 4 if self.periodic else 7.5 / length * self.span / (2 * np.pi)
        if need > MAX_CYCLES:
            raise ValueError(
                f"length={length:g} needs a basis of more than {MAX_CYCLES} cycles; "
                "priors.Matern() has no limit"
            )
        return Sizes(int(np.ceil(need)) or (8 if self.periodic else 12), MAX_CYCLES)

    @cached_property
    def _distinct(self) -> Array:
        return self.along[0].tally[0] if len(self.along) == 1 else np.unique(self.x_values, axis=0)

    def plan(self, size: int, context: Context) -> Any:
        if self.rotates:
            return Representers(self.prior, self.span, self.time(spread_out(self._distinct, size)))
        if len(self.along) > 1:
            sides = zip(self.along, self.origin, self.span)
            times = ((side.tally[0] - origin) / span for side, origin, span in sides)
            return TensorSplines(*(CubicSplines.of(t, round(size**0.5) - 3) for t in times))
        if self._cubic(context):
            return CubicSplines.of(self.time(self._distinct), size)
        if isinstance(self.prior, Differential):
            return self._eigenfunctions.leading(2 * size)
        return Spectral.of(self.prior, self.span, size, not context.intercept)

    @cached_property
    def _eigenfunctions(self) -> Eigenfunctions:
        return Eigenfunctions.solving(self.prior, self.span)

    def check_derivative(self, deriv: int) -> None:
        if deriv > self.prior.derivatives:
            smoother = f"IntegratedBM(times={deriv})" if deriv <= 2 else "SquaredExponential()"
            raise ValueError(
                f"paths of {self.prior.title} have no derivative of order {deriv}; "
                f"use priors.{smoother}"
            )

    def describe(self) -> str:
        return self.prior.title + (f", by {self.by.name}" if self.by else "")
