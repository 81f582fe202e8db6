"""The model of solvers/grouped.py."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Tensor, Theta
from ..solvers.grouped import Grouped
from .fast import FastProgram, Normal, Roles, pymc_residual
from .features import variance_data, variance_roles


@dataclass
class GroupedProgram(FastProgram):
    solver: Grouped
    pymc_mode = "NUMBA"  # the C backend would loop over the groups in Python

    def _pymc_arms(self, theta: Theta) -> tuple[Tensor, list[Tensor], Tensor]:
        import pytensor.tensor as pt

        own, sigma = self.solver, theta["sigma"]
        W, half_logdet = pt.as_tensor(own.Z), 0.0
        if own.deviations.size:
            ratio = own.deviations.variance(pt, theta) / sigma**2
            L = pt.linalg.cholesky(np.eye(own.R.shape[1]) + (own.R * ratio) @ own.R.mT)
            W = pt.linalg.solve_triangular(L, own.Z, lower=True, b_ndim=2)
            half_logdet = pt.log(pt.diagonal(L, axis1=1, axis2=2)).sum()
        s = pt.concatenate([np.ones(own.p), pt.sqrt(own.design.variance(pt, theta)) / sigma, [1.0]])
        prior = np.diag(np.r_[np.zeros(own.p), np.ones(own.design.size), 0])
        stacks = (W[a:b].reshape((-1, len(prior))) for a, b in zip(own.edges, own.edges[1:]))
        arms = [
            pt.linalg.cholesky(prior + s[:, None] * (rest + M.T @ M) * s)
            for rest, M in zip(list(own.rest), stacks)
        ]
        return half_logdet, arms, s[:-1]

    def pymc(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        groups, arms, _ = self._pymc_arms(theta)
        pm.Potential("y", -groups - sum(pt.log(pt.diag(L)[:-1]).sum() for L in arms))
        pymc_residual(theta["sigma"], sum(L[-1, -1] ** 2 for L in arms), self.solver.dof)

    def pymc_conditional(self, theta: Theta, normal: Normal) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        _, arms, s = self._pymc_arms(theta)
        z = normal("z", shape=(len(arms), self.solver.Z.shape[2] - 1))
        solve = pt.linalg.solve_triangular
        coef = [
            solve(L[:-1, :-1].T, L[-1, :-1] + theta["sigma"] * z[a], lower=False)
            for a, L in enumerate(arms)
        ]
        pm.Deterministic("coef", s * pt.stack(coef))

    def stan(self) -> tuple[str, dict[str, Any]]:
        own = self.solver
        groups, rows, terms = own.R.shape
        sizes = {"P": own.p, "A": own.arms, "G": groups, "M": rows, "J": terms, "dof": own.dof}
        data = {"arm": own.arm + 1, "R": own.R, "Z": own.Z, "rest": own.rest}
        deviations = variance_data(own.deviations)
        data |= {
            f"group_{key}": deviations[key] for key in ("B", "W", "layout", "omega", "cell", "span")
        }
        return "grouped_marginal", variance_data(own.design) | sizes | data

    @property
    def roles(self) -> Roles:
        groups = {f"group_{k}": v for k, v in variance_roles(self.solver.deviations).items()}
        return variance_roles(self.solver.design) | groups | {"sigma": "sigma"}

    @property
    def variables(self) -> tuple[str, ...]:
        return ("coef",)
