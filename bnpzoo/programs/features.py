"""The models of solvers/features.py, rotated.py and nongaussian.py."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array, Tensor, Theta
from ..likelihoods import Gaussian, Likelihood
from ..solvers.design import Design
from ..solvers.features import FeatureSpace
from ..solvers.nongaussian import NonGaussian, check_latent
from ..solvers.rotated import Rotated
from .fast import FastProgram, Normal, Roles, pymc_residual, pymc_state


def variance_roles(design: Design) -> Roles:
    """Each term's first hyperparameter, if it has two, and its last."""
    names = [[t.prefix + name for name in t.hyper_names] for t in design.terms if t.size]
    shapes = [own[0] if len(own) > 1 else "" for own in names]
    return {"shape": shapes, "scale": [own[-1] for own in names]}


def variance_data(design: Design) -> dict[str, Any]:
    """The data for Stan's `basis_variance`."""
    terms = [t for t in design.terms if t.size]
    each = [term.stan() for term in terms]
    layout = [[v["kind"], v.get("d", 1), t.size, design.copies(t)] for t, v in zip(terms, each)]
    vectors = {key: [v for data in each for v in data[key]] for key in ("omega", "cell")}
    sizes = {"K": design.size, "B": len(terms), "W": len(vectors["omega"])}
    return sizes | {"layout": layout, "span": [np.max(t.span) for t in terms]} | vectors


@dataclass
class FeatureProgram(FastProgram):
    solver: FeatureSpace

    @property
    def _observed(self) -> tuple[Likelihood, Array]:
        return Gaussian(weights=self.solver.rows.weight), self.solver.rows.y

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        design, rows = self.solver.design, self.solver.rows
        check_latent(len(rows.y), design.size)
        X, Phi = design.rows(rows.where)
        return (X, Phi) if rows.forward is None else (rows.forward @ X, rows.forward @ Phi)

    @property
    def _unit(self) -> float:
        """The size of eta."""
        return next((h.typical for h in self.solver.hypers if h.name == "sigma"), 1.0)

    def _pymc_gaussian(self, theta: Theta) -> tuple[Tensor, Tensor, Tensor]:
        """sd, L and v, where given the data L' (coef / sd) ~ N(v, I)."""
        import pytensor.tensor as pt

        (R, z, *_), sigma = self.solver.data, theta.get("sigma", 1.0)
        sd = pt.sqrt(self.solver.design.variance(pt, theta))
        s = sd / sigma
        L = pt.linalg.cholesky(np.eye(R.shape[1]) + s[:, None] * (R.T @ R) * s)
        return sd, L, pt.linalg.solve_triangular(L, s * (z @ R) / sigma, lower=True)

    def _pymc_coef(self, theta: Theta) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        sd, size = pt.sqrt(self.solver.design.variance(pt, theta)), self.solver.design.size
        if self.form == "noncentered":
            return sd * pm.Normal("z", shape=size)
        if self.form == "centered":
            coef = self._unit * pm.Flat("z", shape=size)
            pm.Potential("prior", pm.logp(pm.Normal.dist(0, sd), coef))
            return coef
        _, L, v = self._pymc_gaussian(theta)  # z would be standard normal for Gaussian data
        standard = pt.linalg.solve_triangular(L.T, v + pm.Flat("z", shape=size), lower=False)
        pm.Potential("prior", -(standard**2).sum() / 2 - pt.log(pt.diag(L)).sum())
        return sd * standard

    def pymc(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        data, size = self.solver.data, self.solver.design.size
        if self.form == "marginal":
            if size:
                _, L, v = self._pymc_gaussian(theta)
                pm.Potential("y", (v**2).sum() / 2 - pt.log(pt.diag(L)).sum())
            pymc_residual(theta["sigma"], data.residual_ss + data.z @ data.z, self.solver.dof)
            return
        (X, Phi), beta0, eta = self._rows, data.beta0, 0.0
        if size:
            coef = pm.Deterministic("coef", self._pymc_coef(theta))
            beta0, eta = beta0 - data.beta_slope @ coef, Phi @ coef
        if len(data.beta0):
            step = self._unit * data.root @ pm.Flat("beta_std", shape=len(data.beta0))
            eta += X @ pm.Deterministic("beta", beta0 + step)
        self._pymc_observe(eta, theta)

    def _pymc_observe(self, eta: Tensor, theta: Theta) -> None:
        self.observe(eta, theta["sigma"])

    def pymc_conditional(self, theta: Theta, normal: Normal) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        shift = 0.0
        if size := self.solver.design.size:
            sd, L, v = self._pymc_gaussian(theta)
            coef = sd * pt.linalg.solve_triangular(L.T, v + normal("z", shape=size), lower=False)
            shift = self.solver.data.beta_slope @ pm.Deterministic("coef", coef)
        self._pymc_beta(theta, shift, normal)

    def _pymc_beta(self, theta: Theta, shift: Tensor, normal: Normal) -> None:
        import pymc as pm

        data = self.solver.data
        if len(data.beta0):
            step = theta["sigma"] * (data.root @ normal("beta_std", shape=len(data.beta0)))
            pm.Deterministic("beta", data.beta0 - shift + step)

    def stan(self) -> tuple[str, dict[str, Any]]:
        summary, rows = self.solver.data, self.solver.rows
        data = variance_data(self.solver.design) | {
            "P": self.solver.flat,
            "gram": summary.R.T @ summary.R,
            "cross": summary.z @ summary.R,
            "beta0": summary.beta0,
            "beta_slope": summary.beta_slope,
            "root": summary.root,
        }
        if self.form == "marginal":
            total = summary.residual_ss + summary.z @ summary.z
            return "basis_marginal", data | {"total_ss": total, "dof": self.solver.dof}
        (X, Phi), (likelihood, y) = self._rows, self._observed
        return "basis_latent", data | {
            "form": ("centered", "noncentered", "preconditioned").index(self.form) + 1,
            "unit": self._unit,
            "N": len(y),
            "X": X,
            "Phi_": Phi,
            "likelihood": likelihood.stan_code,
            "y": y,
            "amount": likelihood.amounts(len(y)),
            "df": getattr(likelihood, "df", 0),
            "residual_ss": rows.residual_ss,
            "residual_dof": rows.residual_dof,
        }

    @property
    def roles(self) -> Roles:
        return variance_roles(self.solver.design) | {"sigma": "sigma"}

    @property
    def variables(self) -> tuple[str, ...]:
        sizes = {"coef": self.solver.design.size, "beta": self.solver.flat}
        return tuple(name for name, size in sizes.items() if size)


@dataclass
class NonGaussianProgram(FeatureProgram):
    solver: NonGaussian

    @property
    def _observed(self) -> tuple[Likelihood, Array]:
        return self.solver.likelihood, self.solver.outcome

    def _pymc_observe(self, eta: Tensor, theta: Theta) -> None:
        own = self.solver
        own.likelihood.pymc(own.offset + own.outcome, own.offset + eta, theta)


@dataclass
class RotatedProgram(FeatureProgram):
    solver: Rotated

    def _pymc_states(self, theta: Theta) -> Tensor:
        """The log probability of the data and each design."""
        import pymc as pm
        import pytensor.tensor as pt

        own, sigma = self.solver, theta["sigma"]
        sizes, log_prior = theta["terms"].states() if own.smaller else (own.sizes, 0.0)
        rows = [own.position(terms) for terms in sizes]
        sd = pt.sqrt((own.scale(theta) * own.s[rows]) ** 2 + sigma**2)
        rest = (own.design.size - own.dof) * pt.log(sigma) - own.rest[rows] / sigma**2 / 2
        return log_prior + pm.logp(pm.Normal.dist(0, sd), own.z[rows]).sum(axis=1) + rest

    def pymc(self, theta: Theta) -> None:
        import pymc as pm

        if self.form == "marginal":
            pm.Potential("y", pm.math.logsumexp(self._pymc_states(theta)))
        else:
            super().pymc(theta)

    def pymc_conditional(self, theta: Theta, normal: Normal) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        own, sigma = self.solver, theta["sigma"]
        k: Any = 0
        if "terms" in theta:
            terms = pymc_state(theta["terms"], self._pymc_states(theta))[1]
            k = pt.searchsorted(np.array(own.sizes), terms)
        s, z, V, slope = (pt.as_tensor(v)[k] for v in (own.s, own.z, own.V, own.beta_slope))
        var = 1 / (own.scale(theta) ** -2 + (s / sigma) ** 2)
        rotated = var * s * z / sigma**2 + pt.sqrt(var) * normal("z", shape=own.design.size)
        self._pymc_beta(theta, slope @ pm.Deterministic("coef", V @ rotated), normal)

    def stan(self) -> tuple[str, dict[str, Any]]:
        own = self.solver
        if self.form != "marginal":
            return super().stan()
        arrays = {
            name: getattr(own, name) for name in ("sizes", "s", "z", "V", "beta_slope", "rest")
        }
        sizes = {"K": own.design.size, "P": own.flat, "J": len(own.sizes), "dof": own.dof}
        flat = {"beta0": own.data.beta0, "root": own.data.root}
        terms = {"S": 1, "terms": own.sizes[-1:], "log_prob_terms": [0.0]}
        return "rotated_marginal", arrays | sizes | flat | terms

    @property
    def roles(self) -> Roles:
        if self.form != "marginal":
            return super().roles
        return {"scale": self.solver.term.prefix + "scale", "sigma": "sigma"}

    @property
    def variables(self) -> tuple[str, ...]:
        return super().variables + (("terms",) if self.solver.smaller else ())
