"""Regression on features with any likelihood. Stan twin: basis_latent.stan.

    coef_j ~ N(0, l_j),   beta flat
    y_i    ~ family(X(x_i) beta + Phi(x_i) coef)

The Gaussian data of the parent class are a working stand-in for the real ones. They only start and
precondition the samplers, whose target is the posterior above.
"""

from dataclasses import dataclass, field
from typing import Any

from .._common import Array, Tensor
from ..families import Family
from .features import Basis


@dataclass(eq=False)
class NonGaussian(Basis):
    family: Family = field(kw_only=True)
    outcome: Array = field(kw_only=True)
    extra: Array = field(kw_only=True)
    approximation = "working Gaussian data"

    def _pymc_likelihood(self, mean: Tensor, sigma: Tensor) -> None:
        self.family.observe(self.outcome, mean, sigma, self.extra)

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        name, data = super().stan(form)
        own = {"likelihood": self.family.stan_code, "df": self.family.df}
        return name, data | own | {"y": self.outcome, "extra": self.extra}
