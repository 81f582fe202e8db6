"""Partially pooled curves. Stan twin: grouped_marginal.stan.

    population_a(x) = offset + [X(x), Phi(x)] coef_a,   flat on X, N(0, l_j) on Phi, for each arm a
    group_g(x)      = population_a(g)(x) + Psi(x) d_g,  d_gk ~ N(0, m_k)
    y_i             ~ N(group_g(i)(x_i), sigma^2 / weight_i)

Psi_k = cos(omega_k (t + 0.1)), and m_k is group_scale^2 times a share proportional to the
Matern-3/2 spectrum (3 + (omega_k group_length)^2)^-2. Each d_g is integrated out on its own, so
cost grows linearly with the number of groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import lapack

from .._common import Array, Tensor, Theta, batches
from ..bases.sinusoids import sinusoids
from ..gaussian.laws import Gaussians, Lanewise
from ..gaussian.mixture import BLOCK
from ..gaussian.triangular import Whitener, column_packs, project, ridge
from ..hyperpriors import Hyper
from .base import Query, Structure, Variables, columns, lanes_of, pymc_spare
from .design import Design

MARGIN = 0.1


def undo(L: Array, v: Array) -> Array:
    """The coefficients that an arm's factor L whitens to v."""
    return lapack.dtrtrs(L[:-1, :-1].T, v.T)[0].T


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
    points_at_once = 4096
    costly = ("group_length", "group_scale")
    pymc_mode = "NUMBA"  # the C backend would loop over the groups in Python

    def __post_init__(self) -> None:
        self.arms, self.p = int(self.arm.max()) + 1, self.design.degree + 1
        self.omega = np.pi / (1 + 2 * MARGIN) * np.arange(self.terms)
        self.edges = np.searchsorted(self.arm, np.arange(self.arms + 1))
        self.flat, width = self.arms * self.p, self.p + self.design.size + 1
        self.dof = len(self.y) - self.flat
        shape = len(self.arm), min(np.bincount(self.group).max(), self.terms)
        self.R, self.Z = np.zeros((*shape, self.terms)), np.zeros((*shape, width))
        self.rest = np.zeros((self.arms, width, width))
        self.bundles = list(self._bundles(width))
        for groups, rows in self.bundles:  # rotate, so that only the first rows involve a deviation
            psi, table = self.tables(rows)
            Q, R = np.linalg.qr(psi)
            self.R[groups, : R.shape[1]], self.Z[groups, : R.shape[1]] = R, (Z := Q.mT @ table)
            left = (table - Q @ Z).reshape(-1, width)
            self.rest[self.arm[groups[0]]] += left.T @ left
        self._whiten = Whitener(self.R, self.Z)
        self._reduced = lru_cache(maxsize=int(BLOCK / self.rest.size) + 1)(self._reduce)

    def _bundles(self, width: int) -> Iterator[tuple[Array, Array]]:
        """Groups of one arm and one size, with the numbers of their rows."""
        order, counts = np.argsort(self.group, kind="stable"), np.bincount(self.group)
        starts = counts.cumsum() - counts
        for arm, count in np.unique(np.column_stack([self.arm, counts]), axis=0):
            alike = np.flatnonzero((self.arm == arm) & (counts == count))
            for part in batches(len(alike), 1e6 / (count * width)):
                yield alike[part], order[starts[alike[part], None] + np.arange(count)]

    def tables(self, rows: Array) -> tuple[Array, Array]:
        """Psi and [X, Phi, y] for a bundle's rows, times the roots of their weights."""
        query, root = Query(self.x[rows.ravel()]), np.sqrt(self.weight[rows, None])
        table = np.column_stack([*self.design.rows(query), self.y[rows.ravel()]])
        psi, table = (values.reshape(*rows.shape, -1) for values in (self._psi(query), table))
        return root * psi, root * table

    def _psi(self, query: Query) -> Array:
        t = self.design.time(query.at) + MARGIN
        return sinusoids(t, self.omega, 0 * self.omega, query.deriv) / self.design.span**query.deriv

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
        W, logdet = self._whiten(np.exp(2 * log_ratio) * self.shares(np.exp(log_length)))
        stacks = (W[a:b].reshape(-1, W.shape[2]) for a, b in zip(self.edges, self.edges[1:]))
        gram = self.rest + np.array([stack.T @ stack for stack in stacks])
        np.einsum("aii->ai", gram)[:] *= 1 + 1e-14 * gram.shape[1]  # covers its rounding
        return gram, logdet

    def _keys(self, theta: Theta) -> list[tuple[float, float]]:
        """All that the groups' part of each lane depends on. Many lanes of a lattice share it."""
        logs = np.log([theta["group_length"], theta["group_scale"] / theta["sigma"]]).round(11)
        return list(zip(*logs.tolist()))

    def prior_ratio(self, theta: Theta) -> Array:
        """Each lane's prior variances of the population's coefficients, over the noise's."""
        variance = self.design.variance(np, columns(theta))
        return (variance / theta["sigma"][:, None] ** 2).clip(1e-280)

    def arm_factors(self, theta: Theta, whole: bool = True) -> tuple[Array, Array]:
        """Cholesky factors of each arm's ridge problem, and the rest of the log determinant."""
        numbers: dict[tuple, int] = {}
        own = np.array([numbers.setdefault(key, len(numbers)) for key in self._keys(theta)])
        grams, logdet = zip(*(self._reduced(*key) for key in numbers))
        ratio = self.prior_ratio(theta)
        added = np.zeros((len(own), self.arms, self.Z.shape[2]))
        added[..., self.p : -1] = 1 / ratio[:, None]
        which = (own[:, None] * self.arms + np.arange(self.arms)).ravel()
        L = ridge(np.concatenate(grams), which, added.reshape(len(which), -1), whole)
        rest = np.array(logdet)[own] + self.arms * np.log(ratio).sum(axis=1)
        return L.reshape(len(own), self.arms, *L.shape[1:]), rest

    def _batches(self, theta: Theta, task: str) -> Iterator[Theta]:
        parts = batches(len(theta["sigma"]), 16 * np.ceil(1e5 / self.rest.size), task)
        return (lanes_of(theta, part) for part in parts)

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        terms = []
        for own in self._batches(theta, "likelihood"):
            pivots, rest = self.arm_factors(own, whole=False)
            terms += [
                (rest + 2 * np.log(pivots[..., :-1]).sum((1, 2)), (pivots[..., -1] ** 2).sum(1))
            ]
        logdet, quad = np.concatenate(terms, axis=1)
        return logdet + 2 * self.dof * np.log(theta["sigma"]), quad / theta["sigma"] ** 2

    def _loads(
        self, key: tuple, part: tuple, rows: Array, psi: Array, level: float
    ) -> tuple[Array, dict, Array]:
        """The curve as shift + sum_a coef_a @ loads[a] + sigma * noise @ own, given the groups' key."""
        length, ratio = np.exp(key)
        sd = ratio * np.sqrt(self.shares(length))
        shift, own = np.full(rows.shape[1], level), [psi[:0]]
        loads: dict[int, Array] = {}
        for (a, g), weight in part:
            loads[a] = loads.get(a, 0) + weight * rows
            if isinstance(g, str):
                own.append(weight * sd[:, None] * psi)
            elif g is not None:
                scaled = self.R[g] * sd
                L = np.linalg.cholesky(np.eye(self.terms) + scaled.T @ scaled)
                inverse = lapack.dtrtri(L, lower=1)[0]
                own.append(weight * inverse * sd @ psi)
                pull = (inverse @ scaled.T @ self.Z[g]).T @ own[-1]
                shift, loads[a] = shift + pull[-1], loads[a] - pull[:-1]
        return shift, loads, np.vstack(own)

    def pieces(self, theta: Theta, query: Query) -> tuple[Any, list]:
        """`_loads` at these points as a function of the key, and each lane's key.

        `query.part` weights curves keyed (arm, group): group None is the population, text is unseen.
        """
        part = query.part or tuple(((a, None), 1 / self.arms) for a in range(self.arms))
        rows, psi = np.hstack(self.design.rows(query._replace(part=None))).T, self._psi(query).T
        level = self.offset * sum(weight for _, weight in part) * (query.deriv == 0)
        keys = self._keys(theta)
        if all(g is None for (_, g), _ in part):
            keys = keys[:1] * len(keys)
        return lru_cache(maxsize=1)(lambda key: self._loads(key, part, rows, psi, level)), keys

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        (pieces, keys), sigma, points = self.pieces(theta, query), theta["sigma"], len(query.at)
        L, moments = self.arm_factors(theta)[0], column_packs(np.zeros((len(keys), 2, points)))
        mean, var = moments.reshape(len(keys), 2, -1)[..., :points].swapaxes(0, 1)
        for key, run in groupby(range(len(keys)), keys.__getitem__):
            (shift, loads, own), lanes = pieces(key), list(run)
            alike = slice(lanes[0], lanes[-1] + 1)
            mean[alike], var[alike] = shift, np.einsum("km,km->m", own, own)
            for a, load in loads.items():
                columns = column_packs(load)
                project(L[alike, a], columns, moments[alike], np.empty_like(columns))

        def spread(k: int, z: Array) -> Array:
            _, loads, own = pieces(keys[k])
            mine, *rest = np.split(
                sigma[k] * z, len(own) + (len(L[k, 0]) - 1) * np.arange(len(loads)), 1
            )
            coef = (undo(L[k, a], v) for a, v in zip(loads, rest))
            return mine @ own + sum(c @ load for c, load in zip(coef, loads.values()))

        size = len(own) + sum(map(len, loads.values()))
        return Lanewise(mean, sigma[:, None] ** 2 * var, size, spread)

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        (pieces, keys), sigma = self.pieces(theta, query), theta["sigma"]
        mean, var = np.empty((2, len(keys), len(query.at)))
        for k, (key, coef) in enumerate(zip(keys, variables["coef"])):
            shift, loads, own = pieces(key)
            mean[k] = shift + sum(coef[a] @ load for a, load in loads.items())
            var[k] = sigma[k] ** 2 * np.einsum("km,km->m", own, own)
        return Lanewise(mean, var, len(own), lambda k, z: sigma[k] * z @ pieces(keys[k])[2])

    def lane_size(self, points: int) -> float:
        return 3 * self.rest.size + 2 * points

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
        for own in self._batches(theta, "draws"):
            L = self.arm_factors(own)[0]
            v = rng.normal(L[..., -1, :-1], own["sigma"][:, None, None])
            drawn += [list(map(undo, *lane)) for lane in zip(L, v)]
        return {"coef": np.array(drawn)}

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
