"""What the Schrödinger model and its conjugate stand-in share.

Both have a wavelet series, and a `Tangent` that makes u linear in its coefficients. Given that,
the posterior is Gaussian, or under a uniform prior close to it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._common import Array, Theta, batches
from ..bases.interval_wavelets import wavelet_levels, wavelets
from ..gaussian.box import condition
from ..gaussian.laws import Gaussians, Nodewise
from ..hyperpriors import Hyper
from ..priors.wavelet import WaveletPrior
from ..terms.contrast import Contrast, Piece, Query
from .base import Solver, Variables, nodes_of
from .schrodinger_grid import Grid

U = Contrast(((Piece("u"), 1.0),))  # asks for the solution; None asks for f
HOPELESS = "no potential that this prior allows comes near obs; check sigma and boundary"


@dataclass(eq=False)
class Tangent:
    """u = value + jacobian (coef - origin) at the interior nodes."""

    origin: Array
    value: Array
    jacobian: Array
    obs: Array

    def __post_init__(self) -> None:
        seen = np.isfinite(self.obs)
        rows, residual = self.jacobian[seen], (self.obs - self.value)[seen]
        self.gram, self.slope, self.squares = rows.T @ rows, residual @ rows, residual @ residual


class Posterior(NamedTuple):
    """Of the coefficients, with the Gaussian sites that stand for their priors."""

    log_evidence: float
    mean: Array
    cov: Array
    stiffness: Array
    pull: Array


class Normal(NamedTuple):
    """The variable center + factor z, for standard normal z."""

    center: Array
    factor: Array

    def draws(self, noise: Array, log: bool = False) -> Array:
        """One for each row of noise; with `log`, of the variable whose logarithm this is."""
        values = self.center + noise @ self.factor.T
        return np.exp(values) if log else values


Map = Callable[[Normal], Normal]


@dataclass(eq=False)
class WaveletSeries(Solver):
    obs: Array  # at the interior nodes, NaN where there is none
    grid: Grid
    prior: WaveletPrior
    hypers: tuple[Hyper, ...]
    logarithmic: ClassVar[bool]
    dof = None
    normal = False
    lattice_dims = 1  # each node factors a matrix, and bounds make a lattice fine
    dims: ClassVar = {"f": ("x",), "coef": ("index",)}

    def __post_init__(self) -> None:
        assert self.prior.levels
        self.levels, self.seen = self.prior.levels, np.isfinite(self.obs)
        self.level = wavelet_levels(self.levels, self.grid.dims)
        self.basis = wavelets(self.grid.nodes, self.levels)
        self.size = self.basis.shape[1]

    @cached_property
    def tangent(self) -> Tangent:
        raise NotImplementedError

    def potential_map(self, at: Array) -> Map:
        """From the law of the coefficients to that of f or, if `logarithmic`, of log f."""
        raise NotImplementedError

    def log_width(self, xp: Any, theta: Theta) -> Array:
        return self.prior.log_width(xp, self.level, self.grid.dims, theta)

    def posterior(self, tangent: Tangent, theta: Theta) -> Posterior:
        """At one value of each hyperparameter."""
        width, sigma = np.exp(self.log_width(np, theta)), theta["sigma"]
        gain, origin = width / sigma, tangent.origin / width
        precision, slope = gain[:, None] * tangent.gram * gain, gain * tangent.slope / sigma
        try:
            value, mean, cov, stiffness, pull = condition(
                precision, slope, origin, self.prior.bounded
            )
        except np.linalg.LinAlgError:  # only where the hyperparameters are absurd
            value, mean, cov, stiffness, pull = np.nan, origin, precision, origin, origin
        value -= tangent.squares / sigma**2 / 2 + self.seen.sum() * np.log(sigma)
        cov = width[:, None] * cov * width
        return Posterior(value, width * mean, cov, stiffness / width**2, pull / width)

    def evidence(self, theta: Theta, tangent: Tangent | None = None) -> tuple[Array, Array]:
        tangent, logdet = tangent or self.tangent, np.empty(len(theta["sigma"]))
        for node in batches(len(logdet), 1, "likelihood"):
            logdet[node] = -2 * self.posterior(tangent, nodes_of(theta, node.start)).log_evidence
        return logdet, np.zeros_like(logdet)

    def coefficients(self, theta: Theta) -> Normal:
        """The posterior of the coefficients in one node."""
        found = self.posterior(self.tangent, theta)
        sd = np.sqrt(np.diag(found.cov))
        correlation = found.cov / sd / sd[:, None] + 1e-12 * np.eye(self.size)
        try:
            return Normal(found.mean, sd[:, None] * np.linalg.cholesky(correlation))
        except np.linalg.LinAlgError:
            raise ValueError(HOPELESS) from None

    def solution_map(self, query: Query) -> Map:
        """From the law of the coefficients to that of u, by the tangent."""
        tangent, at, deriv = self.tangent, query.at, query.deriv
        value = self.grid.interpolate(tangent.value[None], at, deriv)[0]
        slopes = self.grid.interpolate(tangent.jacobian.T, at, deriv, edge=False).T
        return lambda c: Normal(value + slopes @ (c.center - tangent.origin), slopes @ c.factor)

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        move = self.solution_map(query) if query.contrast == U else self.potential_map(query.at)
        log = self.logarithmic and query.contrast != U
        laws = [self.coefficients(nodes_of(theta, k)) for k in range(len(theta["sigma"]))]
        moments = [(center, (factor**2).sum(axis=1)) for center, factor in map(move, laws)]
        mean, var = np.swapaxes(np.array(moments), 0, 1)
        if log:
            mean = np.exp(mean + var / 2)
            var = mean**2 * np.expm1(var)
        return Nodewise(mean, var, self.size, lambda k, z: move(laws[k]).draws(z, log) - mean[k])

    def node_size(self, points: int) -> float:
        return self.size**2 + 4 * points + 2 * len(self.obs)

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        if "coef" in variables:
            return variables
        size, points = len(theta["sigma"]), self.grid.points
        self.check(theta, np.ones(size), Query(points))
        coef, f = np.empty((size, self.size)), np.empty((size, len(points)))
        rows, move = np.column_stack(list(theta.values())), self.potential_map(points)
        _, firsts, kind = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        for k, node in enumerate(firsts):
            law, own = self.coefficients(nodes_of(theta, node)), kind == k
            noise = rng.standard_normal((own.sum(), self.size))
            coef[own], f[own] = law.draws(noise), move(law).draws(noise, self.logarithmic)
        return {"coef": coef, "f": f}

    def constants(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"level": ("index", self.level)}, {"index": np.arange(1, self.size + 1)}
