"""The sequence models of solvers/sequence.py, sieve.py and student.py."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Tensor, Theta
from ..solvers.sequence import Sequence
from ..solvers.sieve import SieveSequence
from ..solvers.student import StudentSequence
from .fast import FastProgram, Normal, Roles, pymc_residual, pymc_state


@dataclass
class SequenceProgram(FastProgram):
    solver: Sequence

    def pymc(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        prior, noise = (
            self.solver.variance(pt, theta, self.solver.index),
            theta["sigma"] ** 2 / self.solver.n,
        )
        if self.form == "marginal":
            pm.Normal(
                "obs", 0, pt.sqrt(self.solver.kappa**2 * prior + noise), observed=self.solver.obs
            )
        else:
            if self.form == "centered":
                z = self._pymc_prior("z", pt.sqrt(prior) / self.solver.unit)
                coef = pm.Deterministic("coef", self.solver.unit * z)
            else:
                z = self._pymc_prior("z", np.ones(len(self.solver.obs)))
                coef = pm.Deterministic("coef", pt.sqrt(prior) * z)
            pm.Normal("obs", self.solver.kappa * coef, pt.sqrt(noise), observed=self.solver.obs)
        pymc_residual(theta["sigma"], self.solver.residual_ss, self.solver.residual_dof)

    def _pymc_prior(self, name: str, sd: Tensor) -> Tensor:
        import pymc as pm

        return pm.Normal(name, 0, sd, shape=len(self.solver.obs))

    def pymc_conditional(self, theta: Theta, normal: Normal) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        mean, var = self.solver.conditional(pt, theta)
        pm.Deterministic("coef", mean + pt.sqrt(var) * normal("z", shape=len(self.solver.obs)))

    def stan(self) -> tuple[str, dict[str, Any]]:
        data = {
            "K": len(self.solver.obs),
            "obs": self.solver.obs,
            "kappa": self.solver.kappa,
            "n": self.solver.n,
            "kind": self.solver.prior.stan_kind,
            "level_variance": self.solver.level_variance,
            "residual_ss": self.solver.residual_ss,
            "residual_dof": self.solver.residual_dof,
        }
        if self.form == "marginal":
            return "sequence_marginal", data | {"S": 0, "terms": [], "log_prob_terms": []}
        latent = {"centered": int(self.form == "centered"), "df": 0, "unit": self.solver.unit}
        return "sequence_latent", data | latent

    @property
    def roles(self) -> Roles:
        shape = "a" if hasattr(self.solver.prior, "a") else "alpha"
        return {"alpha": shape, "scale": "scale", "sigma": "sigma"}

    @property
    def variables(self) -> tuple[str, ...]:
        return ("coef",)


@dataclass
class SieveProgram(SequenceProgram):
    solver: SieveSequence

    def _pymc_states(self, theta: Theta) -> Tensor:
        """The log probability of the data and each number of terms."""
        import pymc as pm
        import pytensor.tensor as pt

        terms, log_prob = theta["terms"].states()
        noise = theta["sigma"] ** 2 / self.solver.n
        signal = self.solver.kappa**2 * self.solver.variance(
            pt, {"scale": theta["scale"]}, self.solver.index
        )
        with_term = pm.logp(pm.Normal.dist(0, pt.sqrt(signal + noise)), self.solver.obs)
        without = pm.logp(pm.Normal.dist(0, pt.sqrt(noise)), self.solver.obs)
        beyond = pt.concatenate([without[::-1].cumsum()[::-1], [0.0]])
        return log_prob + with_term.cumsum()[terms - 1] + beyond[terms]

    def pymc(self, theta: Theta) -> None:
        import pymc as pm

        pm.Potential("obs", pm.math.logsumexp(self._pymc_states(theta)))
        pymc_residual(theta["sigma"], self.solver.residual_ss, self.solver.residual_dof)

    def pymc_conditional(self, theta: Theta, normal: Normal) -> None:
        terms = pymc_state(theta["terms"], self._pymc_states(theta))[1]
        super().pymc_conditional(theta | {"terms": terms}, normal)

    @property
    def variables(self) -> tuple[str, ...]:
        return ("coef", "terms")


@dataclass
class StudentProgram(SequenceProgram):
    solver: StudentSequence

    def _pymc_prior(self, name: str, sd: Tensor) -> Tensor:
        import pymc as pm

        return pm.StudentT(name, nu=self.solver.df, mu=0, sigma=sd, shape=len(self.solver.obs))

    def stan(self) -> tuple[str, dict[str, Any]]:
        name, data = super().stan()
        return name, data | {"df": self.solver.df}
