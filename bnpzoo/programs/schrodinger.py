"""The model of solvers/schrodinger.py."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from .._common import Array, Theta
from ..solvers.schrodinger import Potential
from .fast import FastProgram, Roles


@dataclass
class SchrodingerProgram(FastProgram):
    solver: Potential
    target_accept = 0.98  # small steps, for the curvature and bounds that the guide leaves

    def pymc(self, theta: Theta) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from .schrodinger_op import SchrodingerDensity

        log_width = self.solver.log_width(pt, theta)
        z = pm.CustomDist(  # its density is in the potential below
            "z",
            log_width,
            logp=lambda z, _: 0 * z,
            random=self._draw,
            support_point=lambda z, *_: pt.zeros_like(z),
            shape=self.solver.size,
        )
        density, *_, coef = SchrodingerDensity()(
            z,
            log_width,
            pt.log(theta["sigma"])[None],
            *self.solver.guide(self.form),
            np.array([self.solver.prior.bounded], float),
            *self.solver.arrays(),
        )
        pm.Deterministic("coef", coef)
        pm.Potential("obs", density)

    def _draw(self, log_width: Array, rng: np.random.Generator, size: Any) -> Array:
        """z for coefficients from the prior: the inverse of schrodinger_density.precondition."""
        from .schrodinger_density import LOGISTIC

        (coupling, shift, pool), basis = self.solver.guide(self.form), self.solver.basis
        width = np.broadcast_to(np.exp(log_width), size)
        coef = width * self.solver.standard_draws(width.shape, rng)
        others = coef @ np.triu(coupling, 1).T
        others[..., 0] = coupling[0, 0] * np.log(np.exp(coef[..., 1:] @ basis[:, 1:].T) @ pool)
        var = 1 / (np.diag(coupling) + width**-2)
        y, a, b = (np.array([coef, -width, width]) - var * (shift - others)) / np.sqrt(var)
        if not self.solver.prior.bounded:
            return y

        def log_mass(low: Array, high: Array) -> Array:  # of a standard logistic
            return special.log_expit(high) + special.log_expit(-low) + np.log(-np.expm1(low - high))

        y, a, b = LOGISTIC * np.array([y, a, b])
        return (log_mass(a, y) - log_mass(y, b)) / LOGISTIC

    def stan(self) -> tuple[str, dict[str, Any]]:
        return "schrodinger", self.solver.guide(self.form)._asdict() | {
            "dims": self.solver.grid.dims,
            "m": self.solver.grid.m,
            "source": self.solver.grid.source,
            "N": self.solver.seen.sum(),
            "node": np.flatnonzero(self.solver.seen) + 1,
            "obs": self.solver.obs[self.solver.seen],
            "K": self.solver.size,
            "basis": self.solver.basis,
            "level": self.solver.level[1:],
            "mean_width": self.solver.prior.mean_width,
            "bounded": int(self.solver.prior.bounded),
        }

    @property
    def roles(self) -> Roles:
        return {name: name for name in ("alpha", "scale", "sigma")}

    @property
    def variables(self) -> tuple[str, ...]:
        return ("coef",)
