"""Regression on features whose coefficients share one variance. Stan twin: rotated_marginal.stan.

    coef ~ N(0, scale^2 I),   z ~ N(R coef, sigma^2 I),   R = U diag(s) V'

In the axes U and V the terms are independent, so a likelihood costs O(features). There may be
several designs, one for each number of terms, which is then summed out.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._common import Array, Tensor, Theta, batches
from .base import pymc_state
from .design import Design, Summary
from .features import Basis


@dataclass(eq=False)
class Rotated(Basis):
    smaller: list[Design] = field(default_factory=list)  # besides `design`, which is the largest

    def __post_init__(self) -> None:
        super().__post_init__()
        self.designs = [*self.smaller, self.design]
        steps = batches(len(self.smaller), 1, "designs")
        self.summaries = [*(self.summarise(self.smaller[k.start]) for k in steps), self.data]
        count, size = len(self.designs), self.design.size
        self.sizes = [design.size for design in self.designs]
        self.s, self.z = np.zeros((2, count, size))
        self.V, self.shear = np.zeros((count, size, size)), np.zeros((count, self.flat, size))
        self.rest = np.array([data.spare_ss for data in self.summaries])
        for k, (data, own) in enumerate(zip(self.summaries, self.sizes)):
            U, s, Vt = np.linalg.svd(data.R)
            self.s[k, : len(s)], self.z[k, : len(s)] = s, data.z @ U
            self.V[k, :own, :own], self.shear[k, :, :own] = Vt.T, data.shear

    def _terms(self, xp: Any, scale: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        ratio = (self.s * (scale / sigma)[..., None, None]) ** 2
        logdet = xp.log1p(ratio).sum(axis=-1) + 2 * self.dof * xp.log(sigma)[..., None]
        return logdet, ((self.z**2 / (1 + ratio)).sum(axis=-1) + self.rest) / sigma[..., None] ** 2

    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        parts = batches(len(theta["sigma"]), 1e5 / self.s.size)
        terms = [self._terms(np, theta["scale"][part], theta["sigma"][part]) for part in parts]
        logdet, quad = np.concatenate(terms, axis=1)
        return logdet, quad

    def _position(self, terms: Any) -> int:
        return self.sizes.index(terms) if self.smaller else 0

    def _lane(self, theta: Theta) -> tuple[Any, Array, Array]:
        k = self._position(theta.get("terms"))
        own = self.sizes[k]
        s, z, V = self.s[k, :own], self.z[k, :own], self.V[k, :own, :own]
        sd = (theta["scale"] ** -2 + (s / theta["sigma"]) ** 2) ** -0.5
        mean = V @ (sd**2 * s * z) / theta["sigma"] ** 2
        return own, mean, (sd[:, None] * V.T)

    def _state(self, state: Any) -> tuple[Design, Summary]:
        k = self._position(state)
        return self.designs[k], self.summaries[k]

    def _pymc_states(self, theta: Theta) -> Tensor:
        """The log probability of the data and each design."""
        import pymc as pm
        import pytensor.tensor as pt

        sigma = theta["sigma"]
        sizes, log_prior = theta["terms"].states() if self.smaller else (self.sizes, 0.0)
        rows = [self._position(terms) for terms in sizes]
        sd = pt.sqrt((theta["scale"] * self.s[rows]) ** 2 + sigma**2)
        rest = (self.design.size - self.dof) * pt.log(sigma) - self.rest[rows] / sigma**2 / 2
        return log_prior + pm.logp(pm.Normal.dist(0, sd), self.z[rows]).sum(axis=1) + rest

    def pymc(self, theta: Theta, form: str) -> None:
        import pymc as pm

        if form == "marginal":
            pm.Potential("y", pm.math.logsumexp(self._pymc_states(theta)))
        else:
            super().pymc(theta, form)

    def pymc_conditional(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        k: Any = 0
        if "terms" in theta:
            k = pt.searchsorted(
                np.array(self.sizes), pymc_state(theta["terms"], self._pymc_states(theta))[1]
            )
        s, z, V, shear = (
            pt.as_tensor(values)[k] for values in (self.s, self.z, self.V, self.shear)
        )
        var = 1 / (theta["scale"] ** -2 + (s / theta["sigma"]) ** 2)
        rotated = var * s * z / theta["sigma"] ** 2 + pt.sqrt(var) * pm.Normal(
            "z", shape=self.design.size
        )
        self._pymc_beta(theta, pm.Deterministic("coef", V @ rotated), shear)

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        if form != "marginal":
            return super().stan(form)
        return "rotated_marginal", {
            "K": self.design.size,
            "P": self.flat,
            "J": len(self.sizes),
            "sizes": self.sizes,
            "s": self.s,
            "z": self.z,
            "V": self.V,
            "shear": self.shear,
            "rest": self.rest,
            "dof": self.dof,
            "beta0": self.data.beta0,
            "root": self.data.root,
            "S": 1,
            "terms": self.sizes[-1:],
            "log_prob_terms": [0.0],
        }

    def variables(self, form: str) -> tuple[str, ...]:
        return super().variables(form) + ("terms",) * bool(self.smaller)
