"""The sequence model under a heavy-tailed prior.

    coef_i ~ StudentT(df, 0, sqrt(l_i)),  that is,  N(0, l_i tau_i) with 1 / tau_i ~ Gamma(df/2, df/2)

The posterior factorises, and each factor is an integral over log tau_i, done by the trapezoid rule.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from .._common import Array, Theta, batches
from ..gaussian.laws import Independent
from ..priors.series import HeavyTailed
from .base import nodes_of
from .sequence import Sequence

MAX_COEFFICIENTS = 20_000
STEP = 0.4


@dataclass
class ScaleMixtures(Independent):
    """Independent coordinates, of which the leading ones are mixtures of normals."""

    table: Callable[[int], tuple[Array, Array, Array]]  # a node's chances, means and variances

    @property
    def noise_size(self) -> int:
        return 2 * len(self.count)

    def deviations(self, nodes: Array, noise: Array) -> Array:
        normal, choice = np.hsplit(noise, 2)
        out = super().deviations(nodes, normal)
        for node in np.unique(nodes):
            rows, (chance, mean, var) = nodes == node, self.table(node)
            k = np.arange(min(len(chance), out.shape[1]))
            ladder = (chance.cumsum(axis=1).clip(max=1) + np.arange(len(chance))[:, None]).ravel()
            picks = np.searchsorted(
                ladder, special.ndtr(choice[rows][:, k]).clip(1e-9, 1 - 1e-9) + k
            )
            draws = mean.flat[picks] + np.sqrt(var.flat[picks]) * normal[rows][:, k]
            out[rows, : len(k)] = draws - self.mean[node, k]
        return out


@dataclass(eq=False)
class StudentSequence(Sequence):
    prior: HeavyTailed
    normal = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.df, self.dof = self.prior.df, None
        if len(self.obs) > MAX_COEFFICIENTS:
            raise ValueError(
                f"the heavy-tailed prior takes at most {MAX_COEFFICIENTS:,} coefficients; "
                "priors.Sobolev() has no limit"
            )

    def _table(self, theta: Theta) -> tuple[Array, Array, Array]:
        """For one node, at each coefficient and node: log joint probability, mean and variance."""
        prior, noise = self.variance(np, theta, self.index), theta["sigma"] ** 2 / self.n
        # Reach each observation, unless it is too small to outweigh the prior's odds against.
        with np.errstate(divide="ignore"):
            need = np.log(self.obs**2 + noise) - np.log(self.kappa**2 * prior)
        reach = np.minimum(
            need.clip(0) + 20, self.obs**2 / noise / self.df + 50 / (self.df - 2)
        ).max()
        log_tau = np.arange(-5, min(reach, 650), min(STEP, self.df**-0.5))
        log_mass = special.log_softmax(-self.df / 2 * (log_tau + np.exp(-log_tau)))
        spread = np.outer(prior, np.exp(log_tau))
        kappa, obs = self.kappa[:, None], self.obs[:, None]
        total = kappa**2 * spread + noise
        gain = spread / total
        return log_mass - (np.log(total) + obs**2 / total) / 2, gain * kappa * obs, gain * noise

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        sigma = theta["sigma"]
        tables = (
            self._table(nodes_of(theta, k.start)) for k in batches(len(sigma), 1, "likelihood")
        )
        logp = np.array([special.logsumexp(table[0], axis=1).sum() for table in tables])
        return 2 * (self.residual_dof * np.log(sigma) - logp), self.residual_ss / sigma**2

    def observed(self, theta: Theta) -> Independent:
        values, alike = np.unique(np.column_stack([*theta.values()]), axis=0, return_inverse=True)

        @lru_cache(maxsize=1)
        def table(kind: int) -> tuple[Array, Array, Array]:
            log_joint, mean, var = self._table(dict(zip(theta, values[kind])))
            return special.softmax(log_joint, axis=1), mean, var

        first, second = np.empty((2, len(values), len(self.obs)))
        for kind in range(len(values)):
            chance, mean, var = table(kind)
            first[kind] = (chance * mean).sum(axis=1)
            second[kind] = (chance * (var + (mean - first[kind, :, None]) ** 2)).sum(axis=1)
        count = np.ones(len(self.obs))
        return ScaleMixtures(first[alike], second[alike], count, lambda node: table(alike[node]))

    def standard_draws(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        return rng.standard_t(self.df, shape)

    def unseen(self, theta: Theta, i: Array) -> Array:
        """Coefficients with no data are drawn as normals with the prior's variance."""
        return super().unseen(theta, i) * self.df / (self.df - 2)
