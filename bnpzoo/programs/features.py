"""The models of solvers/features.py, rotated.py and nongaussian.py."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._common import Array, Tensor, Theta
from ..hyperpriors import Hyper
from ..likelihoods import Gaussian, Likelihood
from ..solvers.design import Design
from ..solvers.features import FeatureSpace
from ..solvers.nongaussian import NonGaussian, check_latent
from ..solvers.rotated import Rotated
from .base import Program, pymc_residual, pymc_state


def variance_data(design: Design, hypers: tuple[Hyper, ...]) -> dict[str, Any]:
    """The data for Stan's `basis_variance`."""
    terms, names = [t for t in design.terms if t.size], [h.name for h in hypers if not h.choices]
    each, layout = [term.stan() for term in terms], []
    for term, data in zip(terms, each):
        first, last = (names.index(term.prefix + term.hyper_names[k]) + 1 for k in (0, -1))
        layout.append([data["kind"], data.get("d", 1), first, last, term.size, design.copies(term)])
    vectors = {key: [v for data in each for v in data[key]] for key in ("omega", "cell")}
    sizes = {"K": design.size, "B": len(terms), "W": len(vectors["omega"])}
    return sizes | {"layout": layout, "span": [np.max(t.span) for t in terms]} | vectors


@dataclass
class FeatureProgram(Program):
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

    def _pymc_coef(self, theta: Theta, form: str) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        sd, size = pt.sqrt(self.solver.design.variance(pt, theta)), self.solver.design.size
        if form == "noncentered":
            return sd * pm.Normal("z", shape=size)
        if form == "centered":
            coef = self._unit * pm.Flat("z", shape=size)
            pm.Potential("prior", pm.logp(pm.Normal.dist(0, sd), coef))
            return coef
        _, L, v = self._pymc_gaussian(theta)  # z would be standard normal for Gaussian data
        standard = pt.linalg.solve_triangular(L.T, v + pm.Flat("z", shape=size), lower=False)
        pm.Potential("prior", -(standard**2).sum() / 2 - pt.log(pt.diag(L)).sum())
        return sd * standard

    def pymc(self, theta: Theta, form: str) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        data, rows, size = self.solver.data, self.solver.rows, self.solver.design.size
        if form == "marginal":
            if size:
                _, L, v = self._pymc_gaussian(theta)
                pm.Potential("y", (v**2).sum() / 2 - pt.log(pt.diag(L)).sum())
            pymc_residual(theta["sigma"], data.residual_ss + data.z @ data.z, self.solver.dof)
            return
        (X, Phi), (likelihood, y), beta0, eta = self._rows, self._observed, data.beta0, 0.0
        if size:
            coef = pm.Deterministic("coef", self._pymc_coef(theta, form))
            beta0, eta = beta0 - data.beta_slope @ coef, Phi @ coef
        if len(data.beta0):
            step = self._unit * data.root @ pm.Flat("beta_std", shape=len(data.beta0))
            eta += X @ pm.Deterministic("beta", beta0 + step)
        likelihood.pymc(y, eta, theta)
        pymc_residual(theta.get("sigma"), rows.residual_ss, rows.residual_dof)

    def pymc_conditional(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        shift = 0.0
        if size := self.solver.design.size:
            sd, L, v = self._pymc_gaussian(theta)
            coef = sd * pt.linalg.solve_triangular(L.T, v + pm.Normal("z", shape=size), lower=False)
            shift = self.solver.data.beta_slope @ pm.Deterministic("coef", coef)
        self._pymc_beta(theta, shift)

    def _pymc_beta(self, theta: Theta, shift: Tensor) -> None:
        import pymc as pm

        data = self.solver.data
        if len(data.beta0):
            step = theta["sigma"] * (data.root @ pm.Normal("beta_std", shape=len(data.beta0)))
            pm.Deterministic("beta", data.beta0 - shift + step)

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        summary, rows = self.solver.data, self.solver.rows
        data = variance_data(self.solver.design, self.solver.hypers) | {
            "P": self.solver.flat,
            "gram": summary.R.T @ summary.R,
            "cross": summary.z @ summary.R,
            "beta0": summary.beta0,
            "beta_slope": summary.beta_slope,
            "root": summary.root,
        }
        if form == "marginal":
            total = summary.residual_ss + summary.z @ summary.z
            return "basis_marginal", data | {"total_ss": total, "dof": self.solver.dof}
        (X, Phi), (likelihood, y) = self._rows, self._observed
        return "basis_latent", data | {
            "form": ("centered", "noncentered", "preconditioned").index(form) + 1,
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

    def variables(self, form: str) -> tuple[str, ...]:
        sizes = {"coef": self.solver.design.size, "beta": self.solver.flat}
        return tuple(name for name, size in sizes.items() if size)


@dataclass
class NonGaussianProgram(FeatureProgram):
    solver: NonGaussian

    @property
    def _observed(self) -> tuple[Likelihood, Array]:
        return self.solver.likelihood, self.solver.outcome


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

    def pymc(self, theta: Theta, form: str) -> None:
        import pymc as pm

        if form == "marginal":
            pm.Potential("y", pm.math.logsumexp(self._pymc_states(theta)))
        else:
            super().pymc(theta, form)

    def pymc_conditional(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        own, sigma = self.solver, theta["sigma"]
        k: Any = 0
        if "terms" in theta:
            terms = pymc_state(theta["terms"], self._pymc_states(theta))[1]
            k = pt.searchsorted(np.array(own.sizes), terms)
        s, z, V, slope = (pt.as_tensor(v)[k] for v in (own.s, own.z, own.V, own.beta_slope))
        var = 1 / (own.scale(theta) ** -2 + (s / sigma) ** 2)
        rotated = var * s * z / sigma**2 + pt.sqrt(var) * pm.Normal("z", shape=own.design.size)
        self._pymc_beta(theta, slope @ pm.Deterministic("coef", V @ rotated))

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        own = self.solver
        if form != "marginal":
            return super().stan(form)
        arrays = {
            name: getattr(own, name) for name in ("sizes", "s", "z", "V", "beta_slope", "rest")
        }
        sizes = {"K": own.design.size, "P": own.flat, "J": len(own.sizes), "dof": own.dof}
        flat = {"beta0": own.data.beta0, "root": own.data.root}
        terms = {"S": 1, "terms": own.sizes[-1:], "log_prob_terms": [0.0]}
        return "rotated_marginal", arrays | sizes | flat | terms

    def variables(self, form: str) -> tuple[str, ...]:
        return super().variables(form) + (("terms",) if self.solver.smaller else ())
