"""The sequence model under a sieve prior.

coef_i ~ N(0, scale^2) for i <= terms, else 0;     terms is summed out.
"""

from dataclasses import dataclass

import numpy as np

from .._common import Array, Theta, batches
from .base import columns
from .sequence import Sequence


@dataclass(eq=False)
class SieveSequence(Sequence):
    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        terms = self.hypers[0].states()[0]
        sigma, top = theta["sigma"][:, None], terms.max()
        square = np.where(self.index > self.flat, self.obs**2, 0)
        beyond = np.r_[square[::-1].cumsum()[::-1], 0][terms]
        logdet = 2 * self.dof * np.log(sigma) + 0 * terms
        quad = (self.n * beyond + self.residual_ss) / sigma**2
        for nodes in batches(len(sigma), 1e5 / top, "likelihood"):
            own = columns(theta, nodes)
            ratio = self.n * (self.kappa[:top] * own["scale"] / own["sigma"]) ** 2
            ratio[:, : self.flat] = 0
            logdet[nodes] += np.log1p(ratio).cumsum(axis=1)[:, terms - 1]
            kept = (square[:top] / (1 + ratio)).cumsum(axis=1)[:, terms - 1]
            quad[nodes] += self.n * kept / own["sigma"] ** 2
        return logdet, quad
