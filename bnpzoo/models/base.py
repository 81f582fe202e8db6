"""What every model shares."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._common import Array, declared
from ..data.axis import Axis
from ..data.inputs import one_of, plane_points, positive, whole
from ..hyperpriors import Hyper, fix
from ..planning.support import choose
from ..programs import fast_program
from ..programs.base import Program, StanProgram
from ..programs.fast import Observed
from ..programs.plain.program import Plain
from ..solvers.base import Solver
from ..terms.contrast import Contrast, Piece, Query
from ..terms.predictor import GRID_POINTS

MOST_PRIOR = 5e7  # numbers


class Domain(NamedTuple):
    """Where one of a model's curves lives."""

    axis: Axis
    labels: tuple[str, str]
    grid: Array  # its default points, as numbers


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A declaration. Its `plan` and its `solver` are made when they are first needed."""

    def __getstate__(self) -> dict[str, Any]:
        return declared(self, "plan")

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

    @property
    def entry(self) -> str:
        """This model's row in the table of supported combinations."""
        return type(self).__name__

    @cached_property
    def plan(self) -> Any:
        """Every choice that the answers depend on, beyond what was declared. A saved fit keeps it."""
        raise NotImplementedError

    @cached_property
    def solver(self) -> Solver:
        raise NotImplementedError

    def plan_for(self, engine: str) -> Any:
        """The plan, with whatever else this engine's answers depend on."""
        return self.plan

    def solver_for(self, engine: str) -> Solver:
        """An engine that solves a stand-in for the model gets the stand-in's solver."""
        return self.solver

    # The model's own curve

    @property
    def axis(self) -> Axis:
        return self.domain(None).axis

    @property
    def labels(self) -> tuple[str, str]:
        return self.domain(None).labels

    @property
    def interval(self) -> tuple[float, float]:
        """Where the data inform the curve."""
        raise NotImplementedError

    @cached_property
    def grid(self) -> Array:
        """The points at which `idata` holds f, as numbers."""
        return np.linspace(*self.interval, GRID_POINTS)

    @property
    def points(self) -> Array | None:
        """Where a fit answers when not told where, as numbers. None means on its coefficients."""
        return self.grid

    @property
    def fitted(self) -> Query | None:
        """What a fit's `mean` gives when not told where, if that is more than its own curve."""
        return None

    @property
    def count(self) -> int:
        """The number of observations."""
        return sum(np.size(values) for _, values in self.observed().values())

    @property
    def seasons(self) -> float:
        """How often the curve repeats over its interval, which its degrees of freedom do not show."""
        return 0.0

    @property
    def link(self) -> str:
        return "identity"

    def observed(self) -> dict[str, Any]:
        """`idata`'s observed data, as name -> (dims, values)."""
        raise NotImplementedError

    def reported(self) -> dict[str, tuple[Query, str, Any]]:
        """What `idata` holds besides f, as name -> (its query, its dimension, that one's values)."""
        return {}

    def efficient_sd(self, fit: Any, psi: Any) -> float | None:
        """The least sd that theory allows for the integral of psi * f, where it is known."""
        return None

    # Its other curves

    @property
    def whole(self) -> Contrast:
        return Contrast(((Piece("f"), 1.0),))

    def select(self, **choice: Any) -> Contrast | None:
        """One of the model's curves, by the user's labels. None is its own."""
        if choice:
            raise ValueError(
                f"this {type(self).__name__} has one curve, so no {next(iter(choice))}="
            )
        return None

    def domain(self, contrast: Contrast | None) -> Domain:
        raise NotImplementedError

    def points_of(self, contrast: Contrast | None) -> Array | None:
        return self.points

    def scatter_of(self, contrast: Contrast | None) -> tuple[Array, Array] | None:
        """Noisy values of a curve, if the data are such."""
        return None

    def places(self, query: Query, contrast: Contrast | None) -> Array:
        """A query's points, in the domain of the curve that it was made for."""
        return query.at

    def is_continuous(self, contrast: Contrast | None) -> bool:
        """Whether a curve has values between the points of its grid."""
        return True

    def has_response(self, contrast: Contrast | None) -> bool:
        """Whether the inverse link makes a mean response of a curve."""
        return contrast is None

    def for_derivative(self, deriv: int, contrast: Contrast | None) -> "Model":
        """The model to refit for a derivative that this one's prior leaves open."""
        return self

    def encode(self, at: Any, contrast: Contrast | None) -> Query:
        """The user's points as numbers."""
        axis, _, grid = self.domain(contrast)
        return Query((axis.encode if grid.ndim == 1 else plane_points)("at", at), 0, contrast)

    def query(self, at: Any, deriv: int, contrast: Contrast | None = None) -> Query:
        """A checked request for a curve at the user's points; by default, on its grid."""
        grid = self.domain(contrast).grid
        query = Query(grid, 0, contrast) if at is None else self.encode(at, contrast)
        if not len(query.at):
            raise ValueError("at is empty")
        if whole("deriv", deriv, 0) and grid.ndim > 1:
            raise ValueError("a surface has no deriv=")
        return query._replace(deriv=deriv)

    # Its programs

    def hypers(self, fixed: Mapping[str, float] | None = None) -> tuple[Hyper, ...]:
        """The hyperparameters, with those named in `fixed` held at its values."""
        names = [h.name for h in self.plan.hypers]
        values = {
            one_of("a fixed name", name, names): positive(name, v)
            for name, v in (fixed or {}).items()
        }
        return fix(self.plan.hypers, **values)

    def program(self, form: str | None, fixed: Mapping[str, float] | None = None) -> Program:
        form = choose(self.entry, "hb", "pymc", form)[1]
        model = self.for_form(form)
        hypers = model.hypers(fixed)
        if form == "plain":
            return self.plain(hypers)
        solver = model.solver.with_fixed(hypers)
        observed = None if form == "marginal" else model._unpooled()
        return fast_program(solver)(hypers, form, solver, observed)

    def plain(self, hypers: tuple[Hyper, ...]) -> Plain:
        raise NotImplementedError

    def for_form(self, form: str | None) -> "Model":
        """The same model, with a plan that has this parameterisation."""
        return self

    def sampled_as(self, form: str | None) -> "Model":
        """The model whose exact posterior a sampler has in this form."""
        return self

    def _unpooled(self) -> Observed | None:
        """The user's rows, if the solver's are those pooled."""
        return None

    def _coordinates(self, at: Array) -> dict[str, Any]:
        """Along the dimension x. Dates are in UTC."""
        if at.ndim > 1:
            return {"x1": at[:, 0], "x2": at[:, 1]}
        return {"x": np.asarray(self.axis.decode(at, local=False))}

    @property
    def _grid_labels(self) -> dict[str, list]:
        """As JSON can hold them."""
        own: dict[str, Any] = {"x": np.arange(len(self.grid))} | self._coordinates(self.grid)
        if own["x"].dtype.kind == "M":
            own["x"] = np.datetime_as_string(
                own["x"], timezone="UTC" if self.axis.zone else "naive"
            )
        elif own["x"].dtype.kind == "m":
            own["x"] = self.grid
        return {name: values.tolist() for name, values in own.items()}

    def to_pymc(
        self,
        parameterization: str | None = None,
        *,
        fixed: Mapping[str, float] | None = None,
        curve: bool | None = None,
    ) -> Any:
        """The model as a `pymc.Model`. The "plain" one is generative, and the default is fast.

        The marginal form integrates the curve out. With `curve`, it is added back, given the
        hyperparameters, for `pymc.sample_posterior_predictive`; that is the default only when
        there would be nothing else to sample.
        """
        return self.program(parameterization, fixed).to_pymc(curve)

    def to_stan(
        self, parameterization: str | None = None, *, fixed: Mapping[str, float] | None = None
    ) -> StanProgram:
        """The model as a Stan program and its data."""
        return self.program(parameterization, fixed).to_stan()

    def export(
        self,
        folder: str | PathLike[str],
        *,
        fixed: Mapping[str, float] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the plain programs, model.py and model.stan, with data.json and coords.json.

        They run without bnpzoo. Files that are there already, and differ, need `overwrite`.
        """
        return self.plain(self.hypers(fixed)).write(folder, overwrite)

    def sample_prior(self, draws: int = 100, at: Any = None, seed: int | None = None) -> Any:
        """Curves from the prior, as an xarray DataArray of (draw, x). By default x is the grid.

        Each draw's hyperparameters are among the coordinates. Flat parts of the prior cannot be
        drawn: they are zero, about the data's mean. `priors.Local` has its most probable warp and
        patches.
        """
        import xarray as xr

        rng, query, solver = np.random.default_rng(seed), self.query(at, 0), self.solver
        if whole("draws", draws, 1) * len(query.at) > MOST_PRIOR:
            raise ValueError(f"draws times points must be at most {MOST_PRIOR:.0e}")
        theta = {h.name: h.draw(draws, rng) for h in self.hypers()}
        solver.check(theta, np.full(draws, 1 / draws), query)
        coords = {h.name: ("draw", theta[h.name]) for h in self.hypers() if h.free}
        coords |= {name: ("x", values) for name, values in self._coordinates(query.at).items()}
        return xr.DataArray(solver.prior_curves(theta, query, rng), coords, ("draw", "x"), "f")

    def describe(self) -> list[str]:
        """Lines that say what the data and the prior are."""
        raise NotImplementedError

    def __repr__(self) -> str:
        first, *rest = self.describe()
        return "\n  ".join([f"{type(self).__name__}: {first}", *rest, *map(str, self.hypers())])
