"""Regression with many groups, or with separate arms.

    eta_i = offset + [X_i, Phi_i] coef_a(i) + Psi_i d_g(i),     for row i of arm a and group g
    coef_a: flat on X, N(0, l_j) on Phi;     d_gk ~ N(0, m_k)
    y_i   ~ N(eta_i, sigma^2 / weight_i)

Each d_g is integrated out on its own, so cost grows linearly with the number of groups. Arms that
share no coefficient are solved apart; otherwise all the rows count as one arm.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._common import Array, Theta, batches
from ..data.columns import Column
from ..gaussian.laws import Gaussians, Nodewise
from ..gaussian.mixture import BLOCK
from ..gaussian.triangular import Whitener, column_packs, project, ridge
from ..hyperpriors import Hyper
from ..terms.contrast import Contrast, Level, Query
from .base import Solver, Variables, columns, nodes_of
from .design import Design, values_of
from .summary import Rows


def undo(L: Array, v: Array) -> Array:
    """The coefficients that an arm's factor L whitens to v."""
    return lapack.dtrtrs(L[:-1, :-1].T, v.T)[0].T


class Loads(NamedTuple):
    """A curve as shift + sum_a coef_a @ shared[a] + sigma * the groups' own noise.

    Each of `own` is a factor, and which of some groups each point takes its noise from.
    """

    shift: Array
    shared: dict[int, Array]
    own: list[tuple[Array, Array]]

    @property
    def var(self) -> Array:
        return sum((np.einsum("km,km->m", F, F) for F, _ in self.own), 0 * self.shift)

    @property
    def noise_size(self) -> int:
        return sum(len(F) * (which.max() + 1) for F, which in self.own)

    def noise(self, z: Array) -> Array:
        total, used = np.zeros((len(z), len(self.shift))), 0
        for F, which in self.own:
            if which.any():
                total += sum(z[:, used + len(F) * which + k] * row for k, row in enumerate(F))
            else:
                total += z[:, used : used + len(F)] @ F
            used += len(F) * (which.max() + 1)
        return total


@dataclass(eq=False)
class Grouped(Solver):
    design: Design  # of [X, Phi]; split, if the arms are solved apart
    deviations: Design  # of Psi
    rows: Rows
    offset: float
    hypers: tuple[Hyper, ...]
    dims: ClassVar = {"f": ("x",), "coef": ("by", "index")}
    lattice_dims = 4  # most nodes share their groups' part, so a lattice stays cheap
    points_at_once = 4096

    def __post_init__(self) -> None:
        by = self.design.terms[0].factor if self.design.split else None
        factor = next((term.factor for term in self.deviations.terms), by)
        assert factor
        self.by, self.factor, self.arms = by, factor, len(by.levels or ()) if by else 1
        arm = np.zeros(len(factor.levels or ()), int)
        arm[factor.codes] = by.codes if by else 0
        self.arm = np.sort(arm)  # groups are numbered afresh, so that arms are contiguous
        self.number = np.argsort(np.argsort(arm, kind="stable"))
        self.edges = np.searchsorted(self.arm, np.arange(self.arms + 1))
        own = {t.prefix + name for t in self.deviations.terms for name in t.hyper_names}
        self.group_hypers = [h for h in self.hypers if h.name in own]
        self.expensive = tuple(h.name for h in self.group_hypers)
        self.p, self.terms = self.design.flat, max(self.deviations.size, 1)
        self.flat, width = self.arms * self.p, self.p + self.design.size + 1
        self.dof = len(self.rows.y) - self.flat
        shape = len(self.arm), min(np.bincount(factor.codes).max(), self.terms)
        self.R, self.Z = np.zeros((*shape, self.terms)), np.zeros((*shape, width))
        self.rest = np.zeros((self.arms, width, width))
        self.bundles = list(self._bundles(self.number[factor.codes], width))
        for groups, rows in self.bundles:  # rotate, so that only the first rows involve a deviation
            psi, table = self.tables(rows)
            Q, R = np.linalg.qr(psi)
            self.R[groups, : R.shape[1]], self.Z[groups, : R.shape[1]] = R, (Z := Q.mT @ table)
            left = (table - Q @ Z).reshape(-1, width)
            self.rest[self.arm[groups[0]]] += left.T @ left
        self._whiten = Whitener(self.R, self.Z)
        self._reduced = lru_cache(maxsize=int(BLOCK / self.rest.size) + 1)(self._reduce)

    def _bundles(self, group: Array, width: int) -> Iterator[tuple[Array, Array]]:
        """Groups of one arm and one size, with the numbers of their rows."""
        order, counts = np.argsort(group, kind="stable"), np.bincount(group)
        starts = counts.cumsum() - counts
        for arm, count in np.unique(np.column_stack([self.arm, counts]), axis=0):
            alike = np.flatnonzero((self.arm == arm) & (counts == count))
            for part in batches(len(alike), 1e6 / (count * width)):
                yield alike[part], order[starts[alike[part], None] + np.arange(count)]

    def tables(self, rows: Array) -> tuple[Array, Array]:
        """Psi and [X, Phi, y] for a bundle's rows, times the roots of their weights."""
        query, root = self.rows.query(rows.ravel()), np.sqrt(self.rows.weight[rows, None])
        table = np.column_stack([*self.design.rows(query), self.rows.y[rows.ravel()]])
        psi = self.deviations.rows(query)[1] if self.deviations.size else 0 * table[:, :1]
        return root * psi.reshape(*rows.shape, -1), root * table.reshape(*rows.shape, -1)

    def keys(self, theta: Theta) -> list[tuple]:
        """All that the groups' part of each node depends on. Many nodes of a lattice share it."""
        sigma = theta["sigma"]
        own = [theta[h.name] / (sigma if h.amplitude else 1) for h in self.group_hypers]
        return list(map(tuple, np.log(own).round(11).reshape(-1, len(sigma)).T.tolist()))

    def group_ratio(self, key: tuple) -> Array:
        """The variances of a group's coefficients, over the noise's."""
        theta = dict(zip(self.expensive, np.exp(key)))
        return self.deviations.variance(np, theta) if key else np.zeros(1)

    def _reduce(self, key: tuple) -> tuple[Array, float]:
        """Each arm's Gram matrix of [X, Phi, y] with the groups integrated out, and their log det."""
        W, logdet = self._whiten(self.group_ratio(key))
        stacks = (W[a:b].reshape(-1, W.shape[2]) for a, b in zip(self.edges, self.edges[1:]))
        gram = self.rest + np.array([stack.T @ stack for stack in stacks])
        np.einsum("aii->ai", gram)[:] *= 1 + 1e-14 * gram.shape[1]  # covers its rounding
        return gram, logdet

    def prior_ratio(self, theta: Theta) -> Array:
        """Each node's prior variances of the shared coefficients, over the noise's."""
        variance = self.design.variance(np, columns(theta))
        return (variance / theta["sigma"][:, None] ** 2).clip(1e-280)

    def arm_factors(self, theta: Theta, whole: bool = True) -> tuple[Array, Array]:
        """Cholesky factors of each arm's ridge problem, and the rest of the log determinant."""
        numbers: dict[tuple, int] = {}
        own = np.array([numbers.setdefault(key, len(numbers)) for key in self.keys(theta)])
        grams, logdet = zip(*map(self._reduced, numbers))
        ratio = self.prior_ratio(theta)
        added = np.zeros((len(own), self.arms, self.Z.shape[2]))
        added[..., self.p : -1] = 1 / ratio[:, None]
        which = (own[:, None] * self.arms + np.arange(self.arms)).ravel()
        L = ridge(np.concatenate(grams), which, added.reshape(len(which), -1), whole)
        rest = np.array(logdet)[own] + self.arms * np.log(ratio).sum(axis=1)
        return L.reshape(len(own), self.arms, *L.shape[1:]), rest

    def _batches(self, theta: Theta, task: str) -> Iterator[Theta]:
        parts = batches(len(theta["sigma"]), 16 * np.ceil(1e5 / self.rest.size), task)
        return (nodes_of(theta, part) for part in parts)

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        terms = []
        for own in self._batches(theta, "likelihood"):
            pivots, rest = self.arm_factors(own, whole=False)
            terms += [
                (rest + 2 * np.log(pivots[..., :-1]).sum((1, 2)), (pivots[..., -1] ** 2).sum(1))
            ]
        logdet, quad = np.concatenate(terms, axis=1)
        return logdet + 2 * self.dof * np.log(theta["sigma"]), quad / theta["sigma"] ** 2

    def coefficient_moments(self, theta: Theta) -> tuple[Array, Array, Array]:
        """Of Phi's coefficients. Among arms, each is given for the one that says most of it."""
        L, own = self.arm_factors(theta)[0][0], slice(self.p, None)
        mean = np.array([undo(arm, arm[-1, :-1]) for arm in L])[:, own]
        var = theta["sigma"] ** 2 * (np.linalg.inv(L[:, :-1, :-1]) ** 2).sum(axis=1)[:, own]
        size = np.einsum("aii->ai", self._reduced(self.keys(theta)[0])[0])[:, self.p : -1]
        return np.abs(mean).max(axis=0), var.min(axis=0), size.max(axis=0)

    def _by_level(
        self, design: Design, factor: Column | None, query: Query
    ) -> Iterator[tuple[Array | str, Array]]:
        """For each level in a query, or for the points' own: that level, and its columns."""
        contrast, pieces = query.contrast or design.whole, dict[Level, list]()
        for _, piece, weight in design.pieces(query):
            pieces.setdefault(piece.level if factor else 0, []).append((piece, weight))
        for level, own in pieces.items():
            table = np.hstack(
                design.rows(query._replace(contrast=Contrast((*own,), contrast.columns)))
            )
            if factor and level is None:
                yield values_of((factor,), query.at, contrast).astype(np.intp), table.T
            else:
                yield level if isinstance(level, str) else np.full(len(table), level), table.T

    def loads(self, query: Query) -> tuple[Callable[[tuple], Loads], bool]:
        """A curve's `Loads` as a function of the groups' key, and whether they depend on that."""
        shift = np.full(len(query.at), self.offset * self.design.level(query))
        fixed: dict[int, Array] = {}

        def add(shared: dict[int, Array], arms: Array, table: Array) -> None:
            found = np.unique(arms).tolist()
            for a in found:
                shared[a] = shared.get(a, 0) + (table if len(found) == 1 else table * (arms == a))

        for arms, table in self._by_level(self.design, self.by, query):
            add(fixed, np.asarray(arms), table)
        deviations = list(self._by_level(self.deviations, self.factor, query))

        @lru_cache(maxsize=1)
        def at(key: tuple) -> Loads:
            found, sd = Loads(shift.copy(), dict(fixed), []), np.sqrt(self.group_ratio(key))
            for codes, psi in deviations:
                if isinstance(codes, str):  # an unseen group has only its prior
                    found.own.append((sd[:, None] * psi, np.zeros(1, int)))
                    continue
                groups, which = np.unique(self.number[codes], return_inverse=True)
                scaled = self.R[groups] * sd
                inverse = np.linalg.inv(np.linalg.cholesky(np.eye(len(sd)) + scaled.mT @ scaled))
                F = _pointwise(inverse * sd, which, psi)
                pull = _pointwise((inverse @ scaled.mT @ self.Z[groups]).mT, which, F)
                found.shift[:] += pull[-1]
                add(found.shared, self.arm[groups][which], -pull[:-1])
                found.own.append((F, which))
            return found

        return at, bool(deviations)

    def _loads_of(self, theta: Theta, query: Query) -> tuple[Callable[[tuple], Loads], list[tuple]]:
        (loads, varies), keys = self.loads(query), self.keys(theta)
        return loads, keys if varies else keys[:1] * len(keys)

    def curve(self, theta: Theta, query: Query) -> Gaussians:
        (loads, keys), sigma, points = self._loads_of(theta, query), theta["sigma"], len(query.at)
        L, moments = self.arm_factors(theta)[0], column_packs(np.zeros((len(keys), 2, points)))
        mean, var = moments.reshape(len(keys), 2, -1)[..., :points].swapaxes(0, 1)
        for key, run in groupby(range(len(keys)), keys.__getitem__):
            found, nodes = loads(key), list(run)
            alike = slice(nodes[0], nodes[-1] + 1)
            mean[alike], var[alike] = found.shift, found.var
            for a, load in found.shared.items():
                columns = column_packs(load)
                project(L[alike, a], columns, moments[alike], np.empty_like(columns))
        width, used = L.shape[-1] - 1, found.noise_size

        def spread(k: int, z: Array) -> Array:
            own, z = loads(keys[k]), sigma[k] * z
            arms = zip(own.shared.items(), range(used, z.shape[1], width))
            return own.noise(z) + sum(undo(L[k, a], z[:, j : j + width]) @ M for (a, M), j in arms)

        return Nodewise(mean, sigma[:, None] ** 2 * var, used + width * len(found.shared), spread)

    def given(self, theta: Theta, variables: Variables, query: Query) -> Gaussians:
        (loads, keys), sigma = self._loads_of(theta, query), theta["sigma"]
        mean, var = np.empty((2, len(keys), len(query.at)))
        for k, (key, coef) in enumerate(zip(keys, variables["coef"])):
            found = loads(key)
            mean[k] = found.shift + sum(coef[a] @ load for a, load in found.shared.items())
            var[k] = sigma[k] ** 2 * found.var
        return Nodewise(
            mean, var, found.noise_size, lambda k, z: sigma[k] * loads(keys[k]).noise(z)
        )

    def prior_variables(self, theta: Theta, rng: np.random.Generator) -> Variables:
        """Of the shared terms. A group's own curve would still be drawn given its data."""
        sd = np.pad(np.sqrt(self.design.variance(np, columns(theta))), ((0, 0), (self.p, 0)))
        return {"coef": rng.normal(0, np.repeat(sd[:, None], self.arms, axis=1))}

    def node_size(self, points: int) -> float:
        return 3 * self.rest.size + 2 * points

    def check(self, theta: Theta, weights: Array, query: Query) -> None:
        self.design.check(query)
        self.deviations.check(query)

    def complete(self, theta: Theta, variables: Variables, rng: np.random.Generator) -> Variables:
        if "coef" in variables:
            return variables
        drawn = []
        for own in self._batches(theta, "draws"):
            L = self.arm_factors(own)[0]
            v = rng.normal(L[..., -1, :-1], own["sigma"][:, None, None])
            drawn += [list(map(undo, *node)) for node in zip(L, v)]
        return {"coef": np.array(drawn)}


def _pointwise(matrices: Array, which: Array, table: Array) -> Array:
    """Column m of `table`, times matrices[which[m]]."""
    if len(matrices) == 1:
        return matrices[0] @ table
    return np.einsum("mij,jm->im", matrices[which], table)
