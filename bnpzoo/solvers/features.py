"""Regression on features.

    coef_j ~ N(0, l_j),   beta flat
    eta    = offset + X beta + Phi coef
    y_i    ~ N(eta_i, sigma^2 / weight_i),   or with `forward @ eta` as its mean

The marginal form works on the data's `Summary`, whose size does not grow with theirs.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import blas, lapack

from .._common import Array, Theta, batches, counted
from ..gaussian.laws import Gaussians, Nodewise, certain
from ..gaussian.marginal import MarginalLikelihood
from ..gaussian.mixture import BLOCK, Weights
from ..gaussian.triangular import ridge
from ..hyperpriors import Hyper
from ..likelihoods.correlation import Correlation
from ..terms.contrast import Query
from .base import NodeLaws, Solver, Variables, columns, node_count, nodes_of, noise_sd
from .design import Design
from .summary import Rows, Summary, absorb, sparse_gram, summarise

MILD = 1e8  # a trace of the ridge problem at which Cholesky still gives 8 decimals


@dataclass(eq=False)
class FeatureSpace(Solver):
    design: Design
    rows: Rows
    offset: float
    hypers: tuple[Hyper, ...]
    correlation: Correlation | None = None
    dims: ClassVar = {"f": ("x",), "coef": ("index",), "beta": ("power",)}
    points_at_once = 4096

    def __post_init__(self) -> None:
        self.data = summarise(self.design, self.rows, self.correlation)
        self.flat = len(self.data.beta0)
        self.dof = len(self.data.z) + self.data.residual_dof

    @cached_property
    def _solved(self) -> Callable[..., tuple[Array, Array]]:
        """Each curve of a fit asks about the same nodes, and an additive model has many curves."""
        room = BLOCK if self.additive else BLOCK / 8
        return lru_cache(maxsize=int(room / (self.design.size + 1) ** 2))(self._solve)

    @cached_property
    def _square(self) -> Array:
        """[R, z], padded to a square."""
        table = np.column_stack([self.data.R, self.data.z])
        return np.asfortranarray(np.pad(table, ((0, table.shape[1] - len(table)), (0, 0))))

    def _triangle(self, sd: Array, sigma: float) -> Array:
        """The QR factor of the ridge problem for coef / sd. It never squares the conditioning."""
        size = len(sd) + 1
        prior = np.eye(size, order="F")
        prior[-1, -1] = 0
        scaled = self._square * (np.append(sd, 1) / sigma)
        return lapack.dtpqrt(size, min(16, size), prior, scaled, overwrite_a=1, overwrite_b=1)[0]

    @cached_property
    def _gram(self) -> Array:
        return self._square.T @ self._square

    def _mild(self, s: Array) -> Any:
        """Whether Cholesky loses nothing at these scalings. A sparse design's summary came by it."""
        return s**2 @ np.diag(self._gram) < (1e5 * MILD if self.design.is_sparse else MILD)

    def _pivots(self, sd: Array, sigma: Array) -> Array:
        """The diagonals of `_triangle`; far sooner by Cholesky, in the nodes where that is accurate."""
        s = np.column_stack([sd, np.ones(len(sd))]).clip(1e-140 * sigma[:, None]) / sigma[:, None]
        mild, added = self._mild(s), s**-2
        added[:, -1] *= 1e-3  # keeps the last pivot from zero, and is taken off again
        pivots = np.empty(s.shape)
        pivots[mild] = s[mild] * ridge(self._gram[None], np.zeros(mild.sum(), int), added[mild])
        pivots[mild, -1] = np.sqrt((pivots[mild, -1] ** 2 - 1e-3).clip(0))
        for k in np.flatnonzero(~mild):
            pivots[k] = np.diag(self._triangle(sd[k], sigma[k]))
        return pivots

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        sd, sigma = np.sqrt(self.design.variance(np, columns(theta))), noise_sd(theta)
        pivots = np.empty((len(sigma), sd.shape[1] + 1))
        for part in batches(len(sigma), 16 * np.ceil(1e8 / pivots.shape[1] ** 3), "likelihood"):
            pivots[part] = self._pivots(sd[part], sigma[part])
        logdet = np.log(pivots[:, :-1] ** 2).sum(axis=1) + 2 * self.dof * np.log(sigma)
        return logdet, pivots[:, -1] ** 2 + self.data.residual_ss / sigma**2

    def _sketch(self, theta: Theta) -> tuple[Array, Array]:
        """The evidence if the features were orthogonal, which costs next to nothing."""
        (R, z, *_), sigma = self.data, noise_sd(theta)
        variance = self.design.variance(np, columns(theta))[:, : len(z)]
        ratio = variance * (np.diag(R) / sigma[:, None]) ** 2
        logdet = np.log1p(ratio).sum(axis=1) + 2 * self.dof * np.log(sigma)
        return logdet, ((1 / (1 + ratio)) @ z**2 + self.data.residual_ss) / sigma**2

    def marginal(self, hypers: tuple[Hyper, ...]) -> MarginalLikelihood:
        whole = super().marginal(hypers)
        orthogonal = all(hasattr(t.block, "local") for t in self.design.terms if t.size)
        if self.additive and orthogonal and self.dof > 4 * self.design.size:
            whole.survey = replace(whole, evidence=self._sketch)
        return whole

    def coefficient_moments(self, theta: Theta) -> tuple[Array, Array, Array]:
        _, mean, root = self._node(nodes_of(theta, 0))
        return mean, (root**2).sum(axis=0), np.diag(self._gram)[:-1]

    def _solve(self, *items: tuple[str, float]) -> tuple[Array, Array]:
        theta = dict(items)
        sd = np.sqrt(self.design.variance(np, theta))
        s = np.append(sd, 1) / noise_sd(theta)
        if self.design.is_sparse and self._mild(s):
            T = lapack.dpotrf(s[:, None] * self._gram * s + np.eye(len(s)), overwrite_a=1)[0]
        else:
            T = self._triangle(sd, noise_sd(theta))
        root = lapack.dtrtri(T[:-1, :-1])[0].T * sd if len(sd) else np.empty((0, 0))
        return T[:-1, -1] @ root, root

    def _node(self, theta: Theta) -> tuple[Any, Array, Array]:
        """For one node: its number of terms, the mean of coef, and root, with cov = root' root."""
        return None, *self._solved(*theta.items())

    def residuals(self, theta: Theta, rows: slice) -> Array:
        """Of some rows, from the posterior mean at one node."""
        coef, query = self._node(nodes_of(theta, 0))[1], self.rows.query(rows)
        both = np.r_[self.data.beta0 - self.data.beta_slope @ coef, coef]
        if not self.design.is_sparse:
            return self.rows.y[rows] - np.hstack(self.design.rows(query)) @ both
        sampled = rows == self.rows.sample
        index, values = (
            sparse_gram(self.design, self.rows)[1:] if sampled else self.design.sparse(query)
        )
        return self.rows.y[rows] - np.einsum(
            "kn,kn->n", (self.design.transform @ both)[index], values
        )

    def _state(self, state: Any) -> tuple[Design, Summary]:
        return self.design, self.data

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        return self._curve(lambda node: self._node(nodes_of(theta, node)), theta, query)

    def merged(self, theta: Theta, weights: Weights) -> tuple[NodeLaws, Weights]:
        """One node for each number of terms, with the mean and covariance of all that have it."""
        weight, node, multiplier = weights
        share, spread = np.bincount(node, weight), np.bincount(node, weight * multiplier**2)
        states = np.unique(theta.get("terms", 0 * share), return_inverse=True)[1]
        total, laws = np.bincount(states, share), []
        for k, mass in enumerate(total):
            own, coefs = np.flatnonzero(states == k), []
            T = np.empty(0)
            for g in own:
                state, coef, root = self._node(nodes_of(theta, g))
                T = absorb(T, np.sqrt(spread[g] / mass) * root)
                coefs.append(coef)
            mean = share[own] @ coefs / mass
            laws.append((state, mean, absorb(T, np.sqrt(share[own, None] / mass) * (coefs - mean))))
        amplitudes = {
            h.name: np.sqrt(np.bincount(states, spread * theta[h.name] ** 2) / total)
            for h in self.hypers
            if h.amplitude
        }

        def nodes(block: slice, query: Query) -> Gaussians:
            return self._curve(laws[block].__getitem__, nodes_of(amplitudes, block), query)

        return nodes, Weights.equal(len(total))._replace(weight=total)

    def _curve(self, node_of: Callable[[int], tuple], theta: Theta, query: Query) -> Gaussians:
        @cache
        def matrices(state: Any) -> tuple[Array, Array, Array, Array | None]:
            """The curve as base + (coef @ per_coef + noise @ per_beta) @ table, where None is I."""
            design, data = self._state(state)
            X, Phi = design.rows(query)
            table, both = None, np.hstack([X, Phi])
            used = np.flatnonzero(both.any(axis=0))
            if 2 * len(used) < both.shape[1] and len(used) < len(X):  # one term among others
                table = np.ascontiguousarray(both[:, used]).T
                X, Phi = np.hsplit(np.eye(both.shape[1])[used], [design.flat])
            return X @ data.beta0, (Phi - X @ data.beta_slope).T, (X @ data.root).T, table

        kept = int(BLOCK / (self.design.size + 1) / len(query.at)) if self.additive else 1

        @lru_cache(maxsize=max(kept, 1))
        def law(node: int) -> tuple[Array, Array]:
            state, coef, root = node_of(node)
            base, per_coef, per_beta, table = matrices(state)
            mean, factor = (
                base + coef @ per_coef,
                np.concatenate([sigma[node] * per_beta, root @ per_coef]),
            )
            if table is None:
                return mean, factor
            return mean @ table, blas.dtrmm(1.0, lapack.dgeqrf(factor)[0][: len(table)], table)

        sigma, size = noise_sd(theta), 0
        mean, var = np.empty((2, len(sigma), len(query.at)))
        for node in range(len(mean)):
            mean[node], factor = law(node)
            var[node], size = np.einsum("km,km->m", factor, factor), max(size, len(factor))
        laws = Nodewise(mean, var, size, lambda g, z: z[:, : len(law(g)[1])] @ law(g)[1])
        return self._finish(theta, query, laws)

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        mean = np.zeros((node_count(theta), len(query.at)))
        states = theta.get("terms", np.zeros(len(mean), int))
        for state in np.unique(states):
            (X, Phi), rows = self._state(state)[0].rows(query), states == state
            mean[rows] += variables["coef"][rows, : Phi.shape[1]] @ Phi.T if Phi.size else 0
            mean[rows] += variables["beta"][rows] @ X.T if self.flat else 0
        return self._finish(theta, query, certain(mean))

    def _finish(self, theta: Theta, query: Query, laws: Nodewise) -> Gaussians:
        laws.mean += self.offset * self.design.level(query)
        return laws

    def prior_variables(self, theta: Theta, rng: np.random.Generator) -> Variables:
        sd = np.sqrt(self.design.variance(np, columns(theta)))
        return {"coef": sd * rng.standard_normal(sd.shape), "beta": np.zeros((len(sd), self.flat))}

    def node_size(self, points: int) -> float:
        return 4 * points

    def check(self, theta: Theta, weights: Array, query: Query) -> None:
        self.design.check(query)

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        if "coef" in variables or "beta" in variables:
            return variables
        count = node_count(theta)
        coef, beta = np.zeros((count, self.design.size)), np.empty((count, self.flat))
        kinds, alike = np.unique(np.column_stack([*theta.values()]), axis=0, return_inverse=True)
        for kind in counted(len(kinds), 50, "draws"):
            rows = np.flatnonzero(alike == kind)
            own = nodes_of(theta, rows[0])
            state, mean, root = self._node(own)
            data = self._state(state)[1]
            drawn = mean + rng.standard_normal((len(rows), len(mean))) @ root
            beta_noise = noise_sd(own) * rng.standard_normal((len(rows), self.flat)) @ data.root.T
            coef[rows, : len(mean)], beta[rows] = (
                drawn,
                data.beta0 - drawn @ data.beta_slope.T + beta_noise,
            )
        return {name: v for name, v in (("coef", coef), ("beta", beta)) if v.size}
