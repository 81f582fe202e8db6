"""How far a sampler's draws, and the sets built from them, are from the exact posterior."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._common import Array
from ..engines import toolchain
from ..models.base import Model
from ..planning.support import TABLE
from ..posterior.fits import Fit
from ..posterior.fitting import fit
from ..sets.ball import credible_ball
from ..sets.band import credible_band
from .crosscheck import LEVEL, Reference, Report, held_exact, reference_for, weighted_reference

DRAWS = 20_000  # exact ones, to weigh a set with: a mass near 0.95 has standard error 0.0015
LONG_RUN = 5000  # draws in each of four chains, where there is no exact posterior


@dataclass(repr=False)
class Score(Report):
    """A cross-check, with the sizes of the errors."""

    mean_error: float = field(kw_only=True)  # of the curve, in posterior sds: the root mean square
    sd_ratio: float = field(kw_only=True)  # sampled over exact: the median along the curve
    ball_mass: float = field(kw_only=True)  # the true posterior mass of the draws' "95%" ball
    band_mass: float = field(kw_only=True)  # and of their simultaneous band

    def __repr__(self) -> str:
        return (
            f"{super().__repr__()}\n"
            f"The curve's mean is off by {self.mean_error:.2g} sd, and its sd "
            f"by a factor of {self.sd_ratio:.2f}. The draws' {LEVEL:.0%} ball holds "
            f"{self.ball_mass:.1%} of the posterior, and their band {self.band_mass:.1%}."
        )


def _long_run(model: Model, method: str) -> tuple[Fit, Reference]:
    try:
        toolchain.find()
        engine, name = "stan", "Stan"
    except (FileNotFoundError, ModuleNotFoundError):
        engine, name = "pymc", "PyMC"
    run = fit(
        model, method, engine, LONG_RUN, seed=2**20, target_accept=0.95, cores=1, progress=False
    )
    name += "".join(f" ({warning})" for warning in run.diagnostics["warnings"][:1])
    found = weighted_reference(run)
    return run, found or Reference.from_draws(run, run.idata, f"a long run of {name}")


class Judge:
    """One model's posterior, worked out once, against which many sets of draws are scored."""

    def __init__(self, model: Model, method: str, form: str | None = None) -> None:
        """A plain `form` has a posterior of its own, as it may hold some hyperparameters."""
        if "exact" in TABLE[model.entry].engines:
            hypers = model.program(form).hypers if form == "plain" else model.hypers()
            self.fit: Fit = held_exact(model, hypers, method, form)
            self.reference = reference_for(self.fit)
        else:
            self.fit, self.reference = _long_run(model, method)

    def score(self, idata: Any) -> Score:
        reference = self.reference
        ball, band = credible_ball(idata, LEVEL), credible_band(idata, LEVEL)
        exact, own = reference.curve.law, band.field.law
        spread = exact.sd > 1e-6 * exact.sd.max()  # a basis may pin the curve's ends

        def relative(values: Array) -> Array:
            return values[spread] / exact.sd[spread]

        def within_band(f: Array) -> Array:  # at a pinned end there is only rounding to compare
            return band.holds(np.where(spread, f, band.center), None)

        inside = reference.ball.law.simulate(lambda f: ball.holds(f, reference.ball.index), DRAWS)
        return Score(
            reference.check(idata).rows,
            reference.name,
            mean_error=float(np.sqrt(np.mean(relative(own.mean - exact.mean) ** 2))),
            sd_ratio=float(np.median(relative(own.sd))),
            ball_mass=float(inside.mean()),
            band_mass=float(exact.simulate(within_band, DRAWS).mean()),
        )
