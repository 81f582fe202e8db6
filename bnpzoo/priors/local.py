"""The default prior for one curve."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from .._common import Tensor, Theta
from ..gaussian import metropolis
from ..gaussian.patches import ORDER
from ..hyperpriors import Gamma, HalfNormal, Hyper, LogNormal
from .process import Blend, Scales


@dataclass(frozen=True)
class Local(Blend):
    """A curve whose roughness varies along x: a line, a baseline in a warp of x, and patches.

    The baseline is a sum of Matern processes of smoothness k + 1/2 for k = 0 to 3, with one `length`,
    and in shares that make `alpha` its smoothness. It varies by about `scale` over the data, and no
    more in a gap. A patch makes a jump, a corner or a rough stretch. All of these are learned.
    Terms with k < `floor` are left out, which gives the paths that many derivatives.
    """

    floor: int = 0
    alpha: ClassVar = None
    length: ClassVar = None
    scale: ClassVar = None

    @property
    def stan_kind(self) -> int:
        return 10 + self.floor

    @property
    def order(self) -> int:
        return ORDER

    @property
    def poly_degree(self) -> int:
        return 1

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        """`length` is a share of the warped range of x."""
        least = 1e-3 * data.noise / math.sqrt(data.n)
        length = LogNormal(-metropolis.LOG_RATE_MEAN, metropolis.LOG_RATE_SD)
        scale = HalfNormal(metropolis.SCALE_SD * data.size)
        return (
            Hyper("alpha", Gamma(metropolis.ALPHA_SHAPE, metropolis.ALPHA_RATE), 0.1, 7.0),
            Hyper("length", length, data.spacing / data.span / 4, 100.0),
            Hyper("scale", scale, least, 1e9 * max(data.size, data.noise), amplitude=True),
        )

    def dynamics(self, xp: Any, span: float, theta: Theta) -> tuple[list[Tensor], Tensor]:
        k, rate = np.arange(self.floor, ORDER), 1 / theta["length"]
        alpha, each = xp.minimum(theta["alpha"], 15.0)[..., None], rate[..., None]
        odds = xp.exp(2 * k * xp.log(50 + 10 * each) - 2 * (k + 0.5 - alpha) ** 2)
        variance = special.comb(2 * k, k) * (2 * each) ** (-2.0 * k - 1)
        # The share of each term's variance that shows within the range of x.
        seen = (1 + np.maximum(4 * k - 2, 1) * each ** -np.minimum(k + 1.0, 2)) ** -1
        unit = theta["scale"] ** 2 * (odds * variance * seen).sum(axis=-1) ** -1
        return [0.0] * self.floor + [unit * odds[..., j] for j in range(len(k))], rate
