"""The result of fitting a model."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from .. import _arviz, storage
from .._common import Array, Text, Theta
from ..data.inputs import one_of
from ..engines import sampling
from ..engines.exact import Hyperposterior, hyperposterior, profile
from ..engines.run import Settings
from ..gaussian.laws import Gaussians
from ..gaussian.marginal import Nodes
from ..gaussian.mixture import Mixture, Weights
from ..models.base import Model
from ..planning.support import SAMPLERS, TABLE
from ..sets import plots
from ..sets.draws import from_draws
from ..sets.field import Field, Sample, SamplingWarning
from ..solvers.base import node_count, nodes_of
from ..solvers.local import CONFIGURATION
from ..solvers.sequence import Sequence
from ..terms.contrast import Contrast, Query
from . import draws, panels
from .base import Posterior
from .coefficients import coefficient_table
from .curves import Curve
from .predictive import add_rows
from .summary import summarise


@dataclass(eq=False, repr=False)
class Fit(Posterior):
    """A model's posterior. `hyper` holds each free hyperparameter's maximiser or posterior mean."""

    def curve(self, *, group: Any = None, by: Any = None, component: str | None = None) -> Curve:
        """One of the model's curves, as a view that every set accepts.

        With no arguments it is the model's own: along the first smooth's x, averaged over the
        other columns. `component` names one term.
        """
        return Curve.chosen(self, group=group, by=by, component=component)

    def _moment(self, which: int, at: Any, deriv: int) -> Array:
        rows = self.model.fitted if at is None and not deriv else None
        return self.moments(rows)[which] if rows else self.curve().moment(which, at, deriv)

    def mean(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior mean of the model's own curve at `at`, in its order.

        By default it is for each observation, with its own covariates. So it is for a table that
        has all the model's columns.
        """
        return self._moment(0, at, deriv)

    def sd(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior standard deviation, as `mean` gives the mean."""
        return self._moment(1, at, deriv)

    def coefficients(self, level: float = 0.95) -> Any:
        """A regression's intercept, slopes and contrasts: a frame of mean, sd, lower and upper."""
        return coefficient_table(self, level)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the data, the posterior mean and a labelled band, for each arm. See `Curve.plot`.

        With covariates or several smooths each term has a panel, and `ax` is a Figure or an Axes
        for each. It returns the Axes.
        """
        return panels.plot(self, ax, **options)

    def plot_likelihood(self, name: str | None = None, ax: Any = None) -> Any:
        """Draw the log marginal likelihood over one hyperparameter, the others at their best."""
        free = [h.name for h in self.hypers if h.free]
        if not free:
            raise ValueError("every hyperparameter is fixed, so there is no likelihood to draw")
        name = one_of("name", name or free[0], free)
        values, heights = profile(self.solver, self.solver.hypers, name, self.hyper[name])
        ax = plots.axes(ax, (name, "log marginal likelihood, less its maximum"))
        ax.plot(values, heights - heights.max(), color=plots.BLUE)
        kind = "posterior mean" if self.method == "hb" else "chosen value"
        ax.axvline(self.hyper[name], color=plots.RED, ls="--", label=kind)
        ax.set_xscale("linear" if name == "alpha" else "log")
        ax.set_ylim(max(-50, 1.05 * (heights - heights.max()).min() - 0.5), 1)
        plots.legend(ax)
        return ax

    def summary(self) -> Text:
        """The model, how it was fitted, the hyperparameters, and anything to beware of."""
        return summarise(self)

    def extend(self, log_likelihood: bool = True, posterior_predictive: bool = True) -> Any:
        """Add each row's log likelihood, and draws of new y, to `idata`. Returns it."""
        self.idata = add_rows(self, log_likelihood, posterior_predictive)
        return self.idata

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to a NetCDF file, which `bnpzoo.load` reads."""
        nodes = (self.nodes.theta, *self.nodes.weights) if self.settings.sampler is None else None
        found = self.settings, self.hypers, self.hyper, self.diagnostics, nodes
        # An exact fit that has made no draws saves none.
        groups = _arviz.groups(self.idata) if "idata" in vars(self) else {}
        storage.save(
            storage.Saved(self.model, self.model.plan_for(self.engine), *found), groups, path
        )

    def refit(self, model: Model) -> "Fit":
        exact = replace(self.settings, engine="exact", sampler=None)
        return infer(model, exact if "exact" in TABLE[model.entry].engines else self.settings)

    def __repr__(self) -> str:
        return self.summary()


@dataclass(eq=False, repr=False)
class MixtureFit(Fit):
    """A mixture of closed forms. It makes draws only when `idata` is asked for."""

    theta: Theta
    weights: Weights

    @property
    def nodes(self) -> Nodes:
        return Nodes(self.theta, self.weights)

    @cached_property
    def hyperposterior(self) -> Hyperposterior:
        if CONFIGURATION in self.theta:
            return hyperposterior(self.solver, self.method)
        return Hyperposterior(self.solver, self.hypers, self.method)

    def draw_hypers(self, size: int, rng: np.random.Generator) -> Theta:
        if self.method == "hb":
            return self.hyperposterior.draw(size, rng)
        return nodes_of(self.theta, np.zeros(size, int))

    @cached_property
    def idata(self) -> Any:
        rng = np.random.default_rng(self.seed)
        theta = self.draw_hypers(self.shape[0] * self.shape[1], rng)
        return draws.assemble(self, theta, {}, {}, rng)

    def _laws(self, nodes: Any, query: Query) -> Gaussians:
        return self.solver.curve(nodes_of(self.theta, nodes), query)

    @cached_property
    def _merged(self) -> tuple[Any, Weights]:
        return self.solver.merged(*self.nodes)

    def series_law(self) -> Mixture:
        solver: Any = self.solver
        return Mixture(
            lambda block: solver.coefficients(nodes_of(self.theta, block)),
            self.weights,
            solver.node_size(0),
            self._normal,
        )

    def _field(self, at: Any, deriv: int, series: bool, contrast: Contrast | None) -> Field:
        solver = self.solver
        if not (series and isinstance(solver, Sequence)):
            return super()._field(at, deriv, series, contrast)
        return draws.series_field(self.model, solver, self.series_law(), self._medians)

    @cached_property
    def _medians(self) -> dict[str, float]:
        theta = self.draw_hypers(20_000, np.random.default_rng(0))
        return {name: float(np.median(values)) for name, values in theta.items()}


@dataclass(eq=False, repr=False)
class SampledFit(Fit):
    """A sampler's draws. Off the grid, each draw is continued by the model's own conditional law."""

    @property
    def nodes(self) -> Nodes:
        return Nodes(self.rows[0], Weights.equal(node_count(self.rows[0])))

    @property
    def _normal(self) -> bool:
        return True

    def _laws(self, nodes: Any, query: Query) -> Gaussians:
        theta, variables = self.rows
        return self.solver.given(nodes_of(theta, nodes), nodes_of(variables, nodes), query)

    def series_law(self) -> Sample:
        return Sample(self.rows[1]["coef"])

    def _field(self, at: Any, deriv: int, series: bool, contrast: Contrast | None) -> Field:
        if at is None and not deriv and contrast is None:
            field = from_draws(self.idata, series, None)
            field.warnings = tuple(dict.fromkeys([*field.warnings, *self.diagnostics["warnings"]]))
            return field
        field = super()._field(at, deriv, series, contrast)
        law: Any = field.law
        size, rng = int(law.weights.node[-1]) + 1, np.random.default_rng(self.seed)
        field.law = Sample(np.vstack(list(law.paths(size, rng))))
        field.warnings = tuple(self.diagnostics["warnings"])
        return field


def infer(model: Model, settings: Settings, searched: Hyperposterior | None = None) -> Fit:
    """`searched` saves a search that was already made for this model."""
    solver = model.solver_for(settings.engine)
    if SAMPLERS[settings.engine]:
        run = sampling.sample(model, settings)
        for complaint in run.diagnostics["warnings"]:
            warnings.warn(complaint, SamplingWarning, stacklevel=3)
        sampled = SampledFit(model, settings, run.hypers, run.hyper, run.diagnostics)
        rng = np.random.default_rng([settings.seed, 1])
        sampled.idata = draws.assemble(sampled, run.theta, run.variables, run.stats, rng)
        return sampled
    if not (searched and searched.solver is solver and searched.method == settings.method):
        searched = hyperposterior(solver, settings.method)
    found = searched.means(), searched.diagnostics(), *searched.nodes
    result = MixtureFit(model, settings, searched.hypers, *found)
    result.hyperposterior = searched
    if solver.approximation:
        result.diagnostics["notes"] += solver.notes(result.typical, {})
    return result


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote."""
    saved, groups = storage.load(path)
    vars(saved.model).update(plan=saved.plan)
    common = saved.model, saved.settings, saved.hypers, saved.hyper, saved.diagnostics
    nodes = saved.nodes
    fit = MixtureFit(*common, nodes[0], Weights(*nodes[1:])) if nodes else SampledFit(*common)
    if groups:
        fit.idata = _arviz.container(groups)
    return fit
