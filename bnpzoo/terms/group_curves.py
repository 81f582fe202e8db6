"""eta += d_group(x), where d(x) = sum_k coef_k cos(omega_k (t + MARGIN)) for each group.

The coefficients' variances sum to scale^2, in shares that follow the Matern-3/2 spectrum
(3 + (omega_k length)^2)^-2.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._common import Formula, Tensor, Theta
from ..bases.spectral import Spectral
from ..hyperpriors import Hyper, LogNormal, Spec, chosen
from ..priors.process import Scales
from .base import Context, Sizes, Term

MARGIN = 0.1  # the cosines are level this far beyond the data's ends


@dataclass(frozen=True, eq=False, repr=False)
class GroupCurves(Term):
    """Each group's own deviation along x, with sd `scale` and correlation length `length`.

    With `within`, a label that recurs in another level is another group.
    """

    x: Any
    group: Any
    _: KW_ONLY
    within: Any = None
    length: Spec = None
    scale: Spec = None
    role = "curves"

    def hypers(self, data: Scales) -> tuple[Hyper, ...]:
        prior = chosen(self.length, LogNormal(np.log(data.span / 3), 1.0))
        return Hyper("length", prior, data.span / 100, 30 * data.span), *super().hypers(data)

    def variance(self, xp: Any, theta: Theta) -> Tensor:
        rate = self.block.omega * theta["length"] / self.span
        shares = self.block.cell * (1 + rate**2 / 3) ** -2
        return theta["scale"] ** 2 * shares / shares.sum(axis=-1, keepdims=True)

    def stan(self) -> dict[str, Any]:
        return {"kind": 10, "omega": self.block.omega, "cell": self.block.cell}

    def formula(self) -> Formula:
        return "group_sd", {"omega": self.block.omega / self.span, "cell": self.block.cell}

    def sizes(self, context: Context) -> Sizes:
        count = int(np.clip(np.median(np.bincount(self.group.codes)) / 2, 12, 24))
        return Sizes(count, count)

    def plan(self, size: int, context: Context) -> Spectral:
        omega = np.pi / (1 + 2 * MARGIN) * np.arange(size)
        return Spectral(omega, np.where(omega > 0, 2.0, 1.0), omega, omega * MARGIN, MARGIN)

    def check_derivative(self, deriv: int) -> None:
        if deriv > 1:
            raise ValueError(
                "a group's curve has only one derivative; the population's prior may have more"
            )

    def describe(self) -> str:
        return f"a curve in {self.x[0].name} for each of {self.levels:,} groups"
