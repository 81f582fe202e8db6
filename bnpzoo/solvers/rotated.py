"""Regression on features whose coefficients share one variance.

    coef ~ N(0, scale^2 I),   z ~ N(R coef, sigma^2 I),   R = U diag(s) V'

In the axes U and V the terms are independent, so a likelihood costs O(features). There may be
several designs, one for each number of terms, which is then summed out.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .._common import Array, Theta, batches
from ..bases.representers import Representers
from ..gaussian.laws import Gaussians, Nodewise
from ..terms.contrast import Query
from .design import Design, values_of
from .features import FeatureSpace
from .summary import Summary, summarise


@dataclass(eq=False)
class Rotated(FeatureSpace):
    smaller: list[Design] = field(default_factory=list)  # besides `design`, which is the largest

    def __post_init__(self) -> None:
        super().__post_init__()
        self.term = next(term for term in self.design.terms if term.size)
        self.designs = [*self.smaller, self.design]
        steps = batches(len(self.smaller), 1, "designs")
        self.summaries = [*(summarise(self.smaller[k.start], self.rows) for k in steps), self.data]
        count, size = len(self.designs), self.design.size
        self.sizes = [design.size for design in self.designs]
        self.s, self.z = np.zeros((2, count, size))
        self.V, self.beta_slope = np.zeros((count, size, size)), np.zeros((count, self.flat, size))
        self.rest = np.array([data.residual_ss for data in self.summaries])
        for k, (data, own) in enumerate(zip(self.summaries, self.sizes)):
            U, s, Vt = np.linalg.svd(data.R)
            self.s[k, : len(s)], self.z[k, : len(s)] = s, data.z @ U
            self.V[k, :own, :own], self.beta_slope[k, :, :own] = Vt.T, data.beta_slope

    def scale(self, theta: Theta) -> Any:
        return self.term.own(theta)["scale"]

    def _terms(self, scale: Array, sigma: Array) -> tuple[Array, Array]:
        ratio = (self.s * (scale / sigma)[:, None, None]) ** 2
        logdet = np.log1p(ratio).sum(axis=-1) + 2 * self.dof * np.log(sigma)[:, None]
        return logdet, ((self.z**2 / (1 + ratio)).sum(axis=-1) + self.rest) / sigma[:, None] ** 2

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        parts = batches(len(theta["sigma"]), 1e5 / self.s.size)
        terms = [self._terms(self.scale(theta)[part], theta["sigma"][part]) for part in parts]
        logdet, quad = np.concatenate(terms, axis=1)
        return logdet, quad

    def position(self, terms: Any) -> int:
        return self.sizes.index(terms) if self.smaller else 0

    def _node(self, theta: Theta) -> tuple[Any, Array, Array]:
        k = self.position(theta.get("terms"))
        own = self.sizes[k]
        s, z, V = self.s[k, :own], self.z[k, :own], self.V[k, :own, :own]
        sd = (self.scale(theta) ** -2 + (s / theta["sigma"]) ** 2) ** -0.5
        mean = V @ (sd**2 * s * z) / theta["sigma"] ** 2
        return own, mean, (sd[:, None] * V.T)

    def _finish(self, theta: Theta, query: Query, laws: Nodewise) -> Gaussians:
        """Add the part of the prior that the features leave out."""
        term, deriv, size = self.term, query.deriv, laws.size
        super()._finish(theta, query, laws)
        contrast, block = query.contrast or self.design.whole, term.block
        if not isinstance(block, Representers) or term.name not in contrast.varying:
            return laws
        t = term.time(values_of(term.along, query.at, contrast))
        scale = contrast.weight(str(term.name)) * self.scale(theta) / term.span**deriv

        @cache
        def root() -> Array:  # by pivoted Cholesky, as the remainder is singular at the knots
            U, order, rank, _ = lapack.dpstrf(block.remainder(t, deriv, whole=True))
            return np.triu(U)[:rank, np.argsort(order)]

        def spread(g: int, z: Array) -> Array:
            return laws.spread(g, z) + scale[g] * z[:, size : size + len(root())] @ root()

        var = laws.var + np.outer(scale**2, block.remainder(t, deriv, whole=False))
        return Nodewise(laws.mean, var, size + len(t), spread)

    def _state(self, state: Any) -> tuple[Design, Summary]:
        k = self.position(state)
        return self.designs[k], self.summaries[k]
