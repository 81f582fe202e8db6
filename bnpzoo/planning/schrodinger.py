"""The plan and the solvers of the Schrödinger model."""

from dataclasses import dataclass, replace

import numpy as np

from .._common import Array, Theta
from ..hyperpriors import Hyper, Spec, noise_hyper
from ..priors.wavelet import GaussianWavelet, WaveletPrior
from ..solvers.schrodinger import Potential
from ..solvers.schrodinger_grid import Grid
from ..solvers.schrodinger_linear import Linearized

MAX_COEFFICIENTS = 256
SMOOTHNESS = 1.0  # assumed of f in setting the levels; a low value errs towards more


@dataclass(frozen=True, eq=False)
class SchrodingerPlan:
    hypers: tuple[Hyper, ...]
    levels: int
    noise: float  # a rough sigma
    constant: float  # the log of the constant potential that fits best
    center: tuple[Array, Theta] | None = None  # where a Laplace approximation was taken

    def potential(self, obs: Array, grid: Grid, prior: WaveletPrior) -> Potential:
        prior, start = replace(prior, levels=self.levels), (self.noise, self.constant, self.center)
        return Potential(obs.ravel(), grid, prior, self.hypers, *start)

    def linearized(self, obs: Array, grid: Grid, prior: WaveletPrior) -> Linearized:
        prior = GaussianWavelet(prior.alpha, prior.scale, levels=self.levels)
        unit = np.exp(self.constant) * grid.frame.max()
        return Linearized(obs.ravel(), grid, prior, (*prior.hypers(), self.hypers[-1]), unit)


def best_constant(obs: Array, grid: Grid) -> float:
    """The logarithm of the constant potential that fits best, roughly."""
    logs = np.linspace(-8, 12, 41)
    return float(logs[np.argmin([np.nansum((obs - grid.solve(f)) ** 2) for f in np.exp(logs)])])


def rough_noise(obs: Array, grid: Grid) -> float:
    """From what a cubic leaves of each five neighbours in a row, or a constant f of them all."""
    residual = obs.ravel() - grid.solve(np.exp(best_constant(obs.ravel(), grid)))
    seen = np.flatnonzero(np.isfinite(residual))
    runs = seen[np.arange(len(seen) - 4)[:, None] + np.arange(5)]
    runs = runs[runs[:, 0] // grid.m == runs[:, -1] // grid.m]
    if len(runs) >= 5:
        weights = 1 / (runs[:, :, None] - runs[:, None] + np.eye(5)).prod(axis=2)
        left = (weights * residual[runs]).sum(axis=1) / np.linalg.norm(weights, axis=1)
    else:
        left = residual[seen]
    return float(max(np.sqrt(np.mean(left**2)), 1e-8 * grid.frame.max()))


def _levels(obs: Array, grid: Grid, noise: float) -> int:
    """2^levels is about n^(1 / (2 SMOOTHNESS + 4 + d)).

    The interval gets one more, since that is cheap there. A wavelet always spans two cells.
    """
    dims, n = obs.ndim, np.isfinite(obs).sum() * (grid.frame.max() / noise) ** 2
    wanted = max(2, round(np.log2(n) / (2 * SMOOTHNESS + 4 + dims))) + (dims == 1)
    return int(min(wanted, np.log2(len(obs) + 1) - 1, np.log2(MAX_COEFFICIENTS) / dims))


def make_plan(
    obs: Array, grid: Grid, prior: WaveletPrior, sigma: Spec, noise: float
) -> SchrodingerPlan:
    own = noise_hyper(sigma, max(float(np.nanstd(obs)), noise))
    hypers = *prior.hypers(), replace(own, low=noise / 100, high=10 * noise)
    levels = prior.levels or _levels(obs, grid, noise)
    return SchrodingerPlan(hypers, levels, noise, best_constant(obs.ravel(), grid))
