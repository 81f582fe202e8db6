"""AR(1) noise at any spacing: row i has the noise sigma * load_i * e_i + nugget * N(0, 1 / weight_i).

e is an Ornstein-Uhlenbeck process with sd 1. Neighbours have the correlation
exp(-lag / noise_length), which is rho at the median spacing.
"""

from dataclasses import dataclass

import numpy as np

from .._common import Array, Tensor, Theta
from ..hyperpriors import HalfNormal, Hyper, LogNormal

LEAST_NUGGET = 1e-4  # as a share of sigma, where no x are close enough to learn it from


@dataclass(frozen=True, eq=False)
class AR1:
    """For rows in the order of x, each with its `lag` behind the next.

    Rows that nearly coincide would have to share all their noise. A filter lets them differ by
    learning a nugget. Features need the noise known up to scale, so they lengthen the shortest lags.
    """

    lag: Array
    load: Array
    spacing: float
    rho: float | None  # None if it is learned

    def hypers(self, noise: Hyper, nugget: bool) -> tuple[Hyper, ...]:
        gap, size = self.spacing, noise.typical
        length = LogNormal(np.log(gap), 1.2) if self.rho is None else self.length({})
        own = [Hyper("noise_length", length, gap / 20, 30 * gap)]
        if nugget:
            own += [Hyper("nugget", HalfNormal(2 * size), 1e-4 * size, 1e3 * size, amplitude=True)]
        return tuple(own)

    def length(self, theta: Theta) -> Tensor:
        if "noise_length" in theta:
            return theta["noise_length"]
        return float(-self.spacing / np.log(self.rho or 0))

    def derived(self, theta: Theta) -> Theta:
        if "noise_length" not in theta:
            return {}
        return {"rho": np.exp(-self.spacing / theta["noise_length"])}

    def nugget(self, theta: Theta) -> Tensor:
        return theta.get("nugget", LEAST_NUGGET * theta["sigma"])

    def whiten(self, table: Array, rows: slice) -> Array:
        """The innovations of a run of rows, for a given rho. The run's first is taken to start anew."""
        kept = np.r_[0, np.exp(-self.lag[rows.start : rows.stop - 1] / self.length({}))][:, None]
        table = table / self.load[rows, None]
        return (table - kept * np.roll(table, 1, axis=0)) / np.sqrt(1 - kept**2)

    def draw(self, theta: Theta, rng: np.random.Generator) -> Array:
        """The correlated part of the noise, at one value of the hyperparameters."""
        e = rng.standard_normal(len(self.load))
        for k, kept in enumerate(np.exp(-self.lag / self.length(theta)), 1):
            e[k] = kept * e[k - 1] + np.sqrt(1 - kept**2) * e[k]
        return theta["sigma"] * self.load * e
