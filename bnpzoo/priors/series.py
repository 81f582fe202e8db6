"""Priors that make a function's coefficients independent: f_i ~ N(0, l_i), i = 1, 2, ..."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._common import Array, Tensor, Theta
from ..data.inputs import positive
from ..hyperpriors import Gamma, Geometric, Hyper, LogNormal, Spec, check_terms, chosen, terms_hyper
from .base import Prior, fixed_or


class SeriesScales(NamedTuple):
    """What default hyperpriors may know of the data, in the units of f."""

    n: int
    size: float  # of the largest coefficient
    noise: float  # sd of the best-measured coefficient
    precision: float


@dataclass(frozen=True)
class SeriesPrior(Prior):
    stan_kind: ClassVar[int]  # see stan/functions/series.stan
    formula: ClassVar[str]  # the function of plain programs that gives the root of l_i

    def hypers(self, data: SeriesScales) -> tuple[Hyper, ...]:
        raise NotImplementedError

    def log_variance(self, xp: Any, i: Array, theta: Theta) -> Tensor:
        """log l_i, computed with NumPy or PyTensor as `xp`."""
        raise NotImplementedError

    def smoothness(self, theta: Theta) -> Any:
        """Draws have every derivative of lower order than this."""
        return np.inf


def _scale(spec: Spec, data: SeriesScales) -> Hyper:
    value = chosen(spec, LogNormal(np.log(data.size), 2.0))
    return Hyper("scale", value, 1e-3 * data.noise, 1e8 * data.size, amplitude=True)


@dataclass(frozen=True)
class Sobolev(SeriesPrior):
    """l_i = scale^2 i^(-1 - 2 alpha). Draws have any smoothness below `alpha`."""

    alpha: Spec = None
    scale: Spec = None
    stan_kind = 1
    formula = "sobolev_sd"

    def hypers(self, data: SeriesScales) -> tuple[Hyper, ...]:
        top = max(2.0, np.log(data.precision * fixed_or(self.scale, data.size) ** 2))
        alpha = Hyper("alpha", chosen(self.alpha, Gamma(2, 1)), 0.05, top)
        return alpha, _scale(self.scale, data)

    def log_variance(self, xp: Any, i: Array, theta: Theta) -> Tensor:
        return 2 * xp.log(theta["scale"]) - (1 + 2 * theta["alpha"]) * np.log(i)

    def smoothness(self, theta: Theta) -> Any:
        return theta["alpha"]


@dataclass(frozen=True)
class Analytic(SeriesPrior):
    """l_i = scale^2 exp(-a i^2). Draws are analytic."""

    a: Spec = None
    scale: Spec = None
    stan_kind = 2
    formula = "analytic_sd"

    def hypers(self, data: SeriesScales) -> tuple[Hyper, ...]:
        a = Hyper("a", chosen(self.a, LogNormal(-3.0, 2.5)), 0.01 / data.n**2, 20.0)
        return a, _scale(self.scale, data)

    def log_variance(self, xp: Any, i: Array, theta: Theta) -> Tensor:
        return 2 * xp.log(theta["scale"]) - theta["a"] * i**2


@dataclass(frozen=True)
class SquaredExponentialType(SeriesPrior):
    """l_i = scale^2 exp(-i / a) / a, the spectrum of a rescaled squared-exponential process."""

    a: Spec = None
    scale: Spec = None
    stan_kind = 3
    formula = "exponential_sd"

    def hypers(self, data: SeriesScales) -> tuple[Hyper, ...]:
        a = Hyper("a", chosen(self.a, LogNormal(1.5, 1.5)), 0.1, 10.0 * data.n)
        return a, _scale(self.scale, data)

    def log_variance(self, xp: Any, i: Array, theta: Theta) -> Tensor:
        return 2 * xp.log(theta["scale"]) - xp.log(theta["a"]) - i / theta["a"]


@dataclass(frozen=True)
class Sieve(SeriesPrior):
    """l_i = scale^2 up to i = `terms`, and 0 beyond. At most MAX_TERMS are considered."""

    terms: int | Geometric | None = None
    scale: Spec = None
    stan_kind = 4
    formula = "sieve_sd"
    MAX_TERMS = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "terms", check_terms(self.terms))

    def hypers(self, data: SeriesScales) -> tuple[Hyper, ...]:
        if isinstance(self.terms, int) and self.terms > data.n:
            raise ValueError(f"terms={self.terms} exceeds the {data.n} observed coefficients")
        choices = range(1, min(data.n, self.MAX_TERMS) + 1)
        return terms_hyper(self.terms, choices, 20.0), _scale(self.scale, data)

    def log_variance(self, xp: Any, i: Array, theta: Theta) -> Tensor:
        return xp.where(i <= theta.get("terms", np.inf), 2 * xp.log(theta["scale"]), -np.inf)


@dataclass(frozen=True)
class HeavyTailed(SeriesPrior):
    """f_i = scale exp(-(log i)^2) times Student's t. Its tails adapt with nothing to learn."""

    df: float = 3.0
    scale: Spec = 1.0
    stan_kind = 5
    formula = "heavy_tailed_sd"

    def __post_init__(self) -> None:
        super().__post_init__()
        if positive("df", self.df) < 2.5:
            raise ValueError(
                f"df must be at least 2.5, so that the tail has a variance, not {self.df}"
            )

    def hypers(self, data: SeriesScales) -> tuple[Hyper, ...]:
        return (_scale(self.scale, data),)

    def log_variance(self, xp: Any, i: Array, theta: Theta) -> Tensor:
        return 2 * xp.log(theta["scale"]) - 2 * np.log(i) ** 2
