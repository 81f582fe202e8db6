"""The plan and the solver of a sequence model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array
from ..bases.base import Orthonormal
from ..hyperpriors import Hyper, noise_hyper
from ..priors.series import HeavyTailed, SeriesPrior, SeriesScales, Sieve
from ..solvers.sequence import Sequence
from ..solvers.sieve import SieveSequence
from ..solvers.student import StudentSequence
from .gridded import Gridded

SPECIAL: dict[type, tuple[Any, str]] = {
    Sieve: (SieveSequence, "Sieve prior"),
    HeavyTailed: (StudentSequence, "HeavyTailed prior"),
}


@dataclass(frozen=True)
class SequencePlan:
    hypers: tuple[Hyper, ...]
    resolution: int  # terms that curves are built from


@dataclass(frozen=True, eq=False)
class SequenceProblem:
    """obs_i ~ N(kappa_i coef_i, 1 / precision), or with the noise of the grid that they come from."""

    obs: Array
    kappa: Array
    precision: float | None
    prior: SeriesPrior
    basis: Orthonormal
    grid: Gridded | None

    @cached_property
    def _gain(self) -> float:
        if (gain := float(np.abs(self.kappa).max())) < 1e-100:
            raise ValueError("the operator leaves nothing of f: every kappa is below 1e-100")
        return gain

    @cached_property
    def _noise(self) -> tuple[Hyper, float]:
        """sigma, and the size of the noise in a coefficient."""
        grid = self.grid
        if grid is None:
            sigma = float(self.precision or 0) ** -0.5
            return noise_hyper(sigma, 1.0), sigma
        spread = float(np.sqrt(np.mean((grid.y - grid.offset) ** 2)))
        noise = (grid.sigma if isinstance(grid.sigma, float) else spread) / np.sqrt(grid.cells)
        return noise_hyper(grid.sigma, spread or noise), noise

    @property
    def _size(self) -> float:
        return max(np.abs(self.obs).max(), self._noise[1]) / self._gain

    def plan(self) -> SequencePlan:
        count, (sigma, noise) = len(self.obs), self._noise
        hypers = self.prior.hypers(SeriesScales(count, self._size, noise / self._gain, noise**-2))
        return SequencePlan((*hypers, sigma), self.basis.resolution(count, bool(self.grid)))

    def solver(self, plan: SequencePlan) -> Sequence:
        grid, kappa = self.grid, self.kappa
        known: dict[str, Any] = {}
        if grid:
            known = {"residual_ss": grid.residual_ss, "residual_dof": grid.residual_dof}
            known["interval"] = grid.interval
            # The level of measurements is arbitrary, so the constant term gets a vague prior.
            if not any(self.basis.zero_ends) and abs(kappa[0]) > 1e-8 * self._gain:
                known["offset"] = grid.offset / kappa[0]
                known["level_variance"] = (1e6 * self._size * self._gain / kappa[0]) ** 2
        kind, n = SPECIAL.get(type(self.prior), (Sequence,))[0], grid.cells if grid else 1.0
        return kind(
            self.obs, kappa, n, self.prior, plan.hypers, self.basis, plan.resolution, **known
        )
