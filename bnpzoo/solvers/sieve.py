"""The sequence model under a sieve prior. Stan twin: sequence_marginal.stan.

coef_i ~ N(0, scale^2) for i <= terms, else 0;     terms is summed out.
"""

from dataclasses import dataclass

import numpy as np

from .._common import Array, Tensor, Theta, batches
from .base import columns, pymc_spare, pymc_state
from .sequence import Sequence


@dataclass(eq=False)
class SieveSequence(Sequence):
    def evidence(self, theta: Theta) -> tuple[Array, Array]:
        terms = self.hypers[0].states()[0]
        sigma, top = theta["sigma"][:, None], terms.max()
        square = np.where(self.index > self.flat, self.obs**2, 0)
        beyond = np.r_[square[::-1].cumsum()[::-1], 0][terms]
        logdet = 2 * self.dof * np.log(sigma) + 0 * terms
        quad = (self.n * beyond + self.spare_ss) / sigma**2
        for lanes in batches(len(sigma), 1e5 / top, "likelihood"):
            own = columns(theta, lanes)
            ratio = self.n * (self.kappa[:top] * own["scale"] / own["sigma"]) ** 2
            ratio[:, : self.flat] = 0
            logdet[lanes] += np.log1p(ratio).cumsum(axis=1)[:, terms - 1]
            kept = (square[:top] / (1 + ratio)).cumsum(axis=1)[:, terms - 1]
            quad[lanes] += self.n * kept / own["sigma"] ** 2
        return logdet, quad

    def _pymc_states(self, theta: Theta) -> Tensor:
        """The log probability of the data and each number of terms."""
        import pymc as pm
        import pytensor.tensor as pt

        terms, log_prob = theta["terms"].states()
        noise = theta["sigma"] ** 2 / self.n
        signal = self.kappa**2 * self.variance(pt, {"scale": theta["scale"]}, self.index)
        with_term = pm.logp(pm.Normal.dist(0, pt.sqrt(signal + noise)), self.obs)
        without = pm.logp(pm.Normal.dist(0, pt.sqrt(noise)), self.obs)
        beyond = pt.concatenate([without[::-1].cumsum()[::-1], [0.0]])
        return log_prob + with_term.cumsum()[terms - 1] + beyond[terms]

    def pymc(self, theta: Theta, form: str) -> None:
        import pymc as pm

        pm.Potential("obs", pm.math.logsumexp(self._pymc_states(theta)))
        pymc_spare(theta["sigma"], self.spare_ss, self.spare_dof)

    def pymc_conditional(self, theta: Theta) -> None:
        terms = pymc_state(theta["terms"], self._pymc_states(theta))[1]
        super().pymc_conditional(theta | {"terms": terms})

    def variables(self, form: str) -> tuple[str, ...]:
        return ("coef", "terms")
