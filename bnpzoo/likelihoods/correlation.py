"""Correlated noise: row i has sigma * load_i * e(x_i) + nugget * N(0, 1 / weight_i), where e has sd 1.

| Kind | e |
| ar1 | an Ornstein-Uhlenbeck process, with the correlation exp(-lag / noise_length) |
| ar2 | a damped oscillator: noise_length^2 e'' + 2 noise_damping noise_length e' + e is white noise |
| batch | the same at equal x, and otherwise independent |

A kind that ends in "_row" takes successive x to be one median spacing apart. rho is e's correlation at
that spacing.
"""

from dataclasses import dataclass

import numpy as np

from .._common import Array, Tensor, Theta
from ..gaussian.sde import Equation
from ..hyperpriors import HalfNormal, Hyper, LogNormal

KINDS = {
    "ar1": "AR(1)",
    "ar2": "AR(2)",
    "ar1_row": "AR(1) from row to row",
    "ar2_row": "AR(2) from row to row",
    "batch": "a batch effect that rows of equal x share",
}
LEAST_NUGGET = 1e-4  # as a share of sigma, where it is not learned
BATCH_LENGTH = 1e-3  # in spacings


def row_clock(x: Array, distinct: Array, spacing: float) -> Array:
    """A time in which the sorted, distinct values are evenly spaced. Beyond them it runs as x does."""
    inner = np.interp(x, distinct, spacing * np.arange(len(distinct)))
    return inner + (x - x.clip(distinct[0], distinct[-1]))


def oscillator(lag: Array, damping: Array) -> Array:
    """The correlation of "ar2", at lags in units of its length."""
    root = np.sqrt(damping**2 - 1 + 1e-12j)
    slow, fast = np.exp(-lag / (damping + root)), np.exp(-lag * (damping + root))
    return ((slow + fast + damping / root * (slow - fast)) / 2).real


@dataclass(frozen=True, eq=False)
class Correlation:
    """For rows in the order of x, each with its `lag` behind the next.

    Rows that nearly coincide would have to share all their noise. A filter lets them differ by
    learning a nugget. Features need the noise known up to scale, so they lengthen the shortest lags.
    """

    lag: Array
    load: Array
    spacing: float
    rho: float | None  # None if it is learned
    kind: str = "ar1"

    @property
    def order(self) -> int:
        return 2 if self.kind.startswith("ar2") else 1

    def clock(self, x: Array, distinct: Array) -> Array:
        """The time on which e runs, in the units of x."""
        return x if self.kind in ("ar1", "ar2") else row_clock(x, distinct, self.spacing)

    def hypers(self, noise: Hyper, nugget: bool, slow: bool = False) -> tuple[Hyper, ...]:
        """With `slow`, e may remember as far back as the data go."""
        gap, size, own = self.spacing, noise.typical, []
        if self.order == 2:
            own += [Hyper("noise_length", LogNormal(np.log(1.5 * gap), 1.0), gap / 4, 100 * gap)]
            own += [Hyper("noise_damping", LogNormal(np.log(0.5), 0.9), 0.01, 30.0)]
        elif self.kind != "batch":
            prior = LogNormal(np.log(3 * gap), 1.6) if slow else LogNormal(np.log(gap), 1.2)
            most = max(30 * gap, self.lag.sum() if slow else 0)
            own += [Hyper("noise_length", self.length({}) if self.rho else prior, gap / 20, most)]
        if nugget:
            own += [Hyper("nugget", HalfNormal(2 * size), 1e-4 * size, 1e3 * size, amplitude=True)]
        return tuple(own)

    def length(self, theta: Theta) -> Tensor:
        if "noise_length" in theta:
            return theta["noise_length"]
        return float(-self.spacing / np.log(self.rho)) if self.rho else BATCH_LENGTH * self.spacing

    def at(self, theta: Theta, lag: Array | float) -> Array:
        """e's correlation."""
        lag = np.abs(lag) / self.length(theta)
        return oscillator(lag, theta["noise_damping"]) if self.order == 2 else np.exp(-lag)

    def equation(self, theta: Theta, span: float, copies: int) -> Equation:
        """Of sigma * e, in time x / span."""
        variances = np.outer(theta["sigma"] ** 2, np.ones(copies))
        rate = np.broadcast_to(span / self.length(theta), len(variances))
        if self.order == 1:
            return Equation.driven(rate[:, None], 2 * rate, variances, 1)
        friction = 2 * theta["noise_damping"] * rate
        return Equation.driven(np.c_[rate**2, friction], 2 * friction * rate**2, variances, 2)

    def derived(self, theta: Theta) -> Theta:
        return {"rho": self.at(theta, self.spacing)} if "noise_length" in theta else {}

    def nugget(self, theta: Theta) -> Tensor:
        return theta.get("nugget", LEAST_NUGGET * theta["sigma"])

    def whiten(self, table: Array, rows: slice) -> Array:
        """The innovations of a run of rows, for a given rho. The run's first is taken to start anew."""
        kept = np.r_[0, self.at({}, self.lag[rows.start : rows.stop - 1])][:, None]
        table = table / self.load[rows, None]
        return (table - kept * np.roll(table, 1, axis=0)) / np.sqrt(1 - kept**2)

    def draw(self, theta: Theta, rng: np.random.Generator) -> Array:
        """The correlated part of the noise, at one value of the hyperparameters."""
        e = rng.standard_normal(len(self.load))
        if self.order == 2:
            position = np.r_[0, self.lag.cumsum()]
            cov = self.at(theta, position - position[:, None]) + 1e-10 * np.eye(len(e))
            return theta["sigma"] * self.load * (np.linalg.cholesky(cov) @ e)
        for k, kept in enumerate(self.at(theta, self.lag), 1):
            e[k] = kept * e[k - 1] + np.sqrt(1 - kept**2) * e[k]
        return theta["sigma"] * self.load * e
