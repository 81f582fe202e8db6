"""Partially pooled curves. Stan twin: grouped_marginal.stan.

    population_a(x) = offset + [X(x), Phi(x)] coef_a,   flat on X, N(0, l_j) on Phi, for each arm a
    group_g(x)      = population_a(g)(x) + Psi(x) d_g,  d_gk ~ N(0, m_k)
    y_i             ~ N(group_g(i)(x_i), sigma^2 / weight_i)

Psi_k = cos(omega_k (t + 0.1)), and m_k is group_scale^2 times a share proportional to the
Matern-3/2 spectrum (3 + (omega_k group_length)^2)^-2. Each d_g is integrated out on its own, so
cost grows linearly with the number of groups.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from .._common import Array, Tensor, Theta, batches
from ..gaussian.compiled import kernel
from ..gaussian.mixture import Gaussians, Lanewise
from ..hyperpriors import Hyper
from .base import Query, Structure, Variables, columns, lanes_of, pymc_spare
from .design import Design

MARGIN = 0.1


@kernel
def _whiten(R: Array, Z: Array, ratio: Array) -> tuple:
    """L^-1 Z for each group, where L L' = I + R diag(ratio) R', and the sum of log det L L'."""
    groups, rows, width = Z.shape
    W, L, logdet = Z.copy(), np.zeros((rows, rows)), 0.0
    for g in range(groups):
        V = (R[g] * ratio) @ R[g].T
        for i in range(rows):
            for j in range(i + 1):
                rest = V[i, j] + (i == j)
                for k in range(j):
                    rest -= L[i, k] * L[j, k]
                L[i, j] = rest / L[j, j] if j < i else np.sqrt(max(rest, 1.0))
            for j in range(i):
                for k in range(width):
                    W[g, i, k] -= L[i, j] * W[g, j, k]
            for k in range(width):
                W[g, i, k] /= L[i, i]
            logdet += 2 * np.log(L[i, i])
    return W, logdet


@dataclass(eq=False)
class Grouped(Structure):
    design: Design
    x: Array
    y: Array
    weight: Array
    group: Array  # of each row, numbered so that arms are contiguous
    arm: Array  # of each group
    terms: int  # in a group's deviation
    offset: float
    hypers: tuple[Hyper, ...]
    dims: ClassVar = {"f": ("x",), "coef": ("by", "index")}
    lattice_dims = 4  # most nodes share their groups' part, so a lattice stays cheap
    pymc_mode = "NUMBA"  # the C backend would loop over the groups in Python

    def __post_init__(self) -> None:
        self.arms, self.omega = (
            int(self.arm.max()) + 1,
            np.pi / (1 + 2 * MARGIN) * np.arange(self.terms),
        )
        self.edges = np.searchsorted(self.arm, np.arange(self.arms + 1))
        self.p = self.design.degree + 1
        self.flat, width = self.arms * self.p, self.p + self.design.size + 1
        self.dof = len(self.y) - self.flat
        counts = np.bincount(self.group)
        rows = min(counts.max(), self.terms)
        # Rotate each group's rows so that only the first few involve its deviation.
        self.R, self.Z = (
            np.zeros((len(counts), rows, self.terms)),
            np.zeros((len(counts), rows, width)),
        )
        self.rest = np.zeros((self.arms, width, width))
        for g, own in enumerate(
            np.split(np.argsort(self.group, kind="stable"), counts.cumsum()[:-1])
        ):
            query, root = Query(self.x[own]), np.sqrt(self.weight[own, None])
            table = root * np.column_stack([*self.design.rows(query), self.y[own]])
            Q, R = np.linalg.qr(root * self._psi(query))
            self.R[g, : len(R)], self.Z[g, : len(R)] = R, Q.T @ table
            left = table - Q @ self.Z[g, : len(R)]
            self.rest[self.arm[g]] += left.T @ left
        self._reduced = lru_cache(maxsize=4096)(self._reduce)

    def _psi(self, query: Query) -> Array:
        angle = np.outer(self.design.time(query.at) + MARGIN, self.omega) + query.deriv * np.pi / 2
        return (self.omega / self.design.span) ** query.deriv * np.cos(angle)

    def shares(self, length: Tensor) -> Tensor:
        spectrum = (1 + (self.omega * length / self.design.span) ** 2 / 3) ** -2
        return (
            spectrum
            * np.where(self.omega > 0, 2, 1)
            / (2 * spectrum.sum(axis=-1, keepdims=True) - 1)
        )

    # NumPy

    def _reduce(self, log_length: float, log_ratio: float) -> tuple[Any, float]:
        """Each arm's Gram matrix of [X, Phi, y] with the groups integrated out, and their log det."""
        W, logdet = _whiten(self.R, self.Z, np.exp(2 * log_ratio) * self.shares(np.exp(log_length)))
        stacks = (W[a:b].reshape(-1, W.shape[2]) for a, b in zip(self.edges, self.edges[1:]))
        return self.rest + np.array([stack.T @ stack for stack in stacks]), logdet

    def _arms(self, theta: Theta) -> tuple[Array, Array, Array]:
        """Cholesky factors of each arm's ridge problem for coef / (sigma s); s; the groups' log det."""
        keys = np.log([theta["group_length"], theta["group_scale"] / theta["sigma"]]).T.round(11)
        gram, logdet = map(np.array, zip(*(self._reduced(*key) for key in keys.tolist())))
        s = np.sqrt(self.design.variance(np, columns(theta))) / theta["sigma"][:, None]
        s = np.pad(s, ((0, 0), (self.p, 1)), constant_values=1)[:, None]
        scaled, k = gram * s[..., None] * s[..., None, :], np.arange(s.shape[2])
        # The small multiple of the diagonal covers rounding in the Gram matrix.
        scaled[..., k, k] = scaled[..., k, k] * (1 + 1e-14 * len(k)) + ((k >= self.p) & (k < k[-1]))
        return np.linalg.cholesky(scaled), s[..., :-1], logdet

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        sigma = theta["sigma"]
        logdet, quad = 2 * self.dof * np.log(sigma), np.empty(len(sigma))
        for part in batches(len(sigma), 100, "likelihood"):
            L, _, groups = self._arms(lanes_of(theta, part))
            squares = np.diagonal(L, axis1=2, axis2=3) ** 2
            logdet[part] += groups + np.log(squares[..., :-1]).sum(axis=(1, 2))
            quad[part] = squares[..., -1].sum(axis=1) / sigma[part] ** 2
        return logdet, quad

    def _population(self, theta: Theta) -> tuple[Array, Array]:
        """The mean of each arm's coef, and a root with root' root as its covariance."""
        L, s, _ = self._arms(theta)
        root = np.linalg.inv(L[..., :-1, :-1]) * s[..., None, :]
        return (L[..., -1:, :-1] @ root)[..., 0, :], root * theta["sigma"][:, None, None, None]

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        return self._combine(theta, query, *self._population(theta))

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        coef = variables["coef"]
        return self._combine(theta, query, coef, np.zeros((*coef.shape[:2], 0, coef.shape[2])))

    def _combine(self, theta: Theta, query: Query, coef: Array, root: Array) -> Gaussians:
        """`query.part` weights curves keyed (arm, group): group None is the population, text is unseen."""
        part = query.part or tuple(((a, None), 1 / self.arms) for a in range(self.arms))
        rows, psi = np.hstack(self.design.rows(query._replace(part=None))).T, self._psi(query).T
        sd = theta["group_scale"][:, None] * np.sqrt(self.shares(theta["group_length"][:, None]))
        level = self.offset * sum(weight for _, weight in part) * (query.deriv == 0)
        mean = np.full((len(sd), len(query.at)), level)
        loads: dict[int, Array] = {}
        factors = []
        for (a, g), weight in part:
            loads[a] = loads.get(a, 0) + weight * rows
            if isinstance(g, str):
                factors.append(weight * sd[..., None] * psi)
            elif g is not None:
                scaled = self.R[g] * (sd / theta["sigma"][:, None])[:, None]
                inverse = np.linalg.inv(np.linalg.cholesky(np.eye(self.terms) + scaled.mT @ scaled))
                factors.append(weight * inverse * sd[:, None] @ psi)
                pull = (
                    (inverse @ scaled.mT @ self.Z[g]).mT
                    @ factors[-1]
                    / theta["sigma"][:, None, None]
                )
                mean, loads[a] = mean + pull[:, -1], loads[a] - pull[:, :-1]
        for a, load in loads.items():
            mean = mean + (coef[:, a, None] @ load)[:, 0]
            factors.append(root[:, a] @ load)
        factor = np.concatenate(factors, axis=1)
        return Lanewise(
            mean,
            np.einsum("gkm,gkm->gm", factor, factor),
            factor.shape[1],
            lambda g, z: z @ factor[g],
        )

    def lane_size(self, points: int) -> float:
        width = self.Z.shape[2]
        return self.arms * width * (points + 3 * width) + self.terms * points

    def check(self, theta: Theta, weights: Array, query: Query) -> None:
        if query.deriv > 1 and any(g is not None for (_, g), _ in query.part or ()):
            raise ValueError(
                "a group's curve has only one derivative; the population's prior may have more"
            )
        if np.abs(self.design.time(query.at) - 0.5).max() > 0.5 + MARGIN + 1e-9:
            raise ValueError(
                f"grouped curves reach only {MARGIN:.0%} of the data's range beyond its ends"
            )

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        if "coef" in variables:
            return variables
        drawn = []
        for part in batches(len(theta["sigma"]), 100, "draws"):
            mean, root = self._population(lanes_of(theta, part))
            drawn.append(mean + np.einsum("gak,gakj->gaj", rng.standard_normal(mean.shape), root))
        return {"coef": np.concatenate(drawn)}

    # PyMC

    def _pymc_arms(self, theta: Theta) -> tuple[Tensor, list[Tensor], Tensor]:
        import pytensor.tensor as pt

        ratio = (theta["group_scale"] / theta["sigma"]) ** 2 * self.shares(theta["group_length"])
        L = pt.linalg.cholesky(
            np.eye(self.R.shape[1]) + (self.R * ratio) @ self.R.transpose(0, 2, 1)
        )
        W = pt.linalg.solve_triangular(L, self.Z, lower=True, b_ndim=2)
        s = pt.concatenate(
            [np.ones(self.p), pt.sqrt(self.design.variance(pt, theta)) / theta["sigma"], [1.0]]
        )
        prior = np.diag(np.r_[np.zeros(self.p), np.ones(self.design.size), 0])
        stacks = (W[a:b].reshape((-1, len(prior))) for a, b in zip(self.edges, self.edges[1:]))
        arms = [
            pt.linalg.cholesky(prior + s[:, None] * (rest + M.T @ M) * s)
            for rest, M in zip(list(self.rest), stacks)
        ]
        return pt.log(pt.diagonal(L, axis1=1, axis2=2)).sum(), arms, s[:-1]

    def pymc(self, theta: Theta, form: str) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        groups, arms, _ = self._pymc_arms(theta)
        pm.Potential("y", -groups - sum(pt.log(pt.diag(L)[:-1]).sum() for L in arms))
        pymc_spare(theta["sigma"], sum(L[-1, -1] ** 2 for L in arms), self.dof)

    def pymc_conditional(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        (_, arms, s), z = (
            self._pymc_arms(theta),
            pm.Normal("z", shape=(self.arms, self.Z.shape[2] - 1)),
        )
        solve = pt.linalg.solve_triangular
        coef = [
            solve(L[:-1, :-1].T, L[-1, :-1] + theta["sigma"] * z[a], lower=False)
            for a, L in enumerate(arms)
        ]
        pm.Deterministic("coef", s * pt.stack(coef))

    # Stan

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        groups, rows, _ = self.R.shape
        sizes = {
            "P": self.p,
            "A": self.arms,
            "G": groups,
            "M": rows,
            "J": self.terms,
            "dof": self.dof,
        }
        data = {
            "arm": self.arm + 1,
            "R": self.R,
            "Z": self.Z,
            "rest": self.rest,
            "group_omega": self.omega,
        }
        return "grouped_marginal", self.design.stan([h.name for h in self.hypers]) | sizes | data

    def variables(self, form: str) -> tuple[str, ...]:
        return ("coef",)
