"""Priors on the wavelet coefficients of log f, for the Schrödinger model.

A coefficient of level l = 0 .. levels - 1, in d dimensions, is a standard variable times

    width_l = scale 2^(-l (alpha + d/2)) / max(l, 1)^2.

The constant has its own fixed width, so that the size of f says nothing about its roughness.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from .._common import Array, Tensor, Theta
from ..data.inputs import positive, whole
from ..hyperpriors import Gamma, Hyper, InverseGamma, Spec, chosen
from .base import Prior


@dataclass(frozen=True)
class WaveletPrior(Prior):
    alpha: Spec = None
    scale: Spec = None
    _: KW_ONLY
    levels: int | None = None  # None sets it from the noise level
    mean_width: float = 1.0
    bounded: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "mean_width", positive("mean_width", self.mean_width))
        if self.levels is not None:
            object.__setattr__(self, "levels", whole("levels", self.levels, 1))

    def hypers(self) -> tuple[Hyper, ...]:
        """The defaults lean rough and wide, as intervals for functionals need undersmoothing.

        They also keep a uniform prior's bounds from closing in on the coefficients, which a flat
        hyperprior rewards. They give both priors about the same variances.
        """
        alpha = Hyper("alpha", chosen(self.alpha, Gamma(4, 12)), 0.05, 6.0)
        scale = chosen(self.scale, InverseGamma(6, 18 if self.bounded else 10))
        return alpha, Hyper("scale", scale, 1e-3, 1e2, amplitude=True)

    def log_width(self, xp: Any, level: Array, dims: int, theta: Theta) -> Tensor:
        """At each `level`, where -1 is the constant's, with NumPy or PyTensor as `xp`."""
        decay = np.log(2) * level * (theta["alpha"] + dims / 2) + 2 * np.log(level.clip(1))
        return xp.where(level < 0, np.log(self.mean_width), xp.log(theta["scale"]) - decay)


@dataclass(frozen=True)
class UniformWavelet(WaveletPrior):
    """Nickl's prior: each coefficient of log f is uniform on +- its width."""

    _: KW_ONLY
    mean_width: float = 8.0
    bounded = True


@dataclass(frozen=True)
class GaussianWavelet(WaveletPrior):
    """Each coefficient of log f is normal, with its width as standard deviation."""

    _: KW_ONLY
    mean_width: float = 3.0
    bounded = False
