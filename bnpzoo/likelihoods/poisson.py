"""y ~ Poisson(exposure * exp(eta))."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._common import Array, Tensor, Theta
from .base import Likelihood, Statement, check_counts, count_column


@dataclass(frozen=True, eq=False)
class Poisson(Likelihood):
    exposure: Any = 1.0
    family = "poisson"
    link = "log"
    stan_code = 2
    amount = "exposure"

    def __post_init__(self) -> None:
        vars(self).update(exposure=count_column("exposure", self.exposure))

    def check(self, y: Array) -> None:
        check_counts(self.family, y)

    def logpdf(self, y: Array, eta: Array, theta: Theta) -> Array:
        log_mean = eta + np.log(self.exposure)
        return y * log_mean - np.exp(log_mean) - special.gammaln(y + 1)

    def draw(self, eta: Array, theta: Theta, rng: np.random.Generator) -> Array:
        return rng.poisson((self.exposure * np.exp(eta)).clip(max=1e15))

    def response(self, y: Array) -> Array:
        return y / self.exposure

    def start(self, y: Array) -> Array:
        return np.log((y + 0.5) / (self.exposure + 0.5 * self.amounts(len(y)).sum() / y.sum()))

    def working(self, y: Array, eta: Array, theta: Theta) -> tuple[Array, Array]:
        mean = np.maximum(self.exposure * np.exp(eta), 1e-6)
        return eta + (y - mean) / mean, mean

    def pymc(self, y: Array, eta: Tensor, theta: Theta) -> None:
        import pymc as pm

        pm.Poisson("y", self.exposure * pm.math.exp(eta), observed=y.astype(int))

    def statement(self, amounts: Array) -> Statement:
        rate = "pm.math.exp(mu.clip(-99, 30))"  # a prior draw may be too large for a count
        if (amounts == 1).all():
            return Statement(f'Poisson("y", {rate}', "poisson_log", "mu{i}", {})
        pymc, stan = f'Poisson("y", d.exposure * {rate}', "mu{i} + log(exposure{i})"
        return Statement(pymc, "poisson_log", stan, {"exposure": amounts})
