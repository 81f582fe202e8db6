"""The Gaussian sequence model.

    coef_i ~ N(0, l_i),                       i = 1, 2, ...
    obs_i  ~ N(kappa_i coef_i, sigma^2 / n),  i = 1 .. K
    f(x)   = offset + sum_i coef_i e_i(x)

Measurements on a grid may leave `residual_dof` values of pure noise, with sum of squares `residual_ss`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from .._common import Array, Tensor, Theta, batches
from ..bases.base import Orthonormal
from ..gaussian.laws import Gaussians, Independent, Linear
from ..gaussian.tail import tail_nodes
from ..hyperpriors import Hyper
from ..priors.series import SeriesPrior
from ..terms.contrast import Query
from .base import Solver, Variables, columns, draw, nodes_of

LOG_FLOOR = -600.0  # keeps a prior sd that would underflow positive
DRAWN = 2048  # terms that enter paths one by one; the rest act as independent noise at each point
MAX_DRAWS = 2.5e8


@dataclass(eq=False)
class Sequence(Solver):
    obs: Array
    kappa: Array
    n: float
    prior: SeriesPrior
    hypers: tuple[Hyper, ...]
    basis: Orthonormal
    resolution: int  # terms that curves are built from; the tail beyond adds its variance
    interval: tuple[float, float] = (0.0, 1.0)
    offset: float = 0.0
    level_variance: float = 0.0  # if positive, the vague variance of coef_1, in place of l_1
    residual_ss: float = 0.0
    residual_dof: int = 0
    dims: ClassVar = {"f": ("x",), "coef": ("index",), "tail": ("tail_index",)}

    def __post_init__(self) -> None:
        self.index = np.arange(1.0, len(self.obs) + 1)
        self.flat = int(self.level_variance > 0)
        self.dof = len(self.obs) - self.flat + self.residual_dof
        # The centred form samples coef / unit, as samplers start by taking steps of about 1.
        self.unit = float(np.abs(self.obs).max() / np.abs(self.kappa).max()) or 1.0

    def variance(self, xp: Any, theta: Theta, i: Array) -> Tensor:
        variance = xp.exp(xp.maximum(self.prior.log_variance(xp, i, theta), LOG_FLOOR))
        return xp.where(i == 1, self.level_variance, variance) if self.flat else variance

    def conditional(self, xp: Any, theta: Theta) -> tuple[Tensor, Tensor]:
        """The mean and variance of each observed coefficient given the data."""
        prior, noise = self.variance(xp, theta, self.index), theta["sigma"] ** 2 / self.n
        gain = prior / (noise + self.kappa**2 * prior)
        return gain * (self.kappa * self.obs), gain * noise

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        sigma, used = theta["sigma"], slice(self.flat, None)
        logdet, quad = 2 * self.residual_dof * np.log(sigma), self.residual_ss / sigma**2
        index, gain, square = self.index[used], self.kappa[used] ** 2, self.obs[used] ** 2
        for nodes in batches(len(sigma), 1e5 / len(self.obs), "likelihood"):
            own = columns(theta, nodes)
            total = gain * self.variance(np, own, index) + own["sigma"] ** 2 / self.n
            logdet[nodes] += np.log(total).sum(axis=1)
            quad[nodes] += (1 / total) @ square
        return logdet, quad

    def observed(self, theta: Theta) -> Independent:
        """The posterior of the coefficients that have data."""
        return Independent(*self.conditional(np, columns(theta)), np.ones(len(self.obs)))

    def unseen(self, theta: Theta, i: Array) -> Array:
        """The variances of coefficients that have no data."""
        return self.variance(np, columns(theta), i)

    def tail(self, theta: Theta) -> Independent:
        """The coefficients with no data, pooled at the nodes of `tail_nodes`."""
        index, count = tail_nodes(len(self.obs))
        var = self.unseen(theta, index)
        return Independent(np.zeros_like(var), var, count)

    def coefficients(self, theta: Theta) -> Independent:
        """The posterior of the observed coefficients, then the tail."""
        return self.observed(theta).joined(self.tail(theta))

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        return self._synthesise(theta, self.observed(theta), query)

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        coef = variables["coef"]
        known = Independent(coef, np.zeros_like(coef), np.ones(coef.shape[1]))
        return self._synthesise(theta, known, query, certain=True)

    def _synthesise(
        self, theta: Theta, observed: Independent, query: Query, certain: bool = False
    ) -> Gaussians:
        (start, stop), K, deriv = self.interval, len(self.obs), query.deriv
        t, unit = (query.at - start) / (stop - start), (stop - start) ** -deriv
        unseen = self.unseen(theta, np.arange(K + 1.0, self.resolution + 1))
        terms = observed.joined(Independent(0 * unseen, unseen, np.ones(unseen.shape[1])))
        index, count = tail_nodes(self.resolution)
        with np.errstate(over="ignore"):
            log_share = self.prior.log_variance(np, index, columns(theta))
            far = np.exp(log_share + 2 * deriv * np.log(np.pi * index) + np.log(count)).sum(axis=1)
        far = np.outer(far, np.ones(len(t)))
        for end in np.flatnonzero(self.basis.zero_ends) if deriv % 2 == 0 else ():
            far *= -np.expm1(-((np.pi * self.resolution * (t - end)) ** 2))  # it too vanishes there
        mean = unit * self.basis.synthesise(terms.mean, t, deriv) + self.offset * (deriv == 0)
        var = unit**2 * (self.basis.synthesise(terms.var, t, deriv, squared=True) + far)
        drawn = slice(K if certain else 0, DRAWN)
        leading = partial(self.basis.leading, t, DRAWN, self.resolution, deriv)
        return Linear(mean, var, terms.part(drawn), lambda: unit * leading()[drawn])

    def prior_variables(self, theta: Theta, rng: np.random.Generator) -> Variables:
        sd = np.sqrt(self.variance(np, columns(theta), self.index))
        return {"coef": sd * self.standard_draws(sd.shape, rng)}

    def prior_curves(self, theta: Theta, query: Query, rng: np.random.Generator) -> Array:
        variables = self.prior_variables(theta, rng)
        variables["coef"][:, : self.flat] = 0  # the level's wide prior stands for a flat one
        return self.draw_given(theta, variables, query, rng)

    def standard_draws(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.standard_normal(shape)

    def node_size(self, points: int) -> float:
        return 8 * self.resolution + 4 * points

    def check(self, theta: Theta, weights: Array, query: Query) -> Array | None:
        start, stop = self.interval
        slack = 1e-9 * (stop - start)
        outside = (query.at < start - slack) | (query.at > stop + slack)
        if outside.any():
            raise ValueError(
                f"at={query.at[outside][0]:g} lies outside [{start:g}, {stop:g}], where this "
                "model's basis lives; GPRegression can extrapolate"
            )
        smooth = np.broadcast_to(self.prior.smoothness(theta) > query.deriv, weights.shape)
        if weights[~smooth].sum() > 1e-3:
            raise ValueError(
                f"derivative {query.deriv} needs alpha above {query.deriv}, and this fit allows "
                f"less; use priors.Sobolev(alpha={query.deriv + 0.5})"
            )
        return None if smooth.all() else smooth

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        size = len(theta["sigma"])
        if "coef" not in variables:
            if size * len(self.obs) > MAX_DRAWS:
                raise ValueError(
                    f"{size:,} draws of {len(self.obs):,} coefficients exceed the limit of "
                    f"{MAX_DRAWS:.1e} numbers; fit with fewer draws, or build sets from the fit itself"
                )
            parts = batches(size, 1e5 / len(self.obs), "draws")
            coef = [draw(self.observed(nodes_of(theta, part)), rng) for part in parts]
            variables = {"coef": np.concatenate(coef)}
        return variables | {"tail": draw(self.tail(theta), rng)}

    def constants(self) -> tuple[dict[str, Any], dict[str, Array]]:
        data = {"obs": ("index", self.obs), "kappa": ("index", self.kappa)}
        return data, {"index": self.index.astype(int), "tail_index": tail_nodes(len(self.obs))[0]}
