"""The white noise model: obs_i ~ N(f_i, 1 / precision). See structures/sequence.py."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..bases import Cosine
from ..bases.base import Orthonormal
from ..hyperpriors import noise_hyper
from ..inputs import frozen, numbers, positive
from ..priors.series import SeriesPrior, SeriesScales, Sobolev
from ..structures.sequence import Sequence
from .base import Model


@dataclass(frozen=True, eq=False, repr=False)
class WhiteNoise(Model):
    """Noisy coefficients `obs` of a function on [0, 1], in an orthonormal `basis`."""

    obs: Any
    precision: Any
    prior: SeriesPrior = Sobolev()
    _: KW_ONLY
    basis: Orthonormal = Cosine()

    def __post_init__(self) -> None:
        self._set(
            obs=frozen(numbers("obs", self.obs)), precision=positive("precision", self.precision)
        )
        if not len(self.obs):
            raise ValueError("obs is empty")

    @property
    def interval(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def points(self) -> Array | None:
        return None

    @cached_property
    def structure(self) -> Sequence:
        noise, count = self.precision**-0.5, len(self.obs)
        size = max(np.abs(self.obs).max(), noise)
        hypers = self.prior.hypers(SeriesScales(count, size, noise, self.precision))
        resolution = self.basis.resolution(count, gridded=False)
        hypers += (noise_hyper(noise, size),)
        return Sequence(self.obs, np.ones(count), 1.0, self.prior, hypers, self.basis, resolution)

    def observed(self) -> dict[str, Any]:
        return {"obs": ("index", self.obs)}

    def describe(self) -> list[str]:
        return [
            f"{len(self.obs):,} coefficients, precision {self.precision:g}",
            f"prior: {self.prior.title}",
        ]
