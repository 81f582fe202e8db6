"""Likelihoods other than the normal. `eta` is the curve, on the link scale."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from ._common import Array, Tensor


@dataclass(frozen=True)
class Family:
    """The normal family. `extra` is each row's weight; in the others, its exposure or trials."""

    df: float = 0.0
    link: ClassVar[str] = "identity"
    stan_code: ClassVar[int] = 1

    def logpdf(self, y: Array, eta: Array, sigma: Array, extra: Array) -> Array:
        sd = sigma / np.sqrt(extra)
        return -(((y - eta) / sd) ** 2) / 2 - np.log(np.sqrt(2 * np.pi) * sd)

    def draw(self, eta: Array, sigma: Array, extra: Array, rng: np.random.Generator) -> Array:
        return rng.normal(eta, sigma / np.sqrt(extra))

    def response(self, y: Array, extra: Array) -> Array:
        """The data on the scale of the mean response."""
        return y

    def start(self, y: Array, extra: Array) -> Array:
        """A first guess at eta."""
        return y

    def working(self, y: Array, eta: Array, sigma: float, extra: Array) -> tuple[Array, Array]:
        """Values and weights of Gaussian data with about the same likelihood near eta."""
        return y, extra

    def observe(self, y: Array, eta: Tensor, sigma: Tensor, extra: Array) -> None:
        raise NotImplementedError


class Poisson(Family):
    link, stan_code = "log", 2

    def logpdf(self, y: Array, eta: Array, sigma: Array, extra: Array) -> Array:
        return y * (eta + np.log(extra)) - extra * np.exp(eta) - special.gammaln(y + 1)

    def draw(self, eta: Array, sigma: Array, extra: Array, rng: np.random.Generator) -> Array:
        return rng.poisson((extra * np.exp(eta)).clip(max=1e15))

    def response(self, y: Array, extra: Array) -> Array:
        return y / extra

    def start(self, y: Array, extra: Array) -> Array:
        return np.log((y + 0.5) / (extra + 0.5 * extra.sum() / y.sum()))

    def working(self, y: Array, eta: Array, sigma: float, extra: Array) -> tuple[Array, Array]:
        mean = np.maximum(extra * np.exp(eta), 1e-6)
        return eta + (y - mean) / mean, mean

    def observe(self, y: Array, eta: Tensor, sigma: Tensor, extra: Array) -> None:
        import pymc as pm

        pm.Poisson("y", extra * pm.math.exp(eta), observed=y.astype(int))


class Binomial(Family):
    link, stan_code = "logit", 3

    def logpdf(self, y: Array, eta: Array, sigma: Array, extra: Array) -> Array:
        ways = -np.log1p(extra) - special.betaln(y + 1, extra - y + 1)
        return ways + y * eta + extra * special.log_expit(-eta)

    def draw(self, eta: Array, sigma: Array, extra: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(extra.astype(int), special.expit(eta))

    def response(self, y: Array, extra: Array) -> Array:
        return y / extra

    def start(self, y: Array, extra: Array) -> Array:
        return special.logit((y + 0.5) / (extra + 1))

    def working(self, y: Array, eta: Array, sigma: float, extra: Array) -> tuple[Array, Array]:
        p = special.expit(eta).clip(1e-6, 1 - 1e-6)
        return eta + (y / extra - p) / (p * (1 - p)), extra * p * (1 - p)

    def observe(self, y: Array, eta: Tensor, sigma: Tensor, extra: Array) -> None:
        import pymc as pm

        pm.Binomial("y", extra.astype(int), logit_p=eta, observed=y.astype(int))


class StudentT(Family):
    stan_code = 4

    def logpdf(self, y: Array, eta: Array, sigma: Array, extra: Array) -> Array:
        width = sigma * np.sqrt(self.df / extra)
        height = -np.log(width) - special.betaln(self.df / 2, 0.5)
        return height - (self.df + 1) / 2 * np.log1p(((y - eta) / width) ** 2)

    def draw(self, eta: Array, sigma: Array, extra: Array, rng: np.random.Generator) -> Array:
        return eta + sigma / np.sqrt(extra) * rng.standard_t(self.df, eta.shape)

    def working(self, y: Array, eta: Array, sigma: float, extra: Array) -> tuple[Array, Array]:
        return y, extra * (self.df + 1) / (self.df + extra * ((y - eta) / sigma) ** 2)

    def observe(self, y: Array, eta: Tensor, sigma: Tensor, extra: Array) -> None:
        import pymc as pm

        pm.StudentT("y", nu=self.df, mu=eta, sigma=sigma / np.sqrt(extra), observed=y)


FAMILIES = {"gaussian": Family, "poisson": Poisson, "binomial": Binomial, "student_t": StudentT}
INVERSE_LINKS: dict[str, Any] = {"identity": np.asarray, "log": np.exp, "logit": special.expit}
