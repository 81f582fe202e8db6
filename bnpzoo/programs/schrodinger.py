"""The model of solvers/schrodinger.py."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._common import Theta
from ..solvers.schrodinger import Potential
from .base import Program


@dataclass
class SchrodingerProgram(Program):
    solver: Potential
    target_accept = 0.98  # small steps, for the curvature and bounds that the guide leaves

    def pymc(self, theta: Theta, form: str) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from .schrodinger_op import SchrodingerDensity

        z = pm.Normal("z", shape=self.solver.size)
        density, *_, coef = SchrodingerDensity()(
            z,
            self.solver.log_width(pt, theta),
            pt.log(theta["sigma"])[None],
            *self.solver.guide(form),
            np.array([self.solver.prior.bounded], float),
            *self.solver.arrays(),
        )
        pm.Deterministic("coef", coef)
        pm.Potential("obs", density + z @ z / 2)  # `density` holds the whole law of z

    def stan(self, form: str) -> tuple[str, dict[str, Any]]:
        return "schrodinger", self.solver.guide(form)._asdict() | {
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

    def variables(self, form: str) -> tuple[str, ...]:
        return ("coef",)
