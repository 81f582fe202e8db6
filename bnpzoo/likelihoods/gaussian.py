"""y ~ N(eta, sigma^2 / weight). The noise may also vary in size along x, or be correlated."""

from dataclasses import dataclass

import numpy as np

from .._common import Array, Tensor, Theta
from ..data.inputs import one_of, positive
from .base import Additive, Statement
from .correlation import KINDS
from .variance import VarianceFunction

NOISE_MODELS = (None, "iid", "heteroscedastic", *KINDS)


@dataclass(frozen=True, eq=False)
class Gaussian(Additive):
    """`variance` is known already. Under "heteroscedastic" noise, planning learns it if not."""

    noise_model: str | None = None
    rho: float | None = None
    variance: VarianceFunction | None = None
    family = "gaussian"
    stan_code = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("noise_model", self.noise_model, NOISE_MODELS)
        if self.rho is not None:
            if self.noise_model not in ("ar1", "ar1_row") or positive("rho", self.rho) >= 1:
                raise ValueError('rho must lie between 0 and 1, and needs noise_model="ar1"')
            vars(self).update(rho=float(self.rho))
        if self.noise_model == "heteroscedastic" and isinstance(self._spec, float):
            raise ValueError(
                'noise_model="heteroscedastic" learns the noise, so it takes no fixed sigma'
            )

    def logpdf(self, y: Array, eta: Array, theta: Theta) -> Array:
        sd = self.scale(theta)
        return -(((y - eta) / sd) ** 2) / 2 - np.log(np.sqrt(2 * np.pi) * sd)

    def draw(self, eta: Array, theta: Theta, rng: np.random.Generator) -> Array:
        return rng.normal(eta, self.scale(theta))

    def pymc(self, y: Array, eta: Tensor, theta: Theta) -> None:
        import pymc as pm

        pm.Normal("y", eta, self.scale(theta), observed=y)

    def statement(self, amounts: Array) -> Statement:
        pymc, stan, data = self.scale_text(amounts)
        return Statement(f'Normal("y", mu, {pymc}', "normal", f"mu{{i}}, {stan}", data)

    def describe(self) -> list[str]:
        return []
