"""y ~ eta + sigma / sqrt(weight) times Student's t with `df` degrees of freedom."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from .._common import Array, Tensor, Theta
from ..data.inputs import positive
from .base import Additive, Statement


@dataclass(frozen=True, eq=False)
class StudentT(Additive):
    df: float = 4.0
    family = "student_t"
    stan_code = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(df=positive("df", self.df))

    def logpdf(self, y: Array, eta: Array, theta: Theta) -> Array:
        width = self.scale(theta) * np.sqrt(self.df)
        height = -np.log(width) - special.betaln(self.df / 2, 0.5)
        return height - (self.df + 1) / 2 * np.log1p(((y - eta) / width) ** 2)

    def draw(self, eta: Array, theta: Theta, rng: np.random.Generator) -> Array:
        return eta + self.scale(theta) * rng.standard_t(self.df, eta.shape)

    def working(self, y: Array, eta: Array, theta: Theta) -> tuple[Array, Array]:
        misfit = ((y - eta) / self.scale(theta)) ** 2 if theta else 0.0
        return y, self.amounts(len(y)) * (self.df + 1) / (self.df + misfit)

    def pymc(self, y: Array, eta: Tensor, theta: Theta) -> None:
        import pymc as pm

        pm.StudentT("y", nu=self.df, mu=eta, sigma=self.scale(theta), observed=y)

    def statement(self, amounts: Array) -> Statement:
        pymc, stan, data = self.scale_text(amounts)
        pymc = f'StudentT("y", nu=d.df, mu=mu, sigma={pymc}'
        return Statement(pymc, "student_t", f"df, mu{{i}}, {stan}", data | {"df": self.df})

    def describe(self) -> list[str]:
        return [f"{super().describe()[0]}, {self.df:g} degrees of freedom"]
