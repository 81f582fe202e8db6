"""Priors that make a function's coefficients independent: f_i ~ N(0, l_i), i = 1, 2, ..."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._common import Array, Tensor, Theta
from ..hyperpriors import Gamma, Hyper, LogNormal, Spec, chosen
from .base import Prior, fixed_or


class SeriesScales(NamedTuple):
    """What default hyperpriors may know of the data, in the units of f."""

    count: int
    size: float  # of the largest coefficient
    noise: float  # sd of the best-measured coefficient
    precision: float


@dataclass(frozen=True)
class SeriesPrior(Prior):
    stan_kind: ClassVar[int]  # see stan/functions/series.stan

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

    def hypers(self, data: SeriesScales) -> tuple[Hyper, ...]:
        top = max(2.0, np.log(data.precision * fixed_or(self.scale, data.size) ** 2))
        alpha = Hyper("alpha", chosen(self.alpha, Gamma(2, 1)), 0.05, top)
        return alpha, _scale(self.scale, data)

    def log_variance(self, xp: Any, i: Array, theta: Theta) -> Tensor:
        return 2 * xp.log(theta["scale"]) - (1 + 2 * theta["alpha"]) * np.log(i)

    def smoothness(self, theta: Theta) -> Any:
        return theta["alpha"]
