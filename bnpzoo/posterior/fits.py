"""The result of fitting a model."""

from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array, Text, Theta, batches, declared
from ..data.inputs import one_of, whole
from ..engines.exact import Hyperposterior, profile
from ..gaussian.laws import Gaussians
from ..gaussian.mixture import Mixture, Weights
from ..gaussian.surface import Nodes
from ..hyperpriors import Hyper
from ..models.base import Model
from ..planning.support import TABLE
from ..sets import plots
from ..sets.draws import from_draws
from ..sets.field import Field, Sample
from ..solvers.base import Query, Structure, lanes_of
from ..solvers.sequence import Sequence
from . import draws
from .curves import Curve
from .predictive import add_rows
from .summary import summarise


@dataclass(eq=False, repr=False)
class Fit:
    """A model's posterior. `hyper` holds each free hyperparameter's maximiser or posterior mean."""

    model: Model
    method: str
    engine: str
    hypers: tuple[Hyper, ...]  # as the model declared them when it was fitted
    hyper: dict[str, float]
    diagnostics: dict[str, Any]
    seed: int
    shape: tuple[int, int]  # chains and draws

    def __getstate__(self) -> dict[str, Any]:
        return declared(self, "idata")

    @property
    def structure(self) -> Structure:
        return self.model.structure_for(self.engine)

    @cached_property
    def idata(self) -> Any:
        """The posterior draws, in the installed ArviZ's container."""
        raise NotImplementedError

    @property
    def nodes(self) -> Nodes:
        raise NotImplementedError

    def _lanes(self, lanes: Any, query: Query) -> Gaussians:
        raise NotImplementedError

    def coefficients(self) -> Mixture | Sample:
        """The posterior of a sequence model's coefficients and tail."""
        raise NotImplementedError

    def law(self, query: Query) -> Mixture:
        """The posterior of the curve at some points."""
        key = (query.at.tobytes(), query.deriv, query.part)
        last = self.__dict__.get("_last_law")
        if last is None or last[0] != key:  # mean, sd and bands usually ask about the same points
            last = self.__dict__["_last_law"] = key, self._law(query)
        return last[1]

    def _law(self, query: Query) -> Mixture:
        structure, (theta, weights) = self.structure, self.nodes
        able = structure.check(theta, np.bincount(weights.lane, weights.weight), query)
        lanes = np.arange(weights.lane[-1] + 1)
        if able is not None:
            lanes, weights = lanes[able], weights.within(able)
        size = structure.lane_size(len(query.at))
        return Mixture(lambda block: self._lanes(lanes[block], query), weights, size, self._normal)

    def moments(self, query: Query) -> Array:
        """The curve's mean and sd at any number of points."""
        structure, at = self.structure, query.at
        if not structure.points_at_once or len(at) <= structure.points_at_once:
            return np.array([self.law(query).mean, self.law(query).sd])
        self.law(query)  # checks the query
        (lanes, weights), parts = self._merged, []
        for part in batches(len(at), structure.points_at_once, "curve"):
            build = partial(lanes, query=query._replace(at=at[part]))
            law = Mixture(build, weights, structure.lane_size(structure.points_at_once))
            parts.append((law.mean, law.sd))
        return np.concatenate(parts, axis=1)

    @property
    def _merged(self) -> tuple[Any, Weights]:
        return self._lanes, self.nodes.weights

    @property
    def _normal(self) -> bool:
        return self.structure.normal

    def field(
        self, at: Any = None, deriv: int = 0, series: bool = False, part: Any = None
    ) -> Field:
        """What sets are built from."""
        refit = self.for_derivative(deriv, part)
        return refit._field(at, deriv, series, part)

    def for_derivative(self, deriv: int, part: Any) -> "Fit":
        """The fit that answers for a derivative: this one, or a refit under a smoother prior."""
        key, refits = (whole("deriv", deriv, 0), part), vars(self).setdefault("_refits", {})
        model = (
            self.model.for_derivative(deriv, part) if deriv and key not in refits else self.model
        )
        if model is not self.model:
            from .fitting import fit

            engine = "exact" if "exact" in TABLE[model.entry].engines else self.engine
            refits[key] = fit(model, self.method, engine, *self.shape[::-1], self.seed)
        return refits.get(key, self)

    def _field(self, at: Any, deriv: int, series: bool, part: Any) -> Field:
        model, query = self.model, self.model.query(at, deriv, part)
        per = f" per {model.axis.unit}" + f"^{deriv}" * (deriv > 1) if model.axis.unit else ""
        name = ("derivative", "second derivative", f"derivative {deriv}")[min(deriv, 3) - 1]
        labels = model.labels_of(part)
        labels = (labels[0], f"{name} of {labels[1]}{per}") if deriv else labels
        return Field(
            self.law(query),
            query.at,
            axis=model.axis,
            labels=labels,
            count=model.count,
            floor=self.structure.floor if part is None and not deriv else -np.inf,
            link=model.link if (part is None and not deriv) or model.link == "identity" else "",
        )

    def curve(self, *, group: Any = None, by: Any = None, component: str | None = None) -> Curve:
        """One of the model's curves, as a view that every set accepts."""
        named = {"group": group, "by": by, "component": component}
        choice = {name: value for name, value in named.items() if value is not None}
        part = self.model.select(**choice)
        return Curve(self, part, ", ".join(map(str, choice.values())) + self.model.curve_name(part))

    def mean(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior mean at `at`, in its order; by default, for each observation."""
        return self.curve().mean(at, deriv)

    def sd(self, at: Any = None, deriv: int = 0) -> Array:
        """The posterior standard deviation, as `mean` gives the mean."""
        return self.curve().sd(at, deriv)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the data, the posterior mean and a labelled band, for each arm. See `Curve.plot`."""
        arms = getattr(self.model, "arm_names", ())
        for number, arm in enumerate(arms):
            ax = self.curve(by=arm).plot(ax, among=(number, arm), **options)
            ax.set_ylabel(ax.get_ylabel().removesuffix(f": {arm}"), parse_math=False)
        return ax if arms else self.curve().plot(ax, **options)

    def plot_likelihood(self, name: str | None = None, ax: Any = None) -> Any:
        """Draw the log marginal likelihood over one hyperparameter, the others at their best."""
        free = [h.name for h in self.hypers if h.free]
        if not free:
            raise ValueError("every hyperparameter is fixed, so there is no likelihood to draw")
        name = one_of("name", name or free[0], free)
        values, heights = profile(self.structure, self.hypers, name, self.hyper[name])
        ax = plots.axes(ax, (name, "log marginal likelihood, less its maximum"))
        ax.plot(values, heights - heights.max(), color=plots.BLUE)
        kind = "posterior mean" if self.method == "hb" else "chosen value"
        ax.axvline(self.hyper[name], color=plots.RED, ls="--", label=kind)
        ax.set_xscale("linear" if name == "alpha" else "log")
        ax.set_ylim(max(-50, 1.05 * (heights - heights.max()).min() - 0.5), 1)
        plots.legend(ax)
        return ax

    @cached_property
    def typical(self) -> Theta:
        """Every hyperparameter's posterior mean, geometric for amplitudes, as a single lane."""
        central, weight = {}, self.nodes.weights.weight[None]
        for h in self.hypers:
            values = self.nodes.values(h)
            mean = np.exp(weight @ np.log(values)) if h.amplitude else weight @ values
            central[h.name] = mean.round().astype(int) if h.choices else mean
        return central

    @cached_property
    def edf(self) -> float:
        """The effective degrees of freedom, at central values of the hyperparameters."""
        return self.structure.effective_dof(self.typical)

    def fine_grid(self) -> Any:
        """Even points, enough to show every wiggle that the fit can have. None means the grid."""
        if self.model.grid.ndim > 1 or not self.structure.normal or self.structure.approximation:
            return None
        count = int(np.clip(6 * self.edf + 24 * self.model.seasons, len(self.model.grid), 4000))
        return self.model.axis.decode(np.linspace(*self.model.interval, count))

    def summary(self) -> Text:
        """The model, how it was fitted, the hyperparameters, and anything to beware of."""
        return summarise(self)

    @cached_property
    def rows(self) -> tuple[Theta, dict[str, Array]]:
        """`idata`'s hyperparameters and variables, with one row for each draw."""
        posterior = _arviz.groups(self.idata)["posterior"]
        rows = {str(k): v.values.reshape(-1, *v.shape[2:]) for k, v in posterior.data_vars.items()}
        size = posterior.sizes["chain"] * posterior.sizes["draw"]
        return draws.all_hypers(self.hypers, self.hyper | rows, size), rows

    def extend(self, log_likelihood: bool = True, posterior_predictive: bool = True) -> Any:
        """Add each row's log likelihood, and draws of new y, to `idata`. Returns it."""
        self.idata = add_rows(self, log_likelihood, posterior_predictive)
        return self.idata

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to a NetCDF file, which `bnpzoo.load` reads."""
        from ..storage import save

        save(self, path)

    def __repr__(self) -> str:
        return self.summary()


@dataclass(eq=False, repr=False)
class MixtureFit(Fit):
    """A mixture of closed forms. It makes draws only when `idata` is asked for."""

    theta: Theta
    weights: Weights

    @property
    def nodes(self) -> Nodes:
        return Nodes(self.theta, Weights(*self.weights))

    @cached_property
    def hyperposterior(self) -> Hyperposterior:
        return Hyperposterior(self.structure, self.hypers, self.method)

    def draw_hypers(self, size: int, rng: np.random.Generator) -> Theta:
        if self.method == "hb":
            return self.hyperposterior.draw(size, rng)
        return lanes_of(self.theta, np.zeros(size, int))

    @cached_property
    def idata(self) -> Any:
        rng = np.random.default_rng(self.seed)
        theta = self.draw_hypers(self.shape[0] * self.shape[1], rng)
        return draws.assemble(self, theta, {}, {}, rng)

    def _lanes(self, lanes: Any, query: Query) -> Gaussians:
        return self.structure.curve(lanes_of(self.theta, lanes), query)

    @cached_property
    def _merged(self) -> tuple[Any, Weights]:
        return self.structure.merged(*self.nodes)

    def coefficients(self) -> Mixture:
        structure = self.structure
        assert isinstance(structure, Sequence)
        return Mixture(
            lambda block: structure.coefficients(lanes_of(self.theta, block)),
            self.nodes.weights,
            structure.lane_size(0),
            self._normal,
        )

    def _field(self, at: Any, deriv: int, series: bool, part: Any) -> Field:
        structure = self.structure
        if not (series and isinstance(structure, Sequence)):
            return super()._field(at, deriv, series, part)
        return draws.series_field(self.model, structure, self.coefficients(), self._medians)

    @cached_property
    def _medians(self) -> dict[str, float]:
        theta = self.draw_hypers(20_000, np.random.default_rng(0))
        return {name: float(np.median(values)) for name, values in theta.items()}


@dataclass(eq=False, repr=False)
class SampledFit(Fit):
    """A sampler's draws. Off the grid, each draw is continued by the model's own conditional law."""

    @property
    def nodes(self) -> Nodes:
        theta = self.rows[0]
        return Nodes(theta, Weights.equal(len(theta["sigma"])))

    @property
    def _normal(self) -> bool:
        return True

    def _lanes(self, lanes: Any, query: Query) -> Gaussians:
        theta, variables = self.rows
        return self.structure.given(lanes_of(theta, lanes), lanes_of(variables, lanes), query)

    def coefficients(self) -> Sample:
        return Sample(self.rows[1]["coef"])

    def _field(self, at: Any, deriv: int, series: bool, part: Any) -> Field:
        if at is None and not deriv and part is None:
            field = from_draws(self.idata, series, None)
            field.warnings = tuple(dict.fromkeys([*field.warnings, *self.diagnostics["warnings"]]))
            return field
        field = super()._field(at, deriv, series, part)
        assert isinstance(field.law, Mixture)
        size = int(field.law.weights.lane[-1]) + 1
        field.law = Sample(np.vstack(list(field.law.paths(size, np.random.default_rng(self.seed)))))
        field.warnings = tuple(self.diagnostics["warnings"])
        return field
