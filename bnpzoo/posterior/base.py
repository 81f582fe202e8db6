"""A posterior as a mixture over nodes of the hyperparameters, and the laws of its curves."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .. import _arviz
from .._common import Array, Theta, batches, declared
from ..data.inputs import whole
from ..engines.run import Settings
from ..gaussian.laws import Gaussians
from ..gaussian.marginal import Nodes
from ..gaussian.mixture import Mixture, Weights
from ..hyperpriors import Hyper, all_hypers
from ..models.base import Model
from ..sets.field import Field, Sample
from ..solvers.base import Solver, nodes_of
from ..solvers.local import CONFIGURATION
from ..terms.base import Term
from ..terms.contrast import Contrast, Query


@dataclass(eq=False, repr=False)
class Posterior:
    model: Model
    settings: Settings
    hypers: tuple[Hyper, ...]  # as the model declared them when it was fitted
    hyper: dict[str, float]
    diagnostics: dict[str, Any]

    def __getstate__(self) -> dict[str, Any]:
        return declared(self, "idata")

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def engine(self) -> str:
        return self.settings.engine

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def shape(self) -> tuple[int, int]:
        return self.settings.chains, self.settings.draws

    def with_shape(self, chains: int, draws: int) -> "Posterior":
        """A frame in which to lay out other draws of the same model."""
        return replace(self, settings=replace(self.settings, chains=chains, draws=draws))

    @property
    def solver(self) -> Solver:
        return self.model.solver_for(self.engine)

    @cached_property
    def idata(self) -> Any:
        """The posterior draws, in the installed ArviZ's container."""
        raise NotImplementedError

    @property
    def nodes(self) -> Nodes:
        raise NotImplementedError

    def _laws(self, nodes: Any, query: Query) -> Gaussians:
        raise NotImplementedError

    def series_law(self) -> Mixture | Sample:
        """The posterior of a sequence model's coefficients and tail."""
        raise NotImplementedError

    def refit(self, model: Model) -> "Posterior":
        """Another model, fitted as this one was."""
        raise NotImplementedError

    def law(self, query: Query) -> Mixture:
        """The posterior of a curve at some points."""
        key = (query.at.tobytes(), *query[1:])
        last = self.__dict__.get("_last_law")
        if last is None or last[0] != key:  # mean, sd and bands usually ask about the same points
            last = self.__dict__["_last_law"] = key, self._law(query)
        return last[1]

    def _law(self, query: Query) -> Mixture:
        solver, (theta, weights) = self.solver, self.nodes
        able = solver.check(theta, np.bincount(weights.node, weights.weight), query)
        nodes = np.arange(weights.node[-1] + 1)
        if able is not None:
            nodes, weights = nodes[able], weights.within(able)
        size = solver.node_size(len(query.at))
        return Mixture(lambda block: self._laws(nodes[block], query), weights, size, self._normal)

    def moments(self, query: Query) -> Array:
        """A curve's mean and sd at any number of points."""
        solver, at = self.solver, query.at
        if (few := solver.interpolation_points(at)) is not None:
            return np.array(
                [np.interp(at, few, own) for own in self.moments(query._replace(at=few))]
            )
        if not solver.points_at_once or len(at) <= solver.points_at_once:
            return np.array([self.law(query).mean, self.law(query).sd])
        self.law(query)  # checks the query
        (laws, weights), parts = self._merged, []
        for part in batches(len(at), solver.points_at_once, "curve"):
            build = partial(laws, query=query._replace(at=at[part]))
            law = Mixture(build, weights, solver.node_size(solver.points_at_once))
            parts.append((law.mean, law.sd))
        return np.concatenate(parts, axis=1)

    @property
    def _merged(self) -> tuple[Any, Weights]:
        return self._laws, self.nodes.weights

    @property
    def _normal(self) -> bool:
        return self.solver.normal

    def field(
        self, at: Any = None, deriv: int = 0, series: bool = False, contrast: Contrast | None = None
    ) -> Field:
        """What sets are built from."""
        return self.for_derivative(deriv, contrast)._field(at, deriv, series, contrast)

    def for_derivative(self, deriv: int, contrast: Contrast | None) -> "Posterior":
        """The fit that answers for a derivative: this one, or a refit under a smoother prior."""
        if not whole("deriv", deriv, 0):
            return self
        key = deriv, frozenset((contrast or self.model.whole).varying)
        refits = vars(self).setdefault("_refits", {})
        if key not in refits:
            model = self.model.for_derivative(deriv, contrast)
            refits[key] = None if model is self.model else self.refit(model)
        return refits[key] or self

    def _field(self, at: Any, deriv: int, series: bool, contrast: Contrast | None) -> Field:
        model, query = self.model, self.model.query(at, deriv, contrast)
        axis, labels, _ = model.domain(contrast)
        if deriv:
            power = f"^{deriv}" if deriv > 1 else ""
            per = f" per {axis.unit}{power}" if axis.unit else ""
            name = ("derivative", "second derivative", f"derivative {deriv}")[min(deriv, 3) - 1]
            labels = labels[0], f"{name} of {labels[1]}{per}"
        response = not deriv and model.has_response(contrast)
        return Field(
            self.law(query),
            model.places(query, contrast),
            axis=axis,
            labels=labels,
            count=model.count,
            floor=self.solver.floor if response else -np.inf,
            link=model.link if response or model.link == "identity" else "",
        )

    @cached_property
    def typical(self) -> Theta:
        """Every hyperparameter's posterior mean, geometric for amplitudes, as a single node.

        Of an ensemble it is the most probable state.
        """
        if CONFIGURATION in self.nodes.theta:
            return nodes_of(self.nodes.theta, [0])
        central, weight = {}, self.nodes.weights.weight[None]
        for h in self.hypers:
            values = self.nodes.values(h)
            mean = np.exp(weight @ np.log(values)) if h.amplitude else weight @ values
            central[h.name] = mean.round().astype(int) if h.choices else mean
        return central

    @cached_property
    def edf(self) -> float:
        """The effective degrees of freedom, at central values of the hyperparameters."""
        return self.solver.effective_dof(self.typical)

    def term_dof(self, terms: list[Term]) -> float:
        """The share of those that some of a regression's terms have, with their flat columns."""
        own = {term.prefix + name for term in terms for name in term.hyper_names}
        scales = [h.name for h in self.hypers if h.amplitude and h.name in own]
        curved = self.solver.effective_dof(self.typical, scales) - self.solver.flat
        return curved + sum(term.flat_size * term.levels for term in terms)

    def fine_grid(self, contrast: Contrast | None = None) -> Any:
        """Points like the grid's, enough to show every wiggle that a curve can have. None means its grid."""
        axis, _, grid = self.model.domain(contrast)
        line = grid.ndim == 1 and self.model.is_continuous(contrast)
        if not line or not self.solver.normal or self.solver.approximation:
            return None
        count = int(np.clip(6 * self.edf + 24 * self.model.seasons, len(grid), 4000))
        places = np.linspace(0, len(grid) - 1, count)
        return axis.decode(np.interp(places, np.arange(len(grid)), np.sort(grid)))

    @cached_property
    def rows(self) -> tuple[Theta, dict[str, Array]]:
        """`idata`'s hyperparameters and variables, with one row for each draw."""
        posterior = _arviz.groups(self.idata)["posterior"]
        rows = {str(k): v.values.reshape(-1, *v.shape[2:]) for k, v in posterior.data_vars.items()}
        size = posterior.sizes["chain"] * posterior.sizes["draw"]
        theta = all_hypers(self.hypers, self.hyper | rows, size)
        return theta | {name: v for name, v in rows.items() if name == CONFIGURATION}, rows
