"""Gaussian process priors for regression."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._common import Tensor, Theta
from ..hyperpriors import Hyper, LogNormal, Spec, chosen
from ..inputs import whole
from .base import Prior


class Scales(NamedTuple):
    """What default hyperpriors may know of the data."""

    span: float  # of x
    spacing: float  # the typical gap between distinct x
    count: int
    size: float  # sd of y
    noise: float  # sigma if it is known, else `size`


@dataclass(frozen=True)
class ProcessPrior(Prior):
    stationary: ClassVar[bool] = True

    @property
    def poly_degree(self) -> int:
        """The degree of the flat polynomial that goes with this prior by default."""
        return 0

    @property
    def derivatives(self) -> float:
        """How many derivatives its paths have."""
        return np.inf

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        raise NotImplementedError


@dataclass(frozen=True)
class MarkovPrior(ProcessPrior):
    """The first of a chain of damped integrators, in time t = x / span:

    ds_j = (s_(j+1) - rate s_j) dt + sqrt(drive_j) dW_j,    j = 0 .. order - 1.
    """

    stan_kind: ClassVar[int]  # see stan/functions/markov.stan

    @property
    def order(self) -> int:
        raise NotImplementedError

    @property
    def derivatives(self) -> float:
        return self.order - 1

    def dynamics(self, xp: Any, span: float, theta: Theta) -> tuple[list[Tensor], Tensor]:
        """`drive` and `rate`, computed with NumPy or PyTensor as `xp`."""
        raise NotImplementedError


@dataclass(frozen=True)
class IntegratedBM(MarkovPrior):
    """`scale` times Brownian motion integrated `times` times, plus a flat polynomial.

    The posterior mean is the smoothing spline with penalty (sigma / scale)^2 on the square of
    derivative `times + 1`, so `times=1` gives the cubic spline.
    """

    times: int = 1
    scale: Spec = None
    stationary = False
    stan_kind = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "times", whole("times", self.times, 0, 2))

    @property
    def order(self) -> int:
        return self.times + 1

    @property
    def poly_degree(self) -> int:
        return self.times

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        k, power = self.times, self.times + 0.5
        default = LogNormal(np.log(data.size * 10**k / data.span**power) + 0.5, 2 + 0.75 * k)
        low = 1e-3 * data.noise / math.sqrt(data.count) / data.span**power
        high = 1e7 * max(data.size, data.noise) / data.spacing**power
        return (Hyper("scale", chosen(self.scale, default), low, high, amplitude=True),)

    def dynamics(self, xp: Any, span: float, theta: Theta) -> tuple[list[Tensor], Tensor]:
        return [0.0] * self.times + [theta["scale"] ** 2 * span ** (2 * self.times + 1)], 0.0


@dataclass(frozen=True)
class BrownianMotion(IntegratedBM):
    """`scale` times Brownian motion, plus a flat constant. With poly_degree=-1 it is 0 at x = 0."""

    times: int = field(default=0, init=False, repr=False)

    @property
    def title(self) -> str:
        return "BrownianMotion"
