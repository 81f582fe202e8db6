"""The conjugate stand-in for the Schrödinger model (Koers, Szabó and van der Vaart).

    coef_i ~ N(0, width_i^2)
    Laplacian(u) / 2 = v = unit sum_i coef_i wavelet_i inside, u = g on the boundary
    obs_j  ~ N(u(x_j), sigma^2),  f = v / u

This is linear in v, so it needs no MCMC; but the prior is on v, and f may be negative.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._common import Array, Theta
from ..bases.interval_wavelets import wavelets
from ..terms.contrast import Query
from .base import nodes_of
from .schrodinger_series import Map, Normal, Tangent, U, WaveletSeries

CLEAR = 3.0  # posterior sds by which u must exceed zero


@dataclass(eq=False)
class Linearized(WaveletSeries):
    unit: float  # the size of f u, so that widths are relative, as they are for log f
    logarithmic = False
    approximation = "a conjugate linearisation, which puts a Gaussian prior on f u and none on f"

    @cached_property
    def tangent(self) -> Tangent:
        harmonic, response = self.grid.solve(0.0), -self.grid.solve(0.0, self.unit * self.basis)
        return Tangent(np.zeros(self.size), harmonic, response, self.obs)

    def potential_map(self, at: Array) -> Map:
        solution, basis = self.solution_map(Query(at)), self.unit * wavelets(at, self.levels)

        def ratio(coef: Normal) -> Normal:  # to first order, since v / u itself has no moments
            u = solution(coef)
            f = basis @ coef.center / u.center
            return Normal(f, (basis @ coef.factor - f[:, None] * u.factor) / u.center[:, None])

        return ratio

    def check(self, theta: Theta, weights: Array, query: Query) -> None:
        if query.contrast == U:
            return
        u = self.solution_map(query)(self.coefficients(nodes_of(theta, weights.argmax())))
        if (u.center < CLEAR * np.linalg.norm(u.factor, axis=1)).any():
            raise ValueError(
                "the linearisation divides by u, which these data cannot tell from zero "
                "everywhere; use engine='laplace' or a sampler"
            )
