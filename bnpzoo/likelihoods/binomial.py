"""y ~ Binomial(trials, 1 / (1 + exp(-eta)))."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._common import Array, Tensor, Theta
from .base import Likelihood, Statement, check_counts, count_column


@dataclass(frozen=True, eq=False)
class Binomial(Likelihood):
    trials: Any = 1.0
    family = "binomial"
    link = "logit"
    stan_code = 3
    amount = "trials"

    def __post_init__(self) -> None:
        vars(self).update(trials=count_column("trials", self.trials))

    def check(self, y: Array) -> None:
        check_counts(self.family, y)
        if (y > self.trials).any() or np.any(self.trials % 1):
            raise ValueError("trials must be whole numbers, and at least y")
        if len(y) and (y == self.trials).all():
            raise ValueError("y is all successes, so the curve has no finite level")

    def logpdf(self, y: Array, eta: Array, theta: Theta) -> Array:
        ways = -np.log1p(self.trials) - special.betaln(y + 1, self.trials - y + 1)
        return ways + y * eta + self.trials * special.log_expit(-eta)

    def draw(self, eta: Array, theta: Theta, rng: np.random.Generator) -> Array:
        return rng.binomial(np.asarray(self.trials, int), special.expit(eta))

    def response(self, y: Array) -> Array:
        return y / self.trials

    def start(self, y: Array) -> Array:
        return special.logit((y + 0.5) / (self.trials + 1))

    def working(self, y: Array, eta: Array, theta: Theta) -> tuple[Array, Array]:
        p = special.expit(eta).clip(1e-6, 1 - 1e-6)
        return eta + (y / self.trials - p) / (p * (1 - p)), self.trials * p * (1 - p)

    def check_fit(self, y: Array, eta: Array) -> None:
        certain = ((y == 0) | (y == self.trials)).all()
        if certain and np.abs(y - self.trials * special.expit(eta)).max() < 1e-2:
            raise ValueError(
                "a polynomial in x separates successes from failures, so the curve is unbounded; "
                "use prior=priors.Matern(), which has no flat trend"
            )

    def pymc(self, y: Array, eta: Tensor, theta: Theta) -> None:
        import pymc as pm

        pm.Binomial("y", np.asarray(self.trials, int), logit_p=eta, observed=y.astype(int))

    def statement(self, amounts: Array) -> Statement:
        pymc, data = 'Binomial("y", d.trials, logit_p=mu', {"trials": amounts.astype(int)}
        draw = "binomial_rng(trials, inv_logit(mu))"
        return Statement(pymc, "binomial_logit", "trials{i}, mu{i}", data, draw)
